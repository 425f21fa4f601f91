"""The results that the browser has open: their review, their slide, and what is worth keeping of both."""

import hashlib
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mitostroma.analysis.further import search_further
from mitostroma.errors import InputError, MitostromaError
from mitostroma.measure.measurer import Measured
from mitostroma.report import refresh
from mitostroma.results.crops import figure_crop, figure_crops, gallery_points_um
from mitostroma.results.folder import ResultFolder, open_slide_of
from mitostroma.results.result import Result
from mitostroma.results.session import ReviewSession
from mitostroma.review import Action, Open, Review, Reviewed, ReviewError, SignOff, signatures, what_stands
from mitostroma.slides import Slide
from mitostroma.viewer.cells import CellLayer
from mitostroma.viewer.density import MITOSES, density_picture
from mitostroma.viewer.exports import Exporter
from mitostroma.viewer.tiles import Picture

QUIET_S = 2.0  # an export that changes no signed figure waits for a pause in the review


@dataclass(frozen=True)
class Snapshot:
    """A result at one moment of its review."""

    result: Result
    measurement: Measured
    reviewed: Reviewed
    cells: CellLayer

    @cached_property
    def revision(self) -> str:
        return _revision(self.result, self.measurement.review)

    @cached_property
    def density(self) -> Picture | None:
        mitoses = self.measurement.mitoses
        return density_picture(mitoses.points_um[mitoses.counted], self.measurement.bed.labels, MITOSES)


class OpenResult:
    def __init__(self, folder: ResultFolder, reader: str | None) -> None:
        self.folder = folder
        self.exporter = Exporter(self._export)
        self._session = ReviewSession(folder, reader)
        self._reviewing, self._opening, self._cropping = threading.RLock(), threading.Lock(), threading.Lock()
        self._snapshot: Snapshot | None = None
        self._why_unsearched: str | None = None
        self._slide: tuple[object, Slide | str] = None, ""

    def snapshot(self) -> Snapshot:
        """Return what is on disk now, which another viewer or a new analysis may have changed."""
        with self._reviewing:
            result, review = self._session.on_disk()
            if not self._snapshot or self._snapshot.revision != _revision(result, review):
                return self._show(result, self._session.measurer(result).measure(review))
            return self._snapshot

    def latest(self) -> Snapshot:
        """Return the snapshot that was last shown. Tiles use it, so that they never wait for a decision."""
        return self._snapshot or self.snapshot()

    def apply(self, action: Action, *, seen_revision: str | None, seen_mpp: float) -> Snapshot:
        """An action that is sent again, since its answer was lost, is answered and not taken twice."""
        with self._reviewing:
            before = self.snapshot()
            is_repeat = any(step.id == action.id for step in before.measurement.review.actions)
            if is_repeat or (isinstance(action, Open) and not before.result.kept_in):
                return before
            if seen_mpp != before.result.mpp:  # the page's µm would point at other pixels
                raise ReviewError("The slide has just been analyzed again at another scale. Repeat that.")
            if isinstance(action, SignOff) and seen_revision != before.revision:
                raise ReviewError(
                    "The result has just changed in another tab or by a new analysis. "
                    "Check it, and sign again."
                )
            measurement = self._session.apply(action)
            after = self._show(self.folder.analysis(measurement.review), measurement)
            changes_signature = signatures(measurement.review) != signatures(before.measurement.review)
            self.exporter.after(0 if changes_signature else QUIET_S)
        if changes_signature:  # once the page shows a sign-off as given or gone, the files do too
            self.exporter.finish()
        return after

    def slide(self) -> Slide | str:
        """Return the slide, or why it cannot be shown. It may be moved or put back at any time."""
        result = self.latest().result
        identity = [result.fingerprint, result.mpp, _file_identity(result.path)]
        with self._opening:
            if self._slide[0] != identity:
                # The earlier slide closes once the last tile that is being read lets go of it.
                try:
                    self._slide = identity, open_slide_of(result)
                except (InputError, OSError) as error:
                    self._slide = identity, str(error)
            return self._slide[1]

    def crop(self, point_um: tuple[float, float]) -> bytes | None:
        if (stored := figure_crop(self.latest().result.files, point_um)) or isinstance(
            slide := self.slide(), str
        ):
            return stored
        self._store_gallery()  # the rest of a new hot spot is about to be asked for
        return figure_crop(self.latest().result.files, point_um, slide)

    def warnings(self) -> dict[str, str]:
        slide, found = self.slide(), {}
        if isinstance(slide, str):
            found["slide"] = slide
        if (row := self.folder.row) and row.outcome:
            found["analysis"] = f"This is an earlier result. The latest run failed: {row.outcome.error}"
        if self._why_unsearched:
            found["search"] = f"No mitoses can be counted in the new part of the bed. {self._why_unsearched}"
        if self.exporter.problem:
            found["exports"] = self.exporter.problem
        return found

    def _show(self, result: Result, measurement: Measured) -> Snapshot:
        self._why_unsearched = None
        if measurement.layout.unsearched_um:
            try:
                search_further(result, measurement.layout.unsearched_um)
                measurement = self._session.measurer(result).measure(measurement.review)
            except (MitostromaError, OSError) as error:
                self._why_unsearched = str(error)
        latest = self.folder.analysis() if result.kept_in else result
        before, findings = self._snapshot, measurement.findings
        cells = before.cells if before and before.measurement.findings is findings else CellLayer(findings)
        reviewed = what_stands(measurement.review, latest, latest.analysis_id)
        self._snapshot = Snapshot(result, measurement, reviewed, cells)
        return self._snapshot

    def _export(self) -> None:
        if self._session.reader is None:
            refresh(self.folder, self._session)
        self._store_gallery()

    def _store_gallery(self) -> None:
        """Keep the pixels of every decided figure, for the day when the slide has moved."""
        if not isinstance(slide := self.slide(), str):
            with self._cropping:
                figure_crops(self.latest().result.files, gallery_points_um(self.latest().measurement), slide)


def _revision(result: Result, review: Review) -> str:
    """The log only grows, so its length tells every change."""
    shown = ascii((result.analysis_id, result.mpp, result.kept_in, result.source, len(review.actions)))
    return hashlib.sha256(shown.encode()).hexdigest()[:16]


def _file_identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
