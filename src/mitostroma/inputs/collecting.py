"""Gathering the inputs of one run."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mitostroma.errors import InputError, UsageError, checked_path
from mitostroma.inputs.annotations.matching import match_by_name
from mitostroma.inputs.annotations.reading import ANNOTATION_SUFFIXES
from mitostroma.inputs.entries import Input, Skipped, absolute
from mitostroma.inputs.folders import scan_folder
from mitostroma.inputs.lists import read_list
from mitostroma.inputs.tables import TABLE_SUFFIXES
from mitostroma.slides import slide_files

SKIPPED_SHOWN = 10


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
        yield from scan_folder(path, out=out)
    elif suffix in TABLE_SUFFIXES:
        yield from read_list(path, out=out)
    elif not os.path.exists(path):  # noqa: PTH110
        yield Input(path, error=f"{source}: no such file or folder. Check the path.")
    elif suffix in ANNOTATION_SUFFIXES:  # as from `slides/*`
        yield Skipped(path, "annotations, not a slide; regions are given with --roi")
    else:
        yield Input(path)


def _without_repeats(inputs: list[Input], skipped: list[Skipped]) -> list[Input]:
    """One slide and region has one result, so entries that share it must agree or fail."""
    kept: dict[tuple[str, Path | None], Input] = {}
    slide_of: dict[str, str] = {}  # a DICOM slide may be named by any of its files
    for entry in inputs:
        file = os.path.realpath(entry.path)
        if file not in slide_of:
            slide_of |= dict.fromkeys((file, *map(os.path.realpath, _files_of(entry))), file)
        key = slide_of[file], entry.roi
        if (earlier := kept.get(key)) is None:
            kept[key] = entry
            continue
        if _says_nothing(earlier):  # a list's row says more than a folder's file
            kept[key] = replace(entry, path=earlier.path)
        elif not _says_nothing(entry) and (conflict := _conflict(earlier, entry)):
            kept[key] = replace(earlier, error=conflict, exclude=None)
        kept[key] = replace(kept[key], listed_in=tuple(dict.fromkeys(earlier.listed_in + entry.listed_in)))
        skipped.append(
            Skipped(entry.path, f"the same slide and region as {earlier.path.name}, analyzed once")
        )
    return list(kept.values())


def _says_nothing(entry: Input) -> bool:
    return entry == Input(entry.path, roi=entry.roi, listed_in=entry.listed_in)


def _files_of(entry: Input) -> list[Path]:
    try:
        return [] if entry.error else slide_files(entry.path)
    except OSError:  # opening it will fail too, with a message
        return []


def _conflict(first: Input, second: Input) -> str | None:
    if error := first.error or second.error:
        return error
    compared = (
        ("case", "specimen") if first.exclude or second.exclude else ("mpp", "case", "specimen", "tma_map")
    )
    columns = [name for name in compared if getattr(first, name) != getattr(second, name)]
    if bool(first.exclude) != bool(second.exclude):
        columns.append("exclude")
    if not columns:
        return None
    return (
        f"{first.path}: listed twice for one region with a different {' and '.join(columns)}. Keep one row."
    )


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
