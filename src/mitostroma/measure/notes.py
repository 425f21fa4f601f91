"""Why a measurement is empty, and what else its reader must know."""

import re
from collections import Counter
from collections.abc import Iterator

from mitostroma.classes import Lesion
from mitostroma.measure.columns import Measurements
from mitostroma.measure.layout import Layout

NOTABLE_MM2 = 0.005
NOTABLE_BLANK_SHARE = 0.1
UNFAMILIAR = "The models cannot read this slide, which is unlike those that they have learnt from"
# Stored notes are plain sentences. These are about the bed or a missing measurement, which a review changes.
OUTDATED_BY_REVIEW = re.compile(r"^No |\bbed\b|stroma field")
_DRAWN_AS = {"bed": "drawn as the bed", "exclude": "excluded"} | {
    row.key: f"marked as {row.title.lower()}" for row in Lesion.rows()
}


def explain(layout: Layout, measurements: Measurements) -> Iterator[str]:
    findings, settings, bed_mm2 = layout.findings, layout.settings, layout.bed.area_mm2
    if counts := Counter(_DRAWN_AS[draw.kind] for draw in layout.drawn):
        regions = ", ".join(f"{count} {words}" for words, count in counts.items())
        yield f"The reader has corrected the bed. Regions: {regions}."
    yield from findings.notes
    if reasons := [f"{reason} {mm2:.3g} mm²" for reason, mm2 in findings.excluded_mm2.items() if mm2 > 0]:
        yield f"Left out of every measurement: {', '.join(reasons)}."
    yield from about_bed(layout)
    if settings.only == "mitosis":
        yield "No stroma percentages, TILs or tumor cell share: --only mitosis."
    if findings.candidates is None and findings.why_no_candidates == "not_searched":
        yield "Mitoses were not searched for" + (": --only tissue." if settings.only == "tissue" else ".")
    if findings.is_unfamiliar:
        advice = "Check the map and every mitosis" if bed_mm2 else "Draw the tumor bed and count in it"
        yield f"{UNFAMILIAR}. {advice}, or fine-tune the tissue model on such slides."
    elif bed_mm2 == 0:
        yield "No stroma percentages, count or score: there is no invasive epithelium to make a tumor bed."
    if bed_mm2 == 0:
        return
    if not layout.has_tumor:  # only in a settled bed
        yield (
            "No stroma percentages and no score: under 5 % of the bed is epithelium. "
            "Analyze the slide again to measure such a bed."
        )
    elif settings.only != "mitosis" and measurements.field_stroma_percent is None:
        yield "No stroma field: no circle of 3.1 mm² is 75 % bed with epithelium all round."
    elif layout.stroma_field and layout.stroma_field.is_on_needle_core:
        yield "The stroma field is cut to a needle core."
    if layout.cells.get("nuclei") == 0:
        yield "No TILs, tumor cell share or mitotic index: no nucleus was found in the bed."
    if measurements.til_count is not None and measurements.til_percent is None:
        yield "No TILs: the bed has no stroma."
    if measurements.tumor_cells == 0:
        yield "No mitotic index: no nucleus in the bed was taken for a tumor cell."
    if findings.candidates is not None:
        yield from _about_the_count(layout, measurements)


def about_bed(layout: Layout) -> Iterator[str]:
    left_out_mm2 = sum(layout.lesion_mm2.values()) - layout.suspected_mm2
    if 0 < layout.bed.area_mm2 < left_out_mm2:
        yield "Most of this looks in situ or benign. The bed may be only an unsure rest: check it."
    if layout.suspected_mm2 >= NOTABLE_MM2:
        yield f"{layout.suspected_mm2:.3g} mm² of your bed look in situ or benign, and count as tumor."
    if layout.unanalyzed_mm2 >= NOTABLE_MM2:
        yield (
            f"{layout.unanalyzed_mm2:.3g} mm² of the drawn bed lie beyond what was analyzed and are in no "
            "measurement. Analyze a larger region to include them."
        )
    blank_mm2 = layout.blank_mm2 - layout.unanalyzed_mm2
    if blank_mm2 >= max(NOTABLE_BLANK_SHARE * layout.bed.area_mm2, NOTABLE_MM2):
        yield f"{blank_mm2:.3g} mm² of the drawn bed are glass or were not analyzed, and do not count."


def _about_the_count(layout: Layout, measurements: Measurements) -> Iterator[str]:
    area_mm2, counted_mm2 = layout.settings.hotspot_area_mm2, measurements.counted_mm2 or 0
    if layout.unsearched_um:
        yield "No count: mitoses have not been searched for in all of this bed."
        return
    if (soft_mm2 := layout.bed.area_mm2 - counted_mm2) >= NOTABLE_MM2:
        yield f"{soft_mm2:.3g} mm² of the bed are too far out of focus for the detector, and are in no count."
    if measurements.hotspot_count is None and counted_mm2 < area_mm2:
        yield f"No hot spot and no score: the bed is smaller than the hot-spot area of {area_mm2:g} mm²."
    elif measurements.hotspot_count is None:
        yield f"No hot spot and no score: no circle of radius 2.5 mm holds {area_mm2:g} mm² of bed."
