"""Opening what the first release stored. It is read as it is, and replaced one whole file at a time."""

import hashlib
import io
from contextlib import suppress
from dataclasses import replace

import numpy as np
import shapely
from PIL import Image
from pydantic_core import to_json

from mitostroma.geometry import PixelBox
from mitostroma.measurement import Measurement, Measurer
from mitostroma.measurement.acting import with_what_is_seen
from mitostroma.review import Decide, Pin, Review, SignOff
from mitostroma.slides import Slide, slide_files
from mitostroma.store.crops import OVERVIEW, OVERVIEW_QUALITY, encode_jpeg
from mitostroma.store.records import Fields
from mitostroma.store.result import Result
from mitostroma.store.upgrade.bed import holds_tumor

_SAMPLE_BYTES = 1 << 16
_SAME_PICTURE_LEVELS = 0.5  # mean difference; versions of a JPEG library differ by less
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
    if run := fields.get("provenance"):
        settings = {name: value for name, value in run["settings"].items() if value is not None}
        shown = f"{fields['findings_sha256']} {to_json(settings).decode()}"
        analysis_id = hashlib.sha256(shown.encode()).hexdigest()[:16]
        fields["settled"] = {"analysis_id": analysis_id, "bed_gap_um": settings["bed_gap_um"]}
        run["settings"] = {name: run["settings"][name] for name in ("only", "hotspot_area_mm2")}
    return _from_format1(fields) if version == 1 else fields


def with_tumor(fields: Fields) -> Fields:
    """A review of format 2 does not say whether a signed bed held tumor."""
    for seen in filter(None, (step.get("seen") for step in fields["actions"])):
        seen["has_tumor"] = holds_tumor(seen["figures"]["epithelium_mm2"], seen["figures"]["stroma_mm2"])
    return fields


def _from_format1(fields: Fields) -> Fields:
    said = " ".join([fields.get("error") or "", *fields.get("notes", ())])
    reasons = (reason for words, reason in _REASONS.items() if words in said)
    fields["reason"] = next(reasons, "failed" if fields["status"] == "failed" else None)
    if fields.get("provenance"):
        fields["dated_fingerprint"] = fields["provenance"].pop("slide_fingerprint")
        if fields["is_microarray_core"] and not fields["region_wkt_um"]:
            fields["region_wkt_um"] = shapely.box(*fields["overview_bounds_um"]).wkt
    return fields


def upgrade_review(fields: Fields, measurer: Measurer, result: Result) -> Review:
    """Give each sign-off that held the figures that it stood under. The others stay lapsed."""
    signed = {
        step["id"]: (step.pop("signed"), step.pop("spots_reviewed"))
        for step in fields["actions"]
        if step["kind"] == "sign"
    }
    review = Review.model_validate(fields).at_scale(result.run.mpp)
    # Only the latest pin counted, and it replaced every other hot spot.
    pins = review.all_of(Pin)[:-1]
    shown = measurer.measure(
        review.model_copy(update={"actions": [a for a in review.actions if a not in pins]})
    )
    shown = replace(_as_chosen_then(shown), review=review)
    steps = list(review.actions)
    for sign in review.sign_offs().values():
        if _held(sign, *signed[sign.id], shown):
            kept = with_what_is_seen(sign, shown, result.analysis_id)
            assert kept.seen is not None
            entries = {kind: review.entered(kind) for kind in ("tubules", "pleomorphism")}
            steps[steps.index(sign)] = kept.model_copy(update={"seen": kept.seen.model_copy(update=entries)})
    return review.model_copy(update={"actions": tuple(steps)})


def _as_chosen_then(shown: Measurement) -> Measurement:
    if not (shown.spots and (pinned := shown.spots[0]).is_pinned):
        return shown
    figures = shown.figures.model_copy(update={"hotspot_count": pinned.count, "mitotic_score": pinned.score})
    return replace(shown, spots=[pinned], chosen=pinned, figures=figures)


def _held(sign: SignOff, signed: str, spots_reviewed: int, shown: Measurement) -> bool:
    if sign.part == "bed":
        return signed == shown.bed.sha256
    spots, chosen, steps = shown.spots, shown.chosen, shown.review.actions
    return (
        chosen is not None
        and spots[0].is_reviewed
        and sum(spot.is_reviewed for spot in spots) >= min(spots_reviewed, len(spots))
        and not any(isinstance(later, Decide | Pin) for later in steps[steps.index(sign) :])
        and signed == f"{chosen.count} in {chosen.area_mm2} mm2"
    )


def is_of_slide(result: Result, slide: Slide) -> bool:
    """Its fingerprint held the file's date. After a copy or a move, the stored overview still tells."""
    if (result.run.width_px, result.run.height_px) != (slide.width_px, slide.height_px):
        return False
    if slide.scene is None and result.dated_fingerprint == _dated_fingerprint(slide):
        return True
    with suppress(OSError):
        then = np.asarray(Image.open(result.files / OVERVIEW, formats=["JPEG"]))
        assert result.overview_bounds_um is not None
        left, top, right, _ = result.overview_bounds_um
        mpp = (right - left) / then.shape[1]
        box = PixelBox(round(left / mpp), round(top / mpp), then.shape[1], then.shape[0])
        rgb = slide.read_marked(box, round(mpp * slide.mpp / result.run.mpp, 9))[0]
        now = np.asarray(Image.open(io.BytesIO(encode_jpeg(rgb, quality=OVERVIEW_QUALITY))))
        return bool(np.abs(now.astype(np.int16) - then).mean() < _SAME_PICTURE_LEVELS)
    return False


def _dated_fingerprint(slide: Slide) -> str:
    digest = hashlib.sha256()
    for path in slide_files(slide.path):
        status = path.stat()
        digest.update(f"{status.st_size} {status.st_mtime_ns}\n".encode())
        with path.open("rb") as file:
            for offset in (0, status.st_size // 2, max(status.st_size - _SAMPLE_BYTES, 0)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]
