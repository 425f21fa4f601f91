"""What the inputs of one call share."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from mitostroma.analysis.progress import Progress
from mitostroma.engine import LoadedModel, Workers
from mitostroma.measure.layout import Settings
from mitostroma.results.identities import Identities, state_of
from mitostroma.results.locks import locked
from mitostroma.results.output import WORK_FOLDER
from mitostroma.results.result import Source
from mitostroma.results.roster import Roster, Row


@dataclass(frozen=True)
class Run:
    out: Path
    settings: Settings
    mpp: float | None
    models: list[LoadedModel]
    identities: Identities
    roster: Roster
    requests: dict[Path, list[Row]]  # of the whole call, whatever the shard
    unhashed: list[Row]  # the analyses of earlier releases
    workers: Workers
    region_threads: Executor
    threads_per_input: int  # for finding the tissue; above 1 only with fewer inputs than cores
    progress: Progress
    _turns: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))

    @cached_property
    def fingerprint_at(self) -> Callable[[Path], str | None]:
        """Remembered, or each of a thousand copies of one file would look at all the others."""
        return cache(lambda path: self.identities.fingerprint(path, state_of(path)))

    @contextmanager
    def claim(self, source: Source, fingerprint: str | None) -> Iterator[None]:
        """Keep other runs, and copies in this one, off a slide."""
        key = fingerprint or hashlib.sha256(ascii(source.path).encode()).hexdigest()[:32]
        say_once = cache(lambda: self.progress.waiting(source))

        def wait() -> None:
            say_once()
            self.workers.raise_if_stopped()

        with self._turns[key], locked(self.out / WORK_FOLDER / f"{key}.lock", while_waiting=wait):
            yield
