"""Results and reviews of formats 1 and 2 as today's records. Nothing here writes."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import shapely
from pydantic_core import to_json

from mitostroma.measure.findings import Findings
from mitostroma.measure.measurer import Measured, Measurer
from mitostroma.results.records import Fields
from mitostroma.results.result import Result
from mitostroma.results.upgrade.bed import holds_tumor
from mitostroma.review import Decide, Draw, Pin, Review, SignOff
from mitostroma.review.acting import with_what_is_seen

REVIEWED = "reviewed.json"
_NO_CELLS = "No TILs, tumor cell share or mitotic index: an earlier version analyzed this slide."
_REASONS = {
    "no tissue found": "no_tissue",
    "not H&E": "not_he",
    "is epithelium": "no_invasive",
    "to make a tumor bed": "no_invasive",
    "too coarse": "too_coarse",
    "not searched": "not_searched",
    "No hot spot": "too_small",
    "--only mitosis": "not_searched",
    "No stroma field": "no_field",
}


def upgrade_result(fields: Fields, version: int) -> Fields:
    fields.pop("evidence", None)
    if run := fields.get("provenance"):
        settings = {name: value for name, value in run["settings"].items() if value is not None}
        shown = f"{fields['findings_sha256']} {to_json(settings).decode()}"
        analysis_id = hashlib.sha256(shown.encode()).hexdigest()[:16]
        fields["settled"] = {"analysis_id": analysis_id, "bed_gap_um": settings["bed_gap_um"]}
        run["settings"] = {name: run["settings"][name] for name in ("only", "hotspot_area_mm2")}
        _count_whole_bed(fields)
        fields["notes"] = [*fields["notes"], _NO_CELLS]
    return _from_format1(fields) if version == 1 else fields


def _count_whole_bed(measurements: Fields) -> None:
    if measurements.get("mitoses") is not None:
        measurements["counted_mm2"] = measurements["tumor_bed_mm2"]


def _from_format1(fields: Fields) -> Fields:
    said = " ".join([fields.get("error") or "", *fields.get("notes", ())])
    reasons = (reason for words, reason in _REASONS.items() if words in said)
    fields["reason"] = next(reasons, "failed" if fields["status"] == "failed" else None)
    if fields.get("provenance"):
        fields["settled"]["dated_fingerprint"] = fields["provenance"].pop("slide_fingerprint")
        if fields["is_microarray_core"] and not fields["region_wkt_um"]:
            fields["region_wkt_um"] = shapely.box(*fields["overview_bounds_um"]).wkt
    return fields


def upgrade_review(fields: Fields, version: int, load: Callable[[], tuple[Result, Findings]]) -> Review:
    """`load` gives the analysis in the review's folder."""
    if version == 1:
        return _with_figures(fields, *load())
    for seen in filter(None, (step.get("seen") for step in fields["actions"])):
        _count_whole_bed(seen["figures"])
        seen["has_tumor"] = holds_tumor(seen["figures"]["epithelium_mm2"], seen["figures"]["stroma_mm2"])
    return Review.model_validate(fields)


def _with_figures(fields: Fields, result: Result, findings: Findings) -> Review:
    """Give each sign-off of format 1 that held the figures that it stood under. The others stay lapsed."""
    signed = {
        step["id"]: (step.pop("signed"), step.pop("spots_reviewed"))
        for step in fields["actions"]
        if step["kind"] == "sign"
    }
    review = Review.model_validate(fields).at_scale(result.run.mpp)
    # Only the latest pin counted, and it replaced every other hot spot.
    pins = review.all_of(Pin)[:-1]
    without_pins = review.model_copy(update={"actions": [a for a in review.actions if a not in pins]})
    shown = replace(Measurer(findings, result.run.settings).measure(without_pins), review=review)
    if shown.spots and (pinned := shown.spots[0]).is_pinned:
        shown = replace(shown, spots=[pinned], chosen=pinned)
    # The stroma field is the stored one, or none: today's rule for it is not what was on the screen.
    then: Fields = {"field_stroma_percent": None if review.all_of(Draw) else result.field_stroma_percent}
    steps, holding = list(review.actions), []
    for sign in review.sign_offs().values():
        if sign.part == "bed" and signed[sign.id][0] == shown.bed.sha256:
            holding.append(sign)
        elif sign.part == "mitoses" and (count := _count_that_held(sign, *signed[sign.id], shown, result)):
            holding.append(sign)
            then |= count
    shown = replace(shown, figures=shown.figures.model_copy(update=then))
    for sign in holding:
        kept = with_what_is_seen(sign, shown, result.analysis_id)
        assert kept.seen is not None
        entries = {kind: review.entered(kind) for kind in ("tubules", "pleomorphism")}
        steps[steps.index(sign)] = kept.model_copy(update={"seen": kept.seen.model_copy(update=entries)})
    return review.model_copy(update={"actions": tuple(steps)})


def _count_that_held(
    sign: SignOff, signed: str, spots_reviewed: int, shown: Measured, result: Result
) -> Fields | None:
    """Go by what that release wrote beside the review. Without that, see if the count still comes out."""
    spots, chosen, steps = shown.spots, shown.chosen, shown.review.actions
    later = steps[steps.index(sign) :]
    if any(isinstance(step, Decide | Pin) for step in later):
        return None
    with suppress(OSError, ValueError, KeyError):
        stood = json.loads((result.folder / REVIEWED).read_bytes())["figures"]
        count, area_mm2 = stood["reviewed_hotspot_count"], result.run.settings.hotspot_area_mm2
        if signed == f"{count} in {area_mm2} mm2" and not any(isinstance(step, Draw) for step in later):
            score = stood["reviewed_mitotic_score"]
            return {"hotspot_count": count, "hotspot_mm2": area_mm2, "mitotic_score": score}
    if (
        chosen is None
        or not spots[0].is_reviewed
        or sum(spot.is_reviewed for spot in spots) < min(spots_reviewed, len(spots))
        or signed != f"{chosen.count} in {chosen.area_mm2} mm2"
    ):
        return None
    return {"hotspot_count": chosen.count if chosen.circle else None, "mitotic_score": chosen.score}
