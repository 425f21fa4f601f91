"""Keeping two runs or viewers, on any nodes, off the same files."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

POLL_S = 0.2
LEASE_S = 30.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, *, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The system frees the lock of a process that dies. Where it has no `flock`, a lease runs out instead."""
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
