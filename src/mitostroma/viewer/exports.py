"""Keeping a result's files in step with its review, without making a decision wait for them."""

import threading
from collections.abc import Callable

from mitostroma.errors import MitostromaError


class Exporter:
    """Runs `export` now or later. Later calls that follow closely on each other run it once."""

    def __init__(self, export: Callable[[], None]) -> None:
        self.problem: str | None = None  # why the latest run failed
        self._export = export
        self._running, self._planning = threading.Lock(), threading.Lock()
        self._timer: threading.Timer | None = None

    def now(self) -> None:
        with self._running:
            try:
                self._export()
                self.problem = None
            except (MitostromaError, OSError) as error:
                self.problem = (
                    f"The review is saved, but the tables and the report are not up to date: {error}. "
                    "Close any program that has them open, and reload this page."
                )

    def after(self, delay_s: float) -> None:
        with self._planning:
            if self._timer and self._timer.interval >= delay_s:  # one that is more urgent goes ahead
                self._timer.cancel()
            self._timer = threading.Timer(delay_s, self.now)
            self._timer.start()

    def finish(self) -> None:
        """Run at once what is still waiting, or has failed."""
        with self._planning:
            timer, self._timer = self._timer, None
        if timer:
            timer.cancel()
        if timer or self.problem:
            self.now()
