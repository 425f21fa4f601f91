"""One result's folder. It holds a result exactly when it holds `result.json`, which is written last."""

import hashlib
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from mitostroma.errors import InputError
from mitostroma.files import PARTIAL_PREFIX, write_text
from mitostroma.results.findings import Findings
from mitostroma.results.measurement import measure
from mitostroma.results.result import UNITS, Provenance, Result, ReviewedFigures, Source
from mitostroma.results.review import Review, SignOff
from mitostroma.results.storage import NewerFormat, StoreError, read_record, to_json, unpack_findings
from mitostroma.slides import Slide, open_slide
from mitostroma.strict import Strict

RESULT, FAILURE, FINDINGS = "result.json", "failure.json", "findings.npz"
REVIEW, REVIEWED = "review.json", "reviewed.json"
MITOSES, TISSUE, LABELS, REPORT = "mitoses.geojson", "tissue.geojson", "tissue.ome.tif", "report.html"
OVERVIEW, CROPS, LOCK = "overview.jpg", "crops.zip", ".lock"
FOLDER_NAME = re.compile(r".+-[0-9a-f]{10}")
ANALYZE_AGAIN = "Analyze the slide again."


class ReviewedRecord(Strict):
    """What follows from a review, kept so that the summary need not measure each slide again."""

    stamp: str
    figures: ReviewedFigures
    is_exported: bool  # the tables, the GeoJSON and the report show it


@dataclass(frozen=True)
class ResultFolder:
    path: Path

    @classmethod
    def of(cls, out: Path, source: Source) -> Self:
        key = ascii([str(source.path), source.roi and str(source.roi), source.region])
        words = [source.path.name.split(".")[0][:48], (source.region or "")[:24]]
        name = re.sub(r"[^A-Za-z0-9_]+", "-", " ".join(words)).strip("-") or "slide"
        return cls(out.absolute() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:10]}")

    @property
    def overview_path(self) -> Path:
        return self.path / OVERVIEW

    @property
    def has_outcome(self) -> bool:
        return (self.path / FAILURE).is_file() or (self.path / RESULT).is_file()

    def lock(self) -> FileLock:
        """Hold it to change any file but the review, which has its own so that decisions never wait."""
        return FileLock(self.path / LOCK)

    def review_lock(self) -> FileLock:
        return FileLock(self.path / ".review.lock")

    def result(self) -> Result:
        """Return how the latest analysis ended, with the figures of its review."""
        if (self.path / FAILURE).is_file():
            return read_record(self.path / FAILURE, Result, remedy=ANALYZE_AGAIN, folder=self.path)
        result = self.automatic_result()
        return result.model_copy(update=dict(self._reviewed_figures(result)))

    def automatic_result(self) -> Result:
        """Return the latest analysis that succeeded, without its review."""
        return read_record(self.path / RESULT, Result, remedy=ANALYZE_AGAIN, folder=self.path)

    def is_current(self, provenance: Provenance) -> bool:
        """Whether a whole result is here that the same slide, models, settings and program gave."""
        if not all(
            (self.path / name).is_file() for name in (RESULT, MITOSES, TISSUE, LABELS, REPORT, OVERVIEW)
        ):
            return False
        try:
            result = self.automatic_result()
            return result.provenance == provenance and bool(self._packed_findings(result))
        except NewerFormat:
            raise
        except StoreError:
            return False

    def findings(self, result: Result | None = None) -> Findings:
        return unpack_findings(self._packed_findings(result or self.automatic_result()))

    def open_slide(self) -> Slide:
        """Open the slide at the scale at which it was analyzed, provided that it is still the same."""
        result = self.automatic_result()
        if not result.path.exists():
            raise InputError(f"{result.path} is no longer there. Put the slide back to see it.")
        slide = open_slide(result.path, override_mpp=result.mpp)
        if slide.fingerprint != result.run.slide_fingerprint:
            slide.close()
            raise InputError(f"{result.path} has changed since it was analyzed. {ANALYZE_AGAIN}")
        return slide

    def review(self, result: Result | None = None) -> Review:
        mpp = (result or self.automatic_result()).run.mpp
        if not (self.path / REVIEW).exists():
            return Review(mpp=mpp)
        return read_record(self.path / REVIEW, Review, remedy="Restore it from a copy.").at_scale(mpp)

    def save_review(self, review: Review) -> None:
        write_text(self.path / REVIEW, to_json(review.model_dump(mode="json")))

    def reviewed_record(self) -> ReviewedRecord | None:
        with suppress(StoreError):  # it is derived, so a lost one is made again
            return read_record(self.path / REVIEWED, ReviewedRecord, remedy="")
        return None

    def save_reviewed_record(self, record: ReviewedRecord) -> None:
        write_text(self.path / REVIEWED, to_json(record.model_dump(mode="json")))

    def save_result(self, result: Result) -> None:
        fields = result.model_dump(exclude={"folder", *ReviewedFigures.model_fields})
        write_text(self.path / RESULT, to_json(fields | {"units": UNITS}))

    def record_failure(self, source: Source, message: str) -> Result:
        """Mark the input as failed. An earlier result and its review stay, for a run that succeeds again."""
        has_earlier = (self.path / RESULT).exists()
        failure = Result(
            **dict(source),
            status="failed",
            error=message.encode(errors="backslashreplace").decode(),
            notes=("The folder still holds the result of an earlier run.",) if has_earlier else (),
            folder=self.path,
        )
        with suppress(OSError):  # a full disk may be the very failure
            self.path.mkdir(parents=True, exist_ok=True)
            with self.lock():
                write_text(
                    self.path / FAILURE,
                    to_json(failure.model_dump(exclude={"folder"}, exclude_defaults=True)),
                )
        return failure

    def clear_failure(self) -> None:
        """Forget that the input failed. A folder that held nothing else goes too."""
        if (self.path / FAILURE).exists():
            (self.path / FAILURE).unlink(missing_ok=True)
            if {path.name for path in self.path.iterdir()} <= {LOCK}:
                shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def replacing(self) -> Iterator["ResultFolder"]:
        """Yield a scratch folder whose files then replace ours, so that no mix passes as a result."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self.lock():
            remove_leftovers(self.path, [RESULT, FAILURE, REVIEWED, MITOSES, TISSUE, REPORT])
            for leftover in self.path.glob(f"{PARTIAL_PREFIX}*.staging"):
                shutil.rmtree(leftover, ignore_errors=True)
            staging = self.path / f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}.staging"
            staging.mkdir()
            try:
                yield ResultFolder(staging)
                (self.path / RESULT).unlink(missing_ok=True)
                (self.path / REVIEWED).unlink(missing_ok=True)
                self.clear_failure()
                for path in sorted(staging.iterdir(), key=lambda path: path.name == RESULT):
                    path.replace(self.path / path.name)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def _packed_findings(self, result: Result) -> bytes:
        path = self.path / FINDINGS
        packed = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(packed).hexdigest() != result.findings_sha256:
            raise StoreError(f"{path} is missing or damaged. {ANALYZE_AGAIN}")
        return packed

    def _reviewed_figures(self, result: Result) -> ReviewedFigures:
        try:
            review = self.review(result)
            if not review.all_of(SignOff):
                return ReviewedFigures()
            record = self.reviewed_record()
            if record and record.stamp == stamp(result, review):
                return record.figures
            return measure(self.findings(result), review, result.run.settings).reviewed
        except StoreError as error:
            return ReviewedFigures(review_notes=(f"The review is left out: {error}",))


def remove_leftovers(folder: Path, names: list[str]) -> None:
    """Remove the halves of these files that a killed run left. Hold the lock under which they are written."""
    for name in names:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*-{name}"):
            leftover.unlink(missing_ok=True)


def stamp(result: Result, review: Review) -> str:
    """Changes whenever the reviewed figures can."""
    parts = [result.findings_sha256, result.run.model_dump_json(), review.model_dump_json()]
    return hashlib.sha256(repr(parts).encode()).hexdigest()
