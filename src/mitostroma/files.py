"""Writing files so that an interruption never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same ending, which replaces `path` once the block has succeeded."""
    scratch = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def remove_leftovers(folder: Path, *names: str) -> None:
    """Remove the halves of these files that a killed run left. Hold the lock under which they are written."""
    for name in names:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*-{name}"):
            leftover.unlink(missing_ok=True)
