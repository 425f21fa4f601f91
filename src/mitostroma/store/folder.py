"""One result's folder. It holds a result exactly when it holds `result.json`, which is written last."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.figures import FIGURES
from mitostroma.files import PARTIAL_PREFIX, remove_leftovers, write_bytes, write_text
from mitostroma.measurement import Findings, Measurer
from mitostroma.review import Review, Reviewed, SignOff, what_stands
from mitostroma.slides import Slide, fingerprint_of, open_slide
from mitostroma.store.arrays import unpack_findings
from mitostroma.store.crops import CROPS, OVERVIEW
from mitostroma.store.locks import locked
from mitostroma.store.records import ANALYZE_AGAIN, NewerFormat, StoreError, reading, to_json
from mitostroma.store.result import Result, Source
from mitostroma.store.upgrade import records as format1
from mitostroma.store.upgrade.findings import settled_findings
from mitostroma.survey.light import seen
from mitostroma.tables import name_key

RESULT, FAILURE, RETIRED, FINDINGS = "result.json", "failure.json", "retired.json", "findings.npz"
MITOSES, TISSUE, LABELS, REPORT = "mitoses.geojson", "tissue.geojson", "tissue.ome.tif", "report.html"
CELLS, REVIEW, SIGNED, LOCK = "cells.csv.gz", "review.json", "signed", ".lock"
UNITS = {name: figure.unit for name, figure in FIGURES.items() if figure.unit} | {"mpp": "µm/px"}
_NOT_STORED = {"folder", "kept_in", "review", "dated_fingerprint"}


@dataclass(frozen=True)
class ResultFolder:
    path: Path

    def holds(self, *names: str) -> bool:
        """Whether any of these files is there."""
        return any(os.path.isfile(f"{self.path}/{name}") for name in names)  # noqa: PTH113 (thrice as fast)

    def lock(self) -> AbstractContextManager[None]:
        """Hold it to change any file but a review, which has its own so that decisions never wait."""
        return locked(self.path / LOCK)

    def review_lock(self) -> AbstractContextManager[None]:
        return locked(self.path / ".review.lock")

    def result(self, reader: str | None = None) -> Result:
        """Return how the latest run ended, with what a reader has signed."""
        if self.holds(FAILURE):
            return self._read(self.path / FAILURE)
        result = self.analysis()
        try:
            reviewed = what_stands(self.review(reader), result, result.analysis_id)
        except StoreError as error:
            reviewed = Reviewed(unsigned=("bed",), notes=(f"The review is left out: {error}",))
        return result.model_copy(update={"review": reviewed})

    def analysis(self, review: Review | None = None) -> Result:
        """Return the latest analysis that succeeded, or the earlier one on which `review` stays."""
        is_retired = not self.holds(RESULT) and self.holds(RETIRED)
        latest = self._read(self.path / (RETIRED if is_retired else RESULT))
        if review is None or (signed := review.signed_analysis) in (None, latest.analysis_id):
            return latest
        kept_in = self.path / SIGNED / str(signed)
        return self._read(kept_in / RESULT).model_copy(update={**dict(latest.source), "kept_in": kept_in})

    def record(self) -> Result | None:
        """Say whose folder this is, also once it has left the tables."""
        if self.holds(RESULT, RETIRED):
            return self.analysis()
        return self._read(self.path / FAILURE) if self.holds(FAILURE) else None

    def is_current(self, planned: Result) -> bool:
        """Whether a whole result is here that the same models, regions, settings and program gave."""
        try:
            stored = self.analysis()
            is_whole = not stored.settled and all(
                map(self.holds, (MITOSES, TISSUE, LABELS, REPORT, OVERVIEW))
            )
            return is_whole and stored.provenance == planned.provenance and bool(_packed_findings(stored))
        except NewerFormat:
            raise
        except StoreError:
            return False

    def review(self, reader: str | None = None) -> Review:
        path = self._review_path(reader)
        if not path.exists():
            return Review(reader=reader)
        with reading(path, remedy="Restore it from a copy.") as (version, fields):
            if version > 1:
                return Review.model_validate(format1.with_tumor(fields) if version == 2 else fields)
            result = self.analysis()
            review = format1.upgrade_review(
                fields, Measurer(load_findings(result), result.run.settings), result
            )
        # Under a lock of its own, since the caller may hold the review's. The folder may be read-only.
        with suppress(OSError), locked(self.path / ".upgrade.lock"), reading(path, remedy="") as (version, _):
            if version == 1:
                self.save_review(review)
        return review

    def reviews(self) -> list[Review]:
        """Return each reader's."""
        readers: list[str | None] = [None] if self.holds(REVIEW) else []
        for path in sorted(self.path.glob("review-*.json")):
            with reading(path, remedy="Restore it from a copy.") as (_, fields):
                readers.append(fields["reader"])
        return [self.review(reader) for reader in dict.fromkeys(readers)]

    def save_review(self, review: Review) -> None:
        write_text(self._review_path(review.reader), to_json(review.model_dump(mode="json")))

    def save_result(self, result: Result, name: str = RESULT) -> None:
        write_text(self.path / name, to_json(result.model_dump(exclude=_NOT_STORED) | {"units": UNITS}))

    def amend(self, result: Result) -> None:
        """Change what the record says of its input. The analysis stays."""
        with self.lock():
            self.save_result(result, RESULT if self.holds(RESULT) else RETIRED)

    def save_failure(self, outcome: Result) -> Result:
        """Record that an input failed or was skipped. An earlier result and its reviews stay beside that."""
        if outcome.status == "failed" and self.holds(RESULT, RETIRED):
            outcome = outcome.model_copy(update={"notes": ("The folder still holds an earlier result.",)})
        with suppress(OSError):  # a full disk may be the very failure
            self.path.mkdir(parents=True, exist_ok=True)
            with self.lock():
                fields = outcome.model_dump(exclude=_NOT_STORED, exclude_defaults=True)
                write_text(self.path / FAILURE, to_json(fields))
        return outcome

    def reinstate(self, source: Source) -> None:
        """Put the stored analysis on the tables as that of `source`."""
        if self.holds(FAILURE, RETIRED) or self.analysis().source != source:
            with self.lock():
                self.save_result(self.analysis().model_copy(update=dict(source)))
                for outdated in (FAILURE, RETIRED):
                    (self.path / outdated).unlink(missing_ok=True)

    def retire(self, slide: Path) -> None:
        """Take the result of `slide` off the tables. Its files stay, for the day when it is named again."""
        with self.lock():
            # Meanwhile its content may have been found at another path.
            if all(
                self._read(self.path / name).path != slide for name in filter(self.holds, (RESULT, FAILURE))
            ):
                return
            if self.holds(RESULT):
                (self.path / RESULT).replace(self.path / RETIRED)
            (self.path / FAILURE).unlink(missing_ok=True)
        if all(path.name.startswith(LOCK) for path in self.path.iterdir()):
            shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def replacing(self) -> Iterator["ResultFolder"]:
        """Yield a scratch folder whose files then replace ours, so that no mix passes as a result."""
        self.path.mkdir(parents=True, exist_ok=True)
        staging = self.path / f"{PARTIAL_PREFIX}staging"
        with self.lock(), self.review_lock():
            remove_leftovers(self.path, RESULT, FAILURE, MITOSES, TISSUE, LABELS, REPORT)
            shutil.rmtree(staging, ignore_errors=True)
            self._keep_if_signed()
            staging.mkdir()
            try:
                yield ResultFolder(staging)
                if self.holds(RESULT):
                    (self.path / RESULT).replace(self.path / RETIRED)
                (self.path / FAILURE).unlink(missing_ok=True)
                # The first two tell a mix from the retired result: one by its stamp, the other by its hash.
                for name in (REPORT, FINDINGS, OVERVIEW, CROPS, LABELS, TISSUE, MITOSES, CELLS, RESULT):
                    if name == CELLS and not (staging / name).exists():  # not every model finds them
                        (self.path / name).unlink(missing_ok=True)
                    else:
                        (staging / name).replace(self.path / name)
                for outdated in (RETIRED, "reviewed.json"):  # the latter was format 1's
                    (self.path / outdated).unlink(missing_ok=True)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def _keep_if_signed(self) -> None:
        """A sign-off can be read and undone only with the analysis that it was given on."""
        try:
            result = self.analysis()
        except StoreError:
            return
        with suppress(StoreError):  # a review that cannot be read now may be restored
            signs = [
                step for review in self.reviews() for step in review.actions if isinstance(step, SignOff)
            ]
            if not any(step.seen and step.seen.analysis == result.analysis_id for step in signs):
                return
        if not (kept := ResultFolder(self.path / SIGNED / result.analysis_id)).holds(RESULT):
            kept.path.mkdir(parents=True, exist_ok=True)
            for name in filter(self.holds, (FINDINGS, OVERVIEW, CROPS)):
                write_bytes(kept.path / name, (self.path / name).read_bytes())
            kept.save_result(result)

    def _review_path(self, reader: str | None) -> Path:
        key = reader and hashlib.sha256(name_key(reader).encode(errors="replace")).hexdigest()[:10]
        return self.path / (f"review-{key}.json" if key else REVIEW)

    def _read(self, path: Path) -> Result:
        content = None
        with suppress(OSError):  # which `reading` words
            content = path.read_bytes()
        return _parse(self.path, path, content)


@lru_cache(maxsize=256)
def _parse(folder: Path, path: Path, content: bytes | None) -> Result:
    """A run looks at each record several times, and must see at each what another run has done."""
    with reading(path, content, remedy=f"{ANALYZE_AGAIN} If this stays, move the folder away.") as (
        version,
        fields,
    ):
        fields.pop("units", None)
        fields = format1.upgrade_result(fields, version) if version < 3 else fields
        return Result.model_validate(fields | {"folder": folder})


def load_findings(result: Result) -> Findings:
    packed = _packed_findings(result)
    if not result.settled:
        return unpack_findings(packed)
    area_mm2 = result.run.settings.hotspot_area_mm2
    return settled_findings(packed, gap_um=result.settled.bed_gap_um, hotspot_area_mm2=area_mm2)


def open_slide_of(result: Result) -> Slide:
    """Open the slide as it was analyzed, provided that it is still there and the same."""
    if not result.path.exists():
        raise InputError(f"{result.path} is no longer there. Put it back, or analyze it where it is now.")
    slide = open_slide(result.path, scene=result.scene, override_mpp=result.mpp)
    if result.fingerprint == fingerprint_of(slide.path) or (
        result.fingerprint is None and format1.is_of_slide(result, slide)
    ):
        return seen(slide, result.facts)
    slide.close()
    raise InputError(f"{result.path} has changed since it was analyzed. {ANALYZE_AGAIN}")


def _packed_findings(result: Result) -> bytes:
    path = result.files / FINDINGS
    packed = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(packed).hexdigest() != result.findings_sha256:
        raise StoreError(f"{path} is missing or damaged. {ANALYZE_AGAIN}")
    return packed
