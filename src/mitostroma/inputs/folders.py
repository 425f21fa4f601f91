"""The slides in a folder and its subfolders."""

import os
from collections.abc import Iterator
from pathlib import Path

from mitostroma.inputs.entries import Input, Skipped
from mitostroma.results.folder import FINDINGS, LABELS, RESULT
from mitostroma.results.output import is_output_folder
from mitostroma.results.roster import FOLDER_NAME
from mitostroma.slides import is_slide_file, slide_of_folder, slides_in_folder

# Folders that this program has written hold images too: label maps, crops, learning curves.
OUR_FOLDERS = ({RESULT, LABELS}, {FINDINGS}, {".mitostroma-import.json"})
SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def scan_folder(folder: Path, *, out: Path | None) -> Iterator[Input | Skipped]:
    """Account for every entry: it is a slide, a part of one, or skipped for a reason."""
    if slide := slide_of_folder(folder):
        yield Input(slide)
        return
    visited: set[Path] = set()
    parts: set[Path] = set()  # the files of the slides found so far, and their folders
    waiting = [folder]
    while waiting:
        current = waiting.pop()
        try:
            entries = sorted(current.iterdir())
            if reason := _why_not_scanned(current, entries, visited, out, is_named=current == folder):
                yield Skipped(current, reason)
                continue
            visited.add(current.resolve())
            slides = slides_in_folder(current)
        except OSError as error:
            cause = f"cannot be read ({error.strerror}). Check its permissions."
            yield Input(current, error=f"{current}: {cause}")
            continue
        for slide, files in slides.items():
            parts.update(files, *(file.parents for file in files))
            yield Skipped(slide, "a hidden file") if slide.name.startswith(".") else Input(slide)
        subfolders = []
        for entry in (entry for entry in entries if entry not in parts):
            if os.path.isdir(entry):  # noqa: PTH112 (Path.is_dir raises without permission)
                subfolders.append(entry)
            elif entry.is_symlink() and is_slide_file(entry):
                yield Input(entry, error=f"{entry}: a link to a file that is gone. Restore it or the link.")
            else:
                yield Skipped(entry, "not a slide or an image")
        waiting += reversed(subfolders)


def _why_not_scanned(
    folder: Path, entries: list[Path], visited: set[Path], out: Path | None, *, is_named: bool
) -> str | None:
    """A folder that the user names is scanned even if results were written into it, but not those results."""
    names = {entry.name for entry in entries}
    is_model = "card.json" in names and any(name.endswith(".onnx") for name in names)
    is_result = FOLDER_NAME.fullmatch(folder.name) and is_output_folder(folder.parent)  # finished or not
    if is_model or is_result or any(marks <= names for marks in OUR_FOLDERS):
        return "written by mitostroma"
    if is_named:
        return None
    if folder.resolve() in visited:
        return "a folder that was already scanned under another name"
    if folder.name.startswith(".") or folder.name in SYSTEM_FOLDERS:
        return "a hidden folder"
    if out is not None and folder.resolve() == out.resolve():
        return "the output folder"
    return "an output folder of mitostroma" if is_output_folder(folder) else None
