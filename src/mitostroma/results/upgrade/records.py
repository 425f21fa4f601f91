"""Results and reviews of formats 1 and 2 as today's records. Nothing here writes."""

import hashlib
from collections.abc import Callable, Iterable

import shapely
from pydantic_core import to_json

from mitostroma.measure.findings import Findings
from mitostroma.results.records import Fields
from mitostroma.results.result import Result
from mitostroma.results.upgrade.bed import holds_tumor
from mitostroma.results.upgrade.sign_offs import with_measurements
from mitostroma.review import Review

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


def upgrade_review(
    fields: Fields, version: int, analyses: Iterable[Result], load: Callable[[Result], Findings]
) -> Review:
    """`analyses` are those in the review's folder."""
    if version == 2:
        for seen in filter(None, (step.get("seen") for step in fields["actions"])):
            _count_whole_bed(seen["figures"])
            seen["has_tumor"] = holds_tumor(seen["figures"]["epithelium_mm2"], seen["figures"]["stroma_mm2"])
        return Review.model_validate(fields)
    steps = [
        {key: step[key] for key in step.keys() - {"signed", "spots_reviewed"}} for step in fields["actions"]
    ]
    review = Review.model_validate(fields | {"actions": steps})
    for result in analyses:
        if result.settled and result.settled.dated_fingerprint:  # no later one can be what was signed
            return with_measurements(review.at_scale(result.run.mpp), fields, result, load(result))
    return review
