"""One result's folder. It holds a result exactly when it holds `result.json`, which is written last."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.files import DAMAGED, PARTIAL_PREFIX, remove_leftovers, write_bytes, write_text
from mitostroma.geometry import Points
from mitostroma.inputs.tables import name_key
from mitostroma.measure.columns import MEASUREMENTS
from mitostroma.measure.findings import Findings
from mitostroma.results.arrays import pack_findings, unpack_findings
from mitostroma.results.crops import CROPS, OVERVIEW, candidate_crops
from mitostroma.results.locks import locked
from mitostroma.results.records import FORMAT_VERSION, NewerFormat, StoreError, reading, to_json
from mitostroma.results.result import Result
from mitostroma.results.roster import RosterRow, roster_of
from mitostroma.results.upgrade.bed import settled_findings
from mitostroma.results.upgrade.records import upgrade_result, upgrade_review
from mitostroma.results.upgrade.slides import is_of_slide
from mitostroma.review.log import Review, SignOff
from mitostroma.review.signatures import Reviewed, what_stands
from mitostroma.slides import Slide, fingerprint_of, open_slide, pixels_of
from mitostroma.survey.light import seen

RESULT, FINDINGS = "result.json", "findings.npz"
MITOSES, TISSUE, LABELS, REPORT = "mitoses.geojson", "tissue.geojson", "tissue.ome.tif", "report.html"
CELLS, CELL_GROUPS = "cells.csv.gz", "cells.geojson"
REVIEW, SIGNED = "review.json", "signed"
ANALYZE_AGAIN, _RESTORE = "Analyze the slide again.", "Restore it from a copy."
UNITS = {name: column.unit for name, column in MEASUREMENTS.items() if column.unit} | {"mpp": "µm/px"}
_NOT_STORED = {"folder", "kept_in", "review", "case", "specimen", "extra"}  # the last three are the roster's
_EARLIER = "The latest run failed, as `error` says, and these measurements are from an earlier one."


@dataclass(frozen=True)
class ResultFolder:
    path: Path

    @property
    def row(self) -> RosterRow | None:
        """Whose it is. A folder that is in no roster goes by its own record."""
        return roster_of(self.path.parent).row(self.path.name)

    @property
    def is_in_tables(self) -> bool:
        return row.in_tables if (row := self.row) else self.holds(RESULT)

    def holds(self, *names: str) -> bool:
        """Whether any of these files is there."""
        return any(os.path.isfile(f"{self.path}/{name}") for name in names)  # noqa: PTH113 (thrice as fast)

    def lock(self) -> AbstractContextManager[None]:
        """Hold it to change any file but a review, which has its own so that decisions never wait."""
        return locked(self.path / ".lock")

    def review_lock(self) -> AbstractContextManager[None]:
        return locked(self.path / ".review.lock")

    def result(self, reader: str | None = None, row: RosterRow | None = None) -> Result:
        """Return its row of the tables, with what a reader has signed. A failure takes nothing away."""
        row = row or self.row
        if row and (row.shapes is None or not self.has_analysis):
            return row.without_analysis(self.path)
        result = self._latest(row)
        try:
            reviewed = what_stands(self.review(reader), result, result.analysis_id)
        except StoreError as error:
            notes = (f"The review is left out: {error}",)
            reviewed = Reviewed(stage="lapsed", unsigned=("bed", "mitoses"), notes=notes)
        failed = row and row.outcome and {"error": row.outcome.error, "notes": (_EARLIER, *result.notes)}
        return result.model_copy(update={"review": reviewed, **(failed or {})})

    def records(self) -> Iterator[Path]:
        """Yield `result.json` of the latest analysis, and then of the earlier ones that were signed."""
        if self.holds(RESULT):
            yield self.path / RESULT
        yield from sorted(self.path.glob(f"{SIGNED}/*/{RESULT}"), key=os.path.getmtime, reverse=True)

    @property
    def has_analysis(self) -> bool:
        return any(self.records())

    def analysis(self, review: Review | None = None) -> Result:
        """Return the latest analysis that succeeded, or the earlier one on which `review` stays."""
        latest = self._latest(self.row)
        if review is None or (signed := review.signed_analysis) in (None, latest.analysis_id):
            return latest
        return self._read(self.path / SIGNED / str(signed) / RESULT).model_copy(update=dict(latest.source))

    def is_current(self, planned: Result) -> bool:
        """Whether a whole result is here that the same file, models, regions, settings and program gave."""
        try:
            stored = read_result(self.path / RESULT)
            return (
                all(map(self.holds, (MITOSES, TISSUE, LABELS, REPORT, OVERVIEW)))
                and not (stored.settled or stored.has_unreadable_pixels)
                and (stored.fingerprint, stored.provenance) == (planned.fingerprint, planned.provenance)
                and bool(_packed_findings(stored))
            )
        except NewerFormat:
            raise
        except StoreError:
            return False

    def review(self, reader: str | None = None) -> Review:
        path = self._review_path(reader)
        if not path.exists():
            return Review(reader=reader)
        with reading(path, remedy=_RESTORE) as (version, fields):
            if version == FORMAT_VERSION:
                return Review.model_validate(fields)
            return upgrade_review(fields, version, map(self._read, self.records()), load_findings)

    def reviews(self) -> list[Review]:
        """Return each reader's."""
        readers: list[str | None] = [None] if self.holds(REVIEW) else []
        for path in sorted(self.path.glob("review-*.json")):
            with reading(path, remedy=_RESTORE) as (_, fields):
                readers.append(fields["reader"])
        return [self.review(reader) for reader in dict.fromkeys(readers)]

    def save_review(self, review: Review) -> None:
        write_text(self._review_path(review.reader), to_json(review.model_dump(mode="json")))

    def save_result(self, result: Result) -> None:
        write_text(self.path / RESULT, to_json(result.model_dump(exclude=_NOT_STORED) | {"units": UNITS}))

    @contextmanager
    def replacing(self) -> Iterator["ResultFolder"]:
        """Yield a scratch folder whose files then replace ours, so that no mix passes as a result."""
        self.path.mkdir(parents=True, exist_ok=True)
        staging = self.path / f"{PARTIAL_PREFIX}staging"
        with self.lock(), self.review_lock():
            remove_leftovers(self.path, "*")
            shutil.rmtree(staging, ignore_errors=True)
            self._keep_if_signed()
            staging.mkdir()
            try:
                yield ResultFolder(staging)
                for name in (RESULT, CELLS, CELL_GROUPS):  # not every model finds cells
                    (self.path / name).unlink(missing_ok=True)
                for further in self.path.glob("*.further.npz"):
                    if not (self.path / SIGNED / further.name.split(".")[0]).exists():
                        further.unlink()  # the viewer searches again, with the new analysis's detector
                # The report goes first, since its stamp would vouch for the old exports.
                staged = staging.glob("[!.]*")
                for file in sorted(staged, key=lambda file: (file.name == RESULT, file.name != REPORT)):
                    file.replace(self.path / file.name)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def _keep_if_signed(self) -> None:
        """A sign-off can be read and undone only with the analysis that it was given on."""
        try:
            _packed_findings(result := read_result(self.path / RESULT))
        except StoreError:
            return
        with suppress(StoreError):  # a review that cannot be read now may be restored
            signs = (step for each in self.reviews() for step in each.actions if isinstance(step, SignOff))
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

    def _latest(self, row: RosterRow | None) -> Result:
        """While one analysis replaces another, and after a kill just then, only a signed one is whole."""
        result = self._read(next(self.records(), self.path / RESULT))
        return result.model_copy(update=dict(row.source)) if row else result

    def _read(self, record: Path) -> Result:
        kept_in = None if record.parent == self.path else record.parent
        return read_result(record).model_copy(update={"folder": self.path, "kept_in": kept_in})


def read_result(path: Path) -> Result:
    with reading(path, remedy=f"{ANALYZE_AGAIN} If this stays, move the folder away.") as (version, fields):
        fields.pop("units", None)
        fields = fields if version == FORMAT_VERSION else upgrade_result(fields, version)
        return Result.model_validate(fields | {"folder": path.parent})


def load_findings(result: Result) -> Findings:
    packed = _packed_findings(result)
    if result.settled:
        return settled_findings(packed, result, gap_um=result.settled.bed_gap_um)
    return _with_further(result, unpack_findings(packed))


def further_path(result: Result) -> Path:
    """Where an analysis keeps what the detector found later, in a bed that a reader drew."""
    return result.folder / f"{result.analysis_id}.further.npz"


def add_further(result: Result, further: Findings) -> None:
    """The caller holds the folder's lock."""
    remove_leftovers(result.folder, "*.further.npz")
    write_bytes(further_path(result), pack_findings(_with_further(result, further)))


def _with_further(result: Result, findings: Findings) -> Findings:
    with suppress(*DAMAGED):  # what is missing or damaged is searched again
        return findings.with_further(unpack_findings(further_path(result).read_bytes()))
    return findings


def open_slide_of(result: Result) -> Slide:
    """Open the slide as it was analyzed, provided that it is still there and the same."""
    if not result.path.exists():
        raise InputError(f"{result.path} is no longer there. Put it back, or analyze it where it is now.")
    slide = open_slide(result.path, scene=result.scene, override_mpp=result.mpp)
    if result.fingerprint == fingerprint_of(slide.path) or (
        result.pixels == pixels_of(slide.path) if result.pixels else is_of_slide(result, slide)
    ):
        return seen(slide, result.facts)
    slide.close()
    raise InputError(f"{result.path} has changed since it was analyzed. {ANALYZE_AGAIN}")


def crops_of(result: Result, points_um: Points) -> list[bytes | None]:
    """The slide is opened only for those that are not stored. If it is gone, they are None."""
    if None in (crops := candidate_crops(result.files, points_um)):
        with suppress(InputError), open_slide_of(result) as slide:
            return candidate_crops(result.files, points_um, slide)
    return crops


def _packed_findings(result: Result) -> bytes:
    path = result.files / FINDINGS
    packed = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(packed).hexdigest() != result.findings_sha256:
        raise StoreError(f"{path} is missing or damaged. {ANALYZE_AGAIN}")
    return packed
