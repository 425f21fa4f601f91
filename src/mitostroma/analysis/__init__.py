"""The whole job: `batch` takes the call and runs the inputs, and `slide` takes one from file to report."""

import logging

from mitostroma.inputs.entries import Input, Skipped
from mitostroma.results.result import InputPart, Result

log = logging.getLogger("mitostroma")


class Progress:
    """Override any method to follow a run. They are called from several threads; by default they log."""

    def planned(self, inputs: list[Input], skipped: list[Skipped]) -> None:
        for entry in skipped:
            self.notice(f"Skipped {entry}")

    def running_on(self, device: str, warning: str | None) -> None:
        """`warning` says why a GPU that is there cannot be used."""
        if warning:
            self.notice(warning)

    def notice(self, message: str) -> None:
        """Whatever the user should read, such as a change of a case. The other methods report through it."""
        log.warning("%s", message)

    def waiting(self, source: InputPart) -> None:
        self.notice(f"Waiting for another run, which is analyzing {source.slide}")

    def searched(self, source: InputPart, done: int, total: int) -> None:
        """The models have seen `done` of `total` pixels. The first call counts those of an earlier run."""

    def finished(self, result: Result, *, is_reused: bool) -> None:
        if result.error:
            self.notice(f"Failed{f' [{result.region}]' if result.region else ''}: {result.error}")

    def input_finished(self, entry: Input) -> None:
        """All results of one input are there: one, or one for each region or core."""
