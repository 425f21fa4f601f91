"""Running blocks side by side."""

import os
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

import cv2

from mitostroma.engine.block import Job, run_block
from mitostroma.engine.plan import Block
from mitostroma.errors import MitostromaError
from mitostroma.results.arrays import Arrays

POLL_S = 0.1

Submit = Callable[[Job, Block], Future[Arrays]]


class Stopped(BaseException):
    """The run is ending early. Like KeyboardInterrupt, it is no input's failure."""


class Workers:
    """Where blocks run. Many slides may use it at once, each from its own thread."""

    def __init__(self, submit: Submit | None = None) -> None:
        """Without `submit`, blocks run on the calling thread."""
        self._submit = submit
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def raise_if_stopped(self) -> None:
        if self._stopping.is_set():
            raise Stopped

    def run(self, work: Mapping[Block, Job]) -> Generator[tuple[Block, Arrays], None, None]:
        """Yield the blocks in the order that they finish. Once closed, none is still reading the slide."""
        if self._submit is None:
            for block, job in work.items():
                self.raise_if_stopped()
                yield block, run_block(job, block)
            return
        pending: dict[Future[Arrays], Block] = {}
        finished: SimpleQueue[Future[Arrays]] = SimpleQueue()
        try:
            for block, job in work.items():
                future = self._submit(job, block)
                pending[future] = block
                future.add_done_callback(finished.put)
            while pending:
                self.raise_if_stopped()
                with suppress(Empty):
                    future = finished.get(timeout=POLL_S)
                    if future.cancelled():  # only Dask does that
                        raise MitostromaError(
                            "The scheduler was lost. Start it, then run the same command again."
                        )
                    yield pending.pop(future), future.result()
        finally:
            wait([future for future in pending if not future.cancel()])


def available_cores() -> int:
    """The cores that this process may use: under SLURM or taskset, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_workers(count: int) -> Iterator[Workers]:
    """Threads suffice, since ONNX Runtime, OpenCV and the decoders release the interpreter's lock."""
    cv2.setNumThreads(1)
    if count == 1:
        yield Workers()
        return
    with ThreadPoolExecutor(count, "block") as pool:
        yield Workers(lambda job, block: pool.submit(run_block, job, block))
