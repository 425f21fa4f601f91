"""Manifests: a table with a row per labelled image."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

from mitostroma.datasets.labels import LABELS
from mitostroma.datasets.sample import Sample, Split
from mitostroma.errors import InputError
from mitostroma.inputs.tables import Spellings, TableRow, read_table, write_csv

FILE_COLUMNS = ("mask", "points", "outlines", "cells")
SPLITS: dict[str, Split] = {split: split for split in get_args(Split)}
SPLITS |= {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
LABEL_OF_LETTERS = {label.replace("_", ""): label for label in LABELS}  # as in "In situ" and "look-alike"
MPP_RANGE = (0.02, 50.0)
FAULTS_SHOWN = 10


def read_manifests(paths: Iterable[Path]) -> list[Sample]:
    """Read and check manifests as one set: every file exists, and no case or image spans two splits."""
    rows = [row for path in dict.fromkeys(map(Path, paths)) for row in _read_rows(path)]
    samples, faults, missing = [], [], []
    cases, cohorts = Spellings(), Spellings()
    for row in rows:
        try:
            samples.append(_sample(row, cases, cohorts))
        except InputError as error:
            faults.append(str(error))
        for column in ("image", *FILE_COLUMNS):
            try:
                row.existing_path(column)
            except InputError as error:
                missing.append(str(error))
    _refuse(faults)
    _refuse(
        _leaks(samples, rows, "case", lambda sample: sample.case)
        or _leaks(samples, rows, "image", lambda sample: os.path.realpath(sample.image))
    )
    _refuse(missing)
    return list(dict.fromkeys(samples))  # a repeated row would count twice in every measurement


def write_manifest(path: Path, samples: Sequence[Sample]) -> None:
    """Write the columns that are in use, with paths relative to the manifest."""
    folder = path.parent.resolve()
    used = [name for name in (*FILE_COLUMNS, "label") if any(getattr(sample, name) for sample in samples)]
    columns = ["image", "case", "cohort", "split", "mpp", *used]
    extra = dict.fromkeys(name for sample in samples for name in sample.extra if name not in columns)
    rows = (each.extra | {name: _cell(getattr(each, name), folder) for name in columns} for each in samples)
    write_csv(path, [*columns, *extra], rows)


def _cell(value: object, folder: Path) -> object:
    if not isinstance(value, Path):
        return value
    file = value.parent.resolve() / value.name
    # On Windows no relative path leads to another drive.
    return (Path(os.path.relpath(file, folder)) if file.anchor == folder.anchor else file).as_posix()


def _read_rows(path: Path) -> list[TableRow]:
    optional = ("cohort", *FILE_COLUMNS, "label")
    if not (rows := read_table(path, required=("image", "case", "split", "mpp"), optional=optional)):
        raise InputError(f"{path}: the manifest has a header but no rows. Add a row per image.")
    return rows


def _sample(row: TableRow, cases: Spellings, cohorts: Spellings) -> Sample:
    image, case, mpp = row.path("image"), row.text("case"), row.number("mpp")
    if image is None or not case or mpp is None:
        empty = ", ".join(name for name in ("image", "case", "mpp") if not row.text(name))
        raise row.error(f"no value for {empty}. Each row needs an image, its case and its µm/px.")
    if not MPP_RANGE[0] <= mpp <= MPP_RANGE[1]:
        raise row.error(f"mpp is {mpp:g}, which is no microscope's scale. Give µm/px, such as 0.25 for 40x.")
    if (split := SPLITS.get(row.text("split").lower())) is None:
        raise row.error(f"the split is '{row.text('split')}'. Use train, val or test.")
    label = LABEL_OF_LETTERS.get(re.sub(r"[\s_-]", "", row.text("label").lower()))
    if row.text("label") and not label:
        raise row.error(f"unknown label '{row.text('label')}'. Use one of {', '.join(LABELS)}.")
    cohort = cohorts.first(row.text("cohort") or row.table.stem)
    files: dict[str, Any] = {column: row.path(column) for column in FILE_COLUMNS}
    return Sample(image, cases.first(case), cohort, split, mpp, label=label, extra=row.extra, **files)


def _leaks(
    samples: list[Sample], rows: list[TableRow], column: str, key: Callable[[Sample], str]
) -> list[str]:
    first_rows: defaultdict[str, dict[Split, TableRow]] = defaultdict(dict)
    for sample, row in zip(samples, rows, strict=True):
        first_rows[key(sample)].setdefault(sample.split, row)
    return [
        f"The {column} '{next(iter(splits.values())).text(column)}' is in more than one split: "
        + " and ".join(f"{split} ({row.table}, line {row.line})" for split, row in splits.items())
        + ". Keep each patient in one split, or the model is tested on what it has learnt."
        for splits in first_rows.values()
        if len(splits) > 1
    ]


def _refuse(faults: list[str]) -> None:
    if faults:
        more = [f"… and {len(faults) - FAULTS_SHOWN} more."] if len(faults) > FAULTS_SHOWN else []
        raise InputError("\n".join(faults[:FAULTS_SHOWN] + more))
