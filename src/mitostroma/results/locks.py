"""Keeping two runs or viewers, on any nodes, off the same files."""

import errno
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

POLL_S = 0.2
LEASE_S = 30.0
_GATE, _RUNNING = "gate.lock", ".running"
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, *, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The system frees the lock of a process that dies. Where it has no `flock`, a lease runs out instead."""
    path.parent.stat()  # or a viewer would bring back the folder of a patient who has been removed
    lock: BaseFileLock = FileLock(path, fallback_to_soft=False)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=POLL_S)
        except Timeout:
            while_waiting()
        except OSError as error:
            if error.errno not in _NO_FLOCK or isinstance(lock, SoftFileLease):
                raise
            lock = SoftFileLease(f"{path}.lease", lease_duration=LEASE_S)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def among_others(folder: Path) -> Iterator[None]:
    """Let any number of runs work at once, but none beside one that is `alone`."""
    own = folder / f"{uuid.uuid4().hex}{_RUNNING}"
    with ExitStack() as held:
        held.callback(own.unlink, missing_ok=True)
        with locked(folder / _GATE):
            held.enter_context(locked(own))
            own.touch()  # a lease lies in another file
        yield


@contextmanager
def alone(folder: Path, refusal: Exception) -> Iterator[None]:
    def refuse() -> None:
        raise refusal

    folder.mkdir(exist_ok=True)
    with locked(folder / _GATE):
        for other in folder.glob(f"*{_RUNNING}"):
            with locked(other, while_waiting=refuse), suppress(OSError):  # a killed run left it
                other.unlink()
        yield
