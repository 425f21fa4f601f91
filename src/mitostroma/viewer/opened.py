"""The results that the browser has open: their review, their slide, and what is worth keeping of both."""

import hashlib
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from starlette.exceptions import HTTPException

from mitostroma.errors import InputError, MitostromaError
from mitostroma.measurement import Findings, Measurement
from mitostroma.report import refresh
from mitostroma.review import Action, Cancel, Review, ReviewError, SignOff, signatures
from mitostroma.slides import Slide
from mitostroma.store import Result, ResultFolder, ReviewSession
from mitostroma.store.crops import figure_crop, figure_crops, gallery_points_um
from mitostroma.store.folder import FAILURE, RESULT, REVIEW, open_slide_of
from mitostroma.store.output import FOLDER_NAME
from mitostroma.viewer.density import density_picture
from mitostroma.viewer.exports import Exporter
from mitostroma.viewer.tiles import Picture

MAX_OPEN = 4
QUIET_S = 2.0  # an export that changes no signed figure waits for a pause in the review


@dataclass(frozen=True)
class Snapshot:
    """A result at one moment of its review."""

    result: Result
    findings: Findings
    measurement: Measurement

    @cached_property
    def revision(self) -> str:
        return _revision(self.result, self.measurement.review)

    @cached_property
    def density(self) -> Picture | None:
        return density_picture(self.measurement)


class OpenResult:
    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder
        self.exporter = Exporter(self._export)
        self._session = ReviewSession(folder)
        self._reviewing, self._opening, self._cropping = threading.RLock(), threading.Lock(), threading.Lock()
        self._snapshot: Snapshot | None = None
        self._slide: tuple[object, Slide | str] = None, ""

    def snapshot(self) -> Snapshot:
        """Return what is on disk now, which another viewer or a new analysis may have changed."""
        with self._reviewing:
            result, review = self._session.on_disk()
            if not self._snapshot or self._snapshot.revision != _revision(result, review):
                measurer = self._session.measurer(result)
                self._snapshot = Snapshot(result, measurer.findings, measurer.measure(review))
            return self._snapshot

    def latest(self) -> Snapshot:
        """Return the snapshot that was last shown. Tiles use it, so that they never wait for a decision."""
        return self._snapshot or self.snapshot()

    def apply(self, action: Action, *, seen_revision: str | None, seen_mpp: float) -> Snapshot:
        with self._reviewing:
            before = self.snapshot()
            if seen_mpp != before.result.mpp:  # the page's µm would point at other pixels
                raise ReviewError("The slide has just been analyzed again at another scale. Repeat that.")
            if isinstance(action, SignOff) and seen_revision != before.revision:
                raise ReviewError(
                    "The result has just changed in another tab or by a new analysis. "
                    "Check it, and sign again."
                )
            after = self._changed(before, self._session.apply(action))
        return self._exported_if_signed(before, after)

    def undo(self, step: Cancel) -> Snapshot:
        with self._reviewing:
            before = self.snapshot()
            after = self._changed(before, self._session.apply(step))
        return self._exported_if_signed(before, after)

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
        if (self.folder.path / FAILURE).is_file():
            found["analysis"] = (
                f"This is an earlier result. The latest run failed: {self.folder.result().error}"
            )
        if self.exporter.problem:
            found["exports"] = self.exporter.problem
        return found

    def _changed(self, before: Snapshot, measurement: Measurement) -> Snapshot:
        self._snapshot = Snapshot(self._session.on_disk()[0], measurement.findings, measurement)
        is_urgent = signatures(measurement.review) != signatures(before.measurement.review)
        self.exporter.after(0 if is_urgent else QUIET_S)
        return self._snapshot

    def _exported_if_signed(self, before: Snapshot, after: Snapshot) -> Snapshot:
        """Once the page shows a sign-off as given or withdrawn, the files do too."""
        if before.measurement.review.all_of(SignOff) != after.measurement.review.all_of(SignOff):
            self.exporter.finish()
        return after

    def _export(self) -> None:
        refresh(self.folder, self._session)
        self._store_gallery()

    def _store_gallery(self) -> None:
        """Keep the pixels of every decided figure, for the day when the slide has moved."""
        if not isinstance(slide := self.slide(), str):
            with self._cropping:
                figure_crops(self.latest().result.files, gallery_points_um(self.latest().measurement), slide)


class Library:
    """The output folder. A name from a request only ever leads to a result in it."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self._open: dict[str, OpenResult] = {}  # the most recently used last
        self._turn = threading.Lock()

    def folder(self, name: str) -> ResultFolder:
        path = self.out / name
        with suppress(OSError):  # such as a name that is too long
            if FOLDER_NAME.fullmatch(name) and path.parent == self.out and (path / RESULT).is_file():
                return ResultFolder(path)
        raise HTTPException(404, "There is no such result. It may have been removed, or be in analysis.")

    def open(self, name: str) -> OpenResult:
        folder = self.folder(name)
        with self._turn:
            opened = self._open.pop(name) if name in self._open else OpenResult(folder)
            self._open[name] = opened
            if len(self._open) > MAX_OPEN:
                del self._open[next(iter(self._open))]
            return opened

    def catch_up(self) -> None:
        """Write the exports that a killed viewer still owed."""
        for path in sorted(self.out.iterdir()):
            # The result's own page says what is wrong.
            with suppress(HTTPException, MitostromaError, OSError):
                if (folder := self.folder(path.name)).holds(REVIEW):
                    refresh(folder)

    def finish(self) -> str | None:
        """Write every export that is still owed, and return why one could not be."""
        with self._turn:
            exporters = [opened.exporter for opened in self._open.values()]
        for exporter in exporters:
            exporter.finish()
        return next((exporter.problem for exporter in exporters if exporter.problem), None)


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
