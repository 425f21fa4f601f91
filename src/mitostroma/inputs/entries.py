"""What is to be analyzed, and what was passed over."""

import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Input:
    path: Path  # absolute
    mpp: float | None = None  # a list's, which overrides the file's
    roi: Path | None = None
    case: str | None = None
    specimen: str | None = None
    extra: dict[str, str] = field(default_factory=dict, hash=False)  # a list's other columns
    error: str | None = None  # why this input fails before it is opened
    tma_map: Path | None = None  # whose each core of a microarray is
    exclude: str | None = None  # why it is counted but not analyzed; then it has no error and need not exist
    listed_in: tuple[Path, ...] = ()  # the lists that named it
    found_in: Path | None = field(default=None, compare=False)  # the folder that a list's row named


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def absolute(path: Path) -> Path:
    """Resolve the folders but not the file, since a link's name is the one that the user knows."""
    folder, name = (path, "") if path.name in ("", "..") else (path.parent, path.name)
    return Path(os.path.realpath(folder), name)  # unlike Path.resolve, it does not raise on a loop of links
