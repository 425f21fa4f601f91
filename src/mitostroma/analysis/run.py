"""What the inputs of one call share."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from mitostroma.analysis import Progress
from mitostroma.engine.workers import Workers
from mitostroma.measure.layout import Settings
from mitostroma.models.runners import LoadedModel
from mitostroma.results.identities import remembered_fingerprint, state_of
from mitostroma.results.locks import locked
from mitostroma.results.output import WORK_FOLDER
from mitostroma.results.roster import Roster, RosterRow, path_key


@dataclass(frozen=True)
class AnalysisRun:
    out: Path
    settings: Settings
    mpp: float | None
    models: list[LoadedModel]
    roster: Roster
    requests: dict[Path, list[RosterRow]]  # of the whole call, whatever the shard
    workers: Workers
    region_threads: Executor
    threads_per_input: int  # for finding the tissue; above 1 only with fewer inputs than cores
    progress: Progress
    _turns: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))

    @cached_property
    def unhashed(self) -> list[RosterRow]:
        """The analyses of earlier releases."""
        return [row for row in self.roster.rows() if row.shapes is not None and not row.pixels]

    @cached_property
    def fingerprint_at(self) -> Callable[[Path], str | None]:
        """Remembered, or each of a thousand copies of one file would look at all the others."""
        return cache(lambda path: remembered_fingerprint(self.out / WORK_FOLDER, path, state_of(path)))

    @contextmanager
    def claim(self, path: Path, fingerprint: str | None) -> Iterator[None]:
        """Keep other runs, and copies in this one, off a slide."""
        key = fingerprint or path_key(path)
        say_once = cache(lambda: self.progress.waiting(self.requests[path][0]))

        def wait() -> None:
            say_once()
            self.workers.raise_if_stopped()

        with self._turns[key], locked(self.out / WORK_FOLDER / f"{key}.lock", while_waiting=wait):
            yield
