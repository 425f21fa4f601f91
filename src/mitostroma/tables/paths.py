"""File names as people type them into a table, often on another operating system."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath


def name_key(name: str) -> str:
    """Return what is the same for names that Windows or macOS take to be the same."""
    return unicodedata.normalize("NFC", name).casefold()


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
        matches = [child for child in folder.iterdir() if name_key(child.name) == name_key(name)]
    except OSError:
        matches = []
    return matches[0] if len(matches) == 1 else folder / name
