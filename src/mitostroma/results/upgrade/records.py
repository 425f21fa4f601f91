"""Results and reviews of formats 1 and 2 as today's records. Nothing here writes."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import shapely
from pydantic_core import to_json

from mitostroma.measure.columns import Measurements, ratios
from mitostroma.measure.findings import Findings
from mitostroma.measure.measurer import Measured, Measurer
from mitostroma.results.records import Fields
from mitostroma.results.result import Result
from mitostroma.results.upgrade.bed import holds_tumor
from mitostroma.review.acting import with_what_is_seen
from mitostroma.review.log import Decide, Draw, Pin, Review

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

Held = dict[str, Fields]  # the signed measurements of each part whose sign-off holds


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
            return _with_measurements(review.at_scale(result.run.mpp), fields, result, load(result))
    return review


def _with_measurements(review: Review, fields: Fields, result: Result, findings: Findings) -> Review:
    """A sign-off of format 1 names only the bed's hash or the count. Without measurements it is lapsed.

    Whether it holds, and all that the tables showed under it, come from `reviewed.json`, which that release
    wrote beside the review's `fields`. Only what it never stored, such as the bed's mitoses, is measured.
    """
    pins = review.all_of(Pin)[:-1]  # only the latest counted
    steps = [step for step in review.actions if step not in pins]
    shown = Measurer(findings, result.run.settings).measure(review.model_copy(update={"actions": steps}))
    if (held := _as_stored(fields, result)) is None:
        held = _as_measured(fields, shown)
    # The stroma field is the stored one, or none: today's rule for it is not what was on the screen.
    field = {"field_stroma_percent": None if review.all_of(Draw) else result.field_stroma_percent}
    values: Fields = dict(shown.figures) | field | held.get("bed", {}) | held.get("mitoses", {})
    if not (has_tumor := holds_tumor(values["epithelium_mm2"], values["stroma_mm2"])):
        values |= {"stroma_percent": None, "mitotic_score": None}  # then not even a drawn bed had them
    shown = replace(shown, review=review, figures=Measurements.model_validate(values | ratios(values)))
    then: Fields = {kind: review.entered(kind) for kind in ("tubules", "pleomorphism")}
    then["has_tumor"] = has_tumor
    steps = list(review.actions)
    for part, sign in review.sign_offs().items():
        if part in held and (seen := with_what_is_seen(sign, shown, result.analysis_id).seen):
            steps[steps.index(sign)] = sign.model_copy(update={"seen": seen.model_copy(update=then)})
    return review.model_copy(update={"actions": tuple(steps)})


def _as_stored(fields: Fields, result: Result) -> Held | None:
    """Return None if `reviewed.json` is missing, or its stamp is of another review or analysis."""
    with suppress(OSError, ValueError, KeyError):
        stored = json.loads((result.folder / "reviewed.json").read_bytes())
        run = json.loads((result.folder / "result.json").read_bytes())["provenance"]
        stamped = [result.findings_sha256, to_json(run).decode(), to_json(fields).decode()]
        if stored["stamp"] != hashlib.sha256(repr(stamped).encode()).hexdigest():
            return None
        then, held = {name.removeprefix("reviewed_"): at for name, at in stored["figures"].items()}, Held()
        if then["epithelium_mm2"] is not None:
            held["bed"] = {name: then[name] for name in ("epithelium_mm2", "stroma_mm2", "stroma_percent")}
            held["bed"]["tumor_bed_mm2"] = round(then["epithelium_mm2"] + then["stroma_mm2"], 6)
        count = {name: then[name] for name in ("hotspot_count", "mitotic_score")}
        if then["hotspot_count"] is not None:
            held["mitoses"] = count | {"hotspot_mm2": result.run.settings.hotspot_area_mm2}
        elif then["field_mitoses"] is not None:
            whole_bed = {"mitoses": then["field_mitoses"], "counted_mm2": then["field_mm2"]}
            held["mitoses"] = count | whole_bed | {"hotspot_mm2": None}
        return held
    return None


def _as_measured(fields: Fields, shown: Measured) -> Held:
    """Do as that release did without the file: a sign-off holds if its hash or its count comes out again."""
    signs = {step["part"]: step for step in fields["actions"] if step["kind"] == "sign"}
    held: Held = {"bed": {}} if signs.get("bed", {}).get("signed") == shown.bed.sha256 else {}
    if not (shown.chosen and (sign := signs.get("mitoses"))):
        return held
    # A pin replaced every other hot spot.
    spots = shown.spots[:1] if shown.spots[0].is_pinned else shown.spots
    chosen = spots[0] if spots[0].is_pinned else shown.chosen
    later = shown.review.actions[[step.id for step in shown.review.actions].index(sign["id"]) :]
    if (
        not any(isinstance(step, Decide | Pin) for step in later)
        and spots[0].is_reviewed
        and sum(spot.is_reviewed for spot in spots) >= min(sign["spots_reviewed"], len(spots))
        and sign["signed"] == f"{chosen.count} in {chosen.area_mm2} mm2"
    ):
        held["mitoses"] = {"hotspot_count": chosen.circle and chosen.count, "mitotic_score": chosen.score}
    return held
