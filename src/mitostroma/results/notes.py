"""Why a figure is empty, and what else a reader of the figures must know."""

from collections.abc import Iterator

from mitostroma.results.findings import Findings
from mitostroma.results.layout import WIDER_GAP, Layout
from mitostroma.results.result import Figures, Settings

NOTABLE_MM2 = 0.005
NOTABLE_BLANK_SHARE = 0.1
SCATTERED_SHARE = 0.2  # of all epithelium, outside the automatic bed
NOTABLE_POINTS = 5.0  # of the stroma percentage


def explain(
    findings: Findings, layout: Layout, figures: Figures, settings: Settings, *, has_tumor: bool
) -> Iterator[str]:
    yield from findings.notes
    if reasons := [f"{reason} {mm2:.3g} mm²" for reason, mm2 in findings.excluded_mm2.items() if mm2 > 0]:
        yield f"Left out of every figure: {', '.join(reasons)}."
    yield from about_drawn_bed(layout)
    yield from about_automatic_bed(layout, figures, settings)
    if settings.only == "mitosis":
        yield "No stroma percentages: --only mitosis."
    if findings.candidates is None:
        yield "Mitoses were not searched for" + (": --only tissue." if settings.only == "tissue" else ".")
    if layout.bed.area_mm2 == 0:
        cause = "too little epithelium" if layout.bed_source == "automatic" else "no epithelium or stroma"
        yield f"No stroma percentages, count or score: there is {cause} to make a tumor bed."
        return
    if not has_tumor:
        yield "No stroma percentages and no score: under 5 % of the bed is epithelium."
    elif settings.only != "mitosis" and layout.stroma_field is None:
        yield "No stroma field: no circle of 3.1 mm² is 75 % bed with epithelium all round."
    elif layout.stroma_field and layout.stroma_field.is_on_needle_core:
        yield "The stroma field is cut to a needle core."
    if findings.candidates is not None:
        yield from _about_the_score(figures, settings)


def about_automatic_bed(layout: Layout, figures: Figures, settings: Settings) -> Iterator[str]:
    if layout.bed_source == "automatic" and layout.bed.area_mm2 and layout.stray_share >= SCATTERED_SHARE:
        yield (
            f"{100 * layout.stray_share:.0f} % of the epithelium lies in small islands outside the automatic "
            "bed. If they are tumor, draw the bed."
        )
    usual, wider = figures.stroma_percent, layout.wider_stroma_percent
    if usual is not None and wider is not None and wider - usual >= NOTABLE_POINTS:
        yield (
            f"Stroma may read low: it would be {wider:.0f} % if the bed were closed over gaps of up to "
            f"{WIDER_GAP * settings.bed_gap_um:g} µm. If the nests are one tumor, draw the bed."
        )


def about_drawn_bed(layout: Layout) -> Iterator[str]:
    if layout.unanalyzed_mm2 >= NOTABLE_MM2:
        yield (
            f"{layout.unanalyzed_mm2:.3g} mm² of the drawn bed lie beyond what was analyzed and are in no "
            "figure. Analyze a larger region to include them."
        )
    blank_mm2 = layout.blank_mm2 - layout.unanalyzed_mm2
    if blank_mm2 >= max(NOTABLE_BLANK_SHARE * layout.bed.area_mm2, NOTABLE_MM2):
        yield f"{blank_mm2:.3g} mm² of the drawn bed are glass or were not analyzed, and are in no figure."


def _about_the_score(figures: Figures, settings: Settings) -> Iterator[str]:
    area_mm2 = settings.hotspot_area_mm2
    if figures.hotspot_count is None and (figures.tumor_bed_mm2 or 0) < area_mm2:
        yield f"No hot spot and no score: the bed is smaller than the hot-spot area of {area_mm2:g} mm²."
    elif figures.hotspot_count is None:
        yield f"No hot spot and no score: no circle of radius 2.5 mm holds {area_mm2:g} mm² of bed."
    elif figures.mitotic_score is not None and figures.mitotic_score_low is None:
        yield "No low score: the model's card gives no false-positive rate."
