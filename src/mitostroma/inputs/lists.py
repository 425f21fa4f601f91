"""A table with a row per slide and region."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.entries import Input, Skipped, absolute
from mitostroma.inputs.folders import scan_folder
from mitostroma.inputs.tables import Spellings, TableRow, read_table

MAX_LIST_ROWS = 100_000
OPTIONAL_COLUMNS = ("mpp", "roi", "case", "specimen", "exclude", "tma_map")
# What a column of yes and no holds for the rows to keep. Spreadsheets translate their FALSE.
NOT_EXCLUDED = {"no", "n", "none", "0", "0.0", "0,0", "f", "false", "falsch", "faux", "falso", "onwaar"}


def read_list(path: Path, *, out: Path | None) -> Iterator[Input | Skipped]:
    rows = read_table(path, required=("image",), optional=OPTIONAL_COLUMNS, max_rows=MAX_LIST_ROWS)
    if not rows:
        raise InputError(f"{path}: the list has a header but no rows. Add a row per image.")
    cases, specimens = Spellings(), Spellings()
    for row in rows:
        entry = _input(row, cases, specimens)
        if entry.error or not os.path.isdir(entry.path):  # noqa: PTH112 (an overlong name)
            yield entry
            continue
        found, entry = list(scan_folder(entry.path, out=out)), replace(entry, found_in=entry.path)
        slides = [each for each in found if isinstance(each, Input)]
        yield from (each for each in found if isinstance(each, Skipped))
        if entry.exclude:
            yield from (replace(entry, path=slide.path) for slide in slides or [entry])
        elif not slides or ((entry.roi or entry.tma_map) and len(slides) > 1):
            cause = (
                f"the folder '{row.cells['image']}' holds {len(slides)} slides. Name one slide in the row."
            )
            yield replace(entry, error=str(row.error(cause)))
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
