"""Writing files so that an interruption never leaves half of one, and naming what they hold."""

import hashlib
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_PREFIX = ".partial-"
DAMAGED = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)


def digest_of(value: object, length: int = 16) -> str:
    """Name a value by its `repr`. Folders and sign-offs store these names, so the rule never changes."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:length]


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


def write_archive(path: Path, members: Mapping[str, bytes]) -> None:
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def read_archive(path: Path, names: Iterable[str] | None = None) -> dict[str, bytes]:
    """Return those of `names` that can be read, by default all. It is for what can be made again."""
    members = {}
    with suppress(*DAMAGED), zipfile.ZipFile(path) as archive:
        for name in archive.namelist() if names is None else set(names).intersection(archive.namelist()):
            members[name] = archive.read(name)
    return members


def remove_leftovers(folder: Path, *names: str) -> None:
    """Remove the halves of these files that a killed run left. Hold the lock under which they are written."""
    for name in names:
        for leftover in folder.glob(f"{PARTIAL_PREFIX}*-{name}"):
            leftover.unlink(missing_ok=True)
