"""Reviewing one result. Each action is saved before it is answered, on top of whatever is on disk."""

import threading
from collections.abc import Callable

from mitostroma.results import signatures
from mitostroma.results.findings import Findings
from mitostroma.results.folder import REVIEW, ResultFolder
from mitostroma.results.measurement import Measurement, Measurer
from mitostroma.results.result import Result
from mitostroma.results.review import Action, Decide, Pin, Review, ReviewError, SignOff


class ReviewSession:
    """Safe to share between threads, and beside other sessions and a new analysis of the same folder."""

    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder
        self._loading = threading.Lock()
        self._loaded: tuple[Result, Measurer] | None = None

    @property
    def result(self) -> Result:
        """The automatic result."""
        return self.analysis()[0]

    @property
    def findings(self) -> Findings:
        return self.analysis()[1].findings

    def analysis(self) -> tuple[Result, Measurer]:
        """Return the automatic result that is on disk now, with the measurer of its findings."""
        with self._loading:
            result = self.folder.automatic_result()
            if self._loaded is None or self._loaded[0] != result:
                self._loaded = result, Measurer(self.folder.findings(result), result.run.settings)
            return self._loaded

    def current(self) -> Measurement:
        result, measurer = self.analysis()
        return measurer.measure(self.folder.review(result))

    def apply(self, action: Action) -> Measurement:
        return self._change(lambda review, measurer: take_action(measurer, review, action))

    def undo(self, action_id: str | None = None) -> Measurement:
        """Take back one action, by default the last."""
        return self._change(lambda review, measurer: measurer.measure(review.without(action_id)))

    def _change(self, change: Callable[[Review, Measurer], Measurement]) -> Measurement:
        try:
            with self.folder.review_lock():
                result, measurer = self.analysis()
                measurement = change(self.folder.review(result), measurer)
                self.folder.save_review(measurement.review)
        except OSError as error:
            raise ReviewError(
                f"{self.folder.path / REVIEW} cannot be saved ({error.strerror}). "
                "Make room or allow writing there, and repeat the action."
            ) from error
        return measurement


def take_action(measurer: Measurer, review: Review, action: Action) -> Measurement:
    """Measure `review` with one more action, or refuse the action."""
    if isinstance(action, Decide | Pin) and measurer.findings.candidates is None:
        raise ReviewError("Mitoses were not searched for on this slide. Analyze it again with them.")
    if isinstance(action, SignOff):
        before = measurer.measure(review)
        action = signatures.complete(action, before.bed, before.spots)
    after = measurer.measure(review.with_action(action))
    if isinstance(action, Pin) and action.point_um and not any(spot.is_pinned for spot in after.spots):
        area_mm2 = measurer.settings.hotspot_area_mm2
        raise ReviewError(
            f"There are not {area_mm2:g} mm² of bed within 2.5 mm of that point. Pin it elsewhere."
        )
    return after
