"""The results that the browser has open: their review, their slide, and what is worth keeping of both."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mitostroma.analysis.further import search_further
from mitostroma.errors import InputError, MitostromaError
from mitostroma.files import digest_of
from mitostroma.measure.measurer import Measured
from mitostroma.report.exports import refresh
from mitostroma.results.crops import candidate_crops, gallery_points_um
from mitostroma.results.folder import ResultFolder, open_slide_of
from mitostroma.results.result import Result
from mitostroma.results.session import ReviewSession, findings_version
from mitostroma.review.log import Action, Open, ReviewError, SignOff
from mitostroma.review.signatures import signatures
from mitostroma.slides import Slide
from mitostroma.viewer.tiles import MITOSES, CellLayer, Overlay, density_picture

_SEARCHES = ThreadPoolExecutor(1)  # one at a time, since each takes every core


@dataclass(frozen=True)
class Snapshot:
    """A result at one moment of its review."""

    revision: str
    result: Result
    measured: Measured
    cells: CellLayer  # no review changes it, so it is kept for as long as its findings are shown

    @cached_property
    def density(self) -> Overlay | None:
        mitoses = self.measured.mitoses
        return density_picture(mitoses.points_um[mitoses.counted], self.measured.bed.labels, MITOSES)


class OpenResult:
    def __init__(self, folder: ResultFolder, reader: str | None) -> None:
        self.folder = folder
        self.export_problem: str | None = None
        self._session = ReviewSession(folder, reader)
        self._reviewing, self._opening, self._cropping = threading.RLock(), threading.Lock(), threading.Lock()
        self._snapshot: Snapshot | None = None
        self._searches: dict[object, Future[None]] = {}
        self._slide: tuple[object, Slide | str] = None, ""

    def snapshot(self) -> Snapshot:
        """Return what is on disk now, which another viewer or a new analysis may have changed."""
        with self._reviewing:
            result, review = self._session.on_disk()
            steps = len(review.actions)  # the log only grows, so its length tells every change
            revision = digest_of((findings_version(result), result.mpp, result.kept_in, result.source, steps))
            if not (before := self._snapshot) or before.revision != revision:
                measured = self._session.measurer(result).measure(review)
                is_same = before and before.measured.findings is measured.findings
                cells = before.cells if before and is_same else CellLayer(measured.findings)
                self._snapshot = before = Snapshot(revision, result, measured, cells)
            return before

    def latest(self) -> Snapshot:
        """Return the snapshot that was last shown. Tiles use it, so that they never wait for a decision."""
        return self._snapshot or self.snapshot()

    def apply(self, action: Action, *, seen_revision: str | None, seen_mpp: float) -> Snapshot:
        """An action that is sent again, since its answer was lost, is answered and not taken twice."""
        with self._reviewing:
            before = self.snapshot()
            is_repeat = any(step.id == action.id for step in before.measured.review.actions)
            if is_repeat or (isinstance(action, Open) and not before.result.kept_in):
                return before
            if seen_mpp != before.result.mpp:  # the page's µm would point at other pixels
                raise ReviewError("The slide has just been analyzed again at another scale. Repeat that.")
            if isinstance(action, SignOff) and seen_revision != before.revision:
                raise ReviewError(
                    "The result has just changed in another tab, or by a new analysis or search. "
                    "Check it, and sign again."
                )
            review = self._session.apply(action).review
        if signatures(review) != signatures(before.measured.review):
            self.export()  # once the page shows a sign-off as given or gone, the files do too
        return self.snapshot()

    def reopen(self) -> None:
        """Try again what has failed."""
        with self._reviewing:
            self._searches = {wanted: run for wanted, run in self._searches.items() if not run.done()}
        self.export()

    def export(self) -> str | None:
        """Bring the files in line with the sign-offs, and return why that has failed."""
        try:
            if self._session.reader is None:
                refresh(self.folder, self._session)
            self.export_problem = None
        except (MitostromaError, OSError) as error:
            self.export_problem = why_outdated(error)
        return self.export_problem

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
        """Each picture that is shown is kept, for the day when the slide has moved."""
        shown, wanted_um = self.latest(), np.array([point_um])
        (stored,) = candidate_crops(shown.result.files, wanted_um)
        if stored or isinstance(slide := self.slide(), str):
            return stored
        with self._cropping:  # the rest of a new hot spot is about to be asked for
            wanted_um = np.vstack([wanted_um, gallery_points_um(shown.measured)])
            return candidate_crops(shown.result.files, wanted_um, slide)[0]

    def warnings(self, shown: Snapshot) -> dict[str, str]:
        slide, found = self.slide(), {}
        if isinstance(slide, str):
            found["slide"] = slide
        if (row := self.folder.row) and row.outcome:
            found["analysis"] = f"This is an earlier result. The latest run failed: {row.outcome.error}"
        if search := self.search(shown):
            if search.done() and (error := search.exception()):
                found["search"] = f"No count: the new part of the bed cannot be searched. {error}"
            else:
                found["searching"] = "Searching for mitoses in the new part of the bed. All steps are saved."
        if self.export_problem:
            found["exports"] = self.export_problem
        return found

    def search(self, shown: Snapshot) -> Future[None] | None:
        """Run the detector where it has not been. No answer waits: what it stores changes the revision."""
        if not (unsearched_um := shown.measured.layout.unsearched_um):
            return None
        wanted = unsearched_um, findings_version(shown.result), _file_identity(shown.result.path)
        with self._reviewing:
            if wanted not in self._searches:
                self._searches[wanted] = _SEARCHES.submit(search_further, shown.result, unsearched_um)
            return self._searches[wanted]


def why_outdated(error: Exception) -> str:
    return (
        f"The review is saved, but the tables and the report are not up to date: {error}. "
        "Close any program that has them open, and reload this page."
    )


def _file_identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
