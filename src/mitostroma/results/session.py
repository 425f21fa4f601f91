"""Reviewing one result. Each action is saved before it is answered, on top of whatever is on disk."""

import threading

from mitostroma.measure.measurer import Measured, Measurer
from mitostroma.results.folder import ResultFolder, further_path, load_findings
from mitostroma.results.identities import state_of
from mitostroma.results.result import Result
from mitostroma.review.acting import take_action
from mitostroma.review.log import Action, Review, ReviewError


def findings_version(result: Result) -> tuple[str, str | None]:
    """Changes with a new analysis, and when the detector has searched more of the slide."""
    return result.analysis_id, state_of(further_path(result))


class ReviewSession:
    """Safe to share between threads, and beside other sessions and a new analysis of the same folder."""

    def __init__(self, folder: ResultFolder, reader: str | None = None) -> None:
        self.folder, self.reader = folder, reader
        self._loading = threading.Lock()
        self._loaded: tuple[object, Measurer] | None = None

    def on_disk(self, review: Review | None = None) -> tuple[Result, Review]:
        """Return the analysis that the reader is shown, and her review (stored or given) at its scale."""
        review = review or self.folder.review(self.reader)
        result = self.folder.analysis(review)
        return result, review.at_scale(result.run.mpp)

    def measurer(self, result: Result) -> Measurer:
        with self._loading:
            key = findings_version(result)
            if self._loaded is None or self._loaded[0] != key:
                self._loaded = key, Measurer(load_findings(result), result.run.settings)
            return self._loaded[1]

    def current(self) -> Measured:
        result, review = self.on_disk()
        return self.measurer(result).measure(review)

    def apply(self, action: Action) -> Measured:
        try:
            with self.folder.review_lock():
                result, review = self.on_disk()
                after = take_action(self.measurer(result), review, action, result.analysis_id)
                if after.review is not review:
                    self.folder.save_review(after.review)
        except OSError as error:
            raise ReviewError(
                f"The review in {self.folder.path} cannot be saved ({error.strerror}). "
                "Make room or allow writing there."
            ) from error
        now, review = self.on_disk(after.review)  # opening or withdrawing leads to another analysis
        return after if now.analysis_id == result.analysis_id else self.measurer(now).measure(review)
