"""Gathering the inputs of one run from files, folders and lists, which have a row per slide and region."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mitostroma.errors import InputError, UsageError, checked_path
from mitostroma.inputs.annotations.matching import match_by_name
from mitostroma.inputs.annotations.reading import ANNOTATION_SUFFIXES
from mitostroma.inputs.entries import Input, Skipped, absolute
from mitostroma.inputs.tables import TABLE_SUFFIXES, Spellings, TableRow, read_table
from mitostroma.results.folder import FINDINGS, LABELS, RESULT
from mitostroma.results.output import is_output_folder
from mitostroma.results.roster import FOLDER_NAME
from mitostroma.slides import is_slide_file, slide_files, slide_of_folder, slides_in_folder

SKIPPED_SHOWN = 10
MAX_LIST_ROWS = 100_000
OPTIONAL_COLUMNS = ("mpp", "roi", "case", "specimen", "exclude", "tma_map")
# What a column of yes and no holds for the rows to keep. Spreadsheets translate their FALSE.
NOT_EXCLUDED = {"no", "n", "none", "0", "0.0", "0,0", "f", "false", "falsch", "faux", "falso", "onwaar"}
# Folders that this program has written hold images too: label maps, crops, learning curves.
OUR_FOLDERS = ({RESULT, LABELS}, {FINDINGS}, {".mitostroma-import.json"})
SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def collect_inputs(
    sources: Iterable[str | os.PathLike[str]],
    *,
    out: Path | None = None,
    roi: str | os.PathLike[str] | None = None,
    tma_map: str | os.PathLike[str] | None = None,
) -> tuple[list[Input], list[Skipped]]:
    """Return each slide and region once, in the order given, and all that was passed over.

    An input that is missing or whose row is wrong carries its `error`, so that it fails alone. A list that
    cannot be read at all raises, before any work is done.
    """
    paths = [checked_path(source) for source in sources]
    entries = [entry for path in paths for entry in _expand(path, out)]
    skipped = [entry for entry in entries if isinstance(entry, Skipped)]
    inputs = _without_repeats([entry for entry in entries if isinstance(entry, Input)], skipped)
    if not inputs:
        raise UsageError(
            f"No slides or images were found in {', '.join(map(str, paths)) or 'an empty list of inputs'}."
            + "".join(f"\nSkipped {entry}" for entry in skipped[:SKIPPED_SHOWN])
            + (f"\n… and {len(skipped) - SKIPPED_SHOWN} more." if len(skipped) > SKIPPED_SHOWN else "")
        )
    if roi is not None:
        inputs = _without_repeats(_with_regions(inputs, absolute(Path(roi))), skipped)
    if tma_map is not None:
        inputs = _with_map(inputs, absolute(Path(tma_map)))
    used = {file for entry in inputs for file in (entry.roi, entry.tma_map)}
    return inputs, [entry for entry in skipped if entry.path not in used]


def _expand(source: Path, out: Path | None) -> Iterator[Input | Skipped]:
    path = absolute(source)
    suffix = path.suffix.lower()
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        yield from _scan_folder(path, out=out)
    elif suffix in TABLE_SUFFIXES:
        yield from _read_list(path, out=out)
    elif not os.path.exists(path):  # noqa: PTH110
        yield Input(path, error=f"{source}: no such file or folder. Check the path.")
    elif suffix in ANNOTATION_SUFFIXES:  # as from `slides/*`
        yield Skipped(path, "annotations, not a slide; regions are given with --roi")
    else:
        yield Input(path)


def _scan_folder(folder: Path, *, out: Path | None) -> Iterator[Input | Skipped]:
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


def _read_list(path: Path, *, out: Path | None) -> Iterator[Input | Skipped]:
    rows = read_table(path, required=("image",), optional=OPTIONAL_COLUMNS, max_rows=MAX_LIST_ROWS)
    if not rows:
        raise InputError(f"{path}: the list has a header but no rows. Add a row per image.")
    cases, specimens = Spellings(), Spellings()
    for row in rows:
        entry = _input(row, cases, specimens)
        if entry.error or not os.path.isdir(entry.path):  # noqa: PTH112 (an overlong name)
            yield entry
            continue
        found, entry = list(_scan_folder(entry.path, out=out)), replace(entry, found_in=entry.path)
        slides = [each for each in found if isinstance(each, Input)]
        yield from (each for each in found if isinstance(each, Skipped))
        if entry.exclude:
            yield from (replace(entry, path=slide.path) for slide in slides or [entry])
        elif not slides or ((entry.roi or entry.tma_map) and len(slides) > 1):
            cause = f"the folder '{row.cells['image']}' holds {len(slides)} slides."
            yield replace(entry, error=str(row.error(f"{cause} Name one slide in the row.")))
        else:
            yield from (replace(entry, path=slide.path, error=slide.error) for slide in slides)


def _input(row: TableRow, cases: Spellings, specimens: Spellings) -> Input:
    """A row that cannot be used keeps what it can, so that its failure is filed under its case."""
    unchecked = replace(row, fault=None)
    image, roi, tma_map = map(unchecked.path, ("image", "roi", "tma_map"))
    entry = Input(
        path=absolute(image or row.table.with_name(f"{row.table.name} line {row.line}")),
        roi=absolute(roi) if roi else None,
        case=None if tma_map else cases.first(row.cells["case"]) or None,  # an array's own id is no patient's
        specimen=specimens.first(row.cells["specimen"]) or None,
        extra=row.extra,
        tma_map=absolute(tma_map) if tma_map else None,
        listed_in=(row.table,),
    )
    try:
        if (reason := row.text("exclude")) and reason.casefold() not in NOT_EXCLUDED:
            return replace(entry, exclude=reason)
        if row.existing_path("image") is None:
            raise row.error("the row names no image. Fill in its image, or delete the row.")
        row.existing_path("roi")
        row.existing_path("tma_map")
        mpp = row.number("mpp") or None  # 0 means missing
        if mpp is not None and mpp < 0:
            raise row.error(f"mpp is {mpp:g}. Give µm/px, such as 0.25, or leave it empty.")
    except InputError as error:
        return replace(entry, error=str(error))
    return replace(entry, mpp=mpp)


def _without_repeats(inputs: list[Input], skipped: list[Skipped]) -> list[Input]:
    """One slide and region has one result, so entries that share it must agree or fail."""
    kept: dict[tuple[str, Path | None], Input] = {}
    slide_of: dict[str, str] = {}  # a DICOM slide may be named by any of its files
    for entry in inputs:
        file = os.path.realpath(entry.path)
        if file not in slide_of:
            slide_of[file] = file
            with suppress(OSError):  # opening it will fail too, with a message
                parts = [] if entry.error else slide_files(entry.path)
                slide_of |= dict.fromkeys(map(os.path.realpath, parts), file)
        key = slide_of[file], entry.roi
        if (earlier := kept.setdefault(key, entry)) is entry:
            continue
        if _says_nothing(earlier):  # a list's row says more than a folder's file
            kept[key] = replace(entry, path=earlier.path)
        elif not _says_nothing(entry) and (conflict := _conflict(earlier, entry)):
            kept[key] = replace(earlier, error=conflict, exclude=None)
        kept[key] = replace(kept[key], listed_in=tuple(dict.fromkeys(earlier.listed_in + entry.listed_in)))
        reason = f"the same slide and region as {earlier.path.name}, analyzed once"
        skipped.append(Skipped(entry.path, reason))
    return list(kept.values())


def _says_nothing(entry: Input) -> bool:
    return entry == Input(entry.path, roi=entry.roi, listed_in=entry.listed_in)


def _conflict(first: Input, second: Input) -> str | None:
    if error := first.error or second.error:
        return error
    is_excluded = first.exclude or second.exclude
    compared = ("case", "specimen") if is_excluded else ("mpp", "case", "specimen", "tma_map")
    columns = [name for name in compared if getattr(first, name) != getattr(second, name)]
    if bool(first.exclude) != bool(second.exclude):
        columns.append("exclude")
    if differing := " and ".join(columns):
        return f"{first.path}: listed twice for one region with a different {differing}. Keep one row."
    return None


def _with_regions(inputs: list[Input], roi: Path) -> list[Input]:
    """A list's own roi comes first."""
    if roi.is_file():
        if len({entry.path for entry in inputs if not entry.exclude}) > 1:
            raise UsageError(
                f"--roi {roi.name} is one file, but there are {len(inputs)} inputs. Give a folder of files "
                "named like the slides, or a list with a roi column."
            )
        return [entry if entry.roi or entry.exclude else replace(entry, roi=roi) for entry in inputs]
    if not roi.is_dir():
        raise UsageError(f"--roi {roi}: no such file or folder. Check the path.")
    files = (file for file in sorted(roi.rglob("*")) if file.suffix.lower() in ANNOTATION_SUFFIXES)
    matches = match_by_name((entry.path for entry in inputs), files)

    def with_region(entry: Input) -> Input:
        match = matches.get(entry.path) or InputError(
            f"{entry.path}: no region file of its name in {roi}. "
            f"Add {entry.path.stem}.geojson or .xml there, or analyze it without --roi."
        )
        if isinstance(match, Path):
            return replace(entry, roi=match)
        return entry if entry.exclude else replace(entry, error=entry.error or str(match))

    return [entry if entry.roi else with_region(entry) for entry in inputs]


def _with_map(inputs: list[Input], tma_map: Path) -> list[Input]:
    """A list's own map comes first. Arrays of one design fit each other's maps, so none is shared unasked."""
    if not os.path.isfile(tma_map):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise UsageError(f"--tma-map {tma_map}: no such file. Give the map of one slide.")
    unmapped = {entry.path for entry in inputs if not (entry.tma_map or entry.exclude)}
    if len(unmapped) > 1:
        raise UsageError(
            f"--tma-map {tma_map.name} is the map of one slide, but there are {len(unmapped)}. Give a list "
            "with a tma_map column; sections of one block may name the same map there."
        )
    return [
        entry if entry.tma_map or entry.exclude else replace(entry, tma_map=tma_map, case=None)
        for entry in inputs
    ]
