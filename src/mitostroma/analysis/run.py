"""What the inputs of one call share."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from mitostroma.analysis.progress import Progress
from mitostroma.engine import Checkpoints, LoadedModel, Workers
from mitostroma.results import Provenance, ResultFolder, Settings, Source

WORK_FOLDER = ".work"  # in OUT: locks, and the blocks of unfinished slides


@dataclass(frozen=True)
class Run:
    out: Path
    settings: Settings
    mpp: float | None
    roi_classes: tuple[str, ...]
    exclude_classes: tuple[str, ...]
    per_region: bool
    tissue: LoadedModel
    mitosis: LoadedModel | None
    workers: Workers
    region_threads: Executor
    threads_per_input: int  # for finding the tissue; above 1 only with fewer inputs than cores
    progress: Progress

    @contextmanager
    def claim(self, source: Source) -> Iterator[None]:
        """Keep other runs off an input. The system frees the lock if this process dies."""
        lock = FileLock(f"{self._work_path(source)}.lock")
        with suppress(Timeout):
            lock.acquire(blocking=False)
        if not lock.is_locked:
            self.progress.waiting(source)
        while not lock.is_locked:
            self.workers.raise_if_stopped()
            with suppress(Timeout):
                lock.acquire(timeout=0.2)
        try:
            yield
        finally:
            lock.release()

    def checkpoints(self, source: Source, provenance: Provenance) -> Checkpoints:
        key = hashlib.sha256(provenance.model_dump_json(exclude={"settings"}).encode()).hexdigest()
        return Checkpoints(self._work_path(source), key)

    def _work_path(self, source: Source) -> Path:
        return self.out / WORK_FOLDER / ResultFolder.of(self.out, source).path.name
