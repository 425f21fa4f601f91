"""File names as people type them into a table, often on another operating system."""

import os
import unicodedata
from functools import lru_cache
from pathlib import Path, PureWindowsPath


def name_key(name: str) -> str:
    """Return what is the same for names that differ only in letter case, or in no way that one can see."""
    return unicodedata.normalize("NFKC", name).casefold()


class Spellings(dict[str, str]):
    """Gives each name as it was first spelled, so that P1 and p1 are one case."""

    def first(self, name: str) -> str:
        return self.setdefault(name_key(name), name)


def is_foreign_path(typed: str) -> bool:
    """Tell whether this starts with a drive or a share, on a system that has none."""
    return os.name != "nt" and bool(PureWindowsPath(typed).drive) and not typed.startswith("/")


def resolve_typed_path(typed: str, folder: Path) -> Path:
    """Return the file that `typed` means, seen from `folder`. It need not exist."""
    if os.path.lexists(literal := folder / typed):
        return literal
    # Windows' "Copy as path" adds the quotes.
    wanted = folder / os.path.expanduser(typed.strip('"').replace("\\", "/"))  # noqa: PTH111 (never raises)
    found = Path()
    for part in wanted.parts:
        found = _child(found, part)
    return found


def _child(folder: Path, name: str) -> Path:
    """Match the name in another letter case, but only where that leaves no doubt."""
    if os.path.lexists(folder / name):
        return folder / name
    try:
        matches = _listing(folder, folder.stat().st_mtime_ns).get(name_key(name), [])
    except OSError:
        matches = []
    return folder / (matches[0] if len(matches) == 1 else name)


@lru_cache(maxsize=32)  # or each of a table's rows would list the folder again
def _listing(folder: Path, _modified_ns: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for child in folder.iterdir():
        names.setdefault(name_key(child.name), []).append(child.name)
    return names
