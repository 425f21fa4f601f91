"""A table with a row per slide and region."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.entries import Input, Skipped, absolute
from mitostroma.inputs.folders import scan_folder
from mitostroma.tables import Row, Spellings, read_table

MAX_LIST_ROWS = 100_000


def read_list(path: Path, *, out: Path | None) -> Iterator[Input | Skipped]:
    rows = read_table(
        path, required=("image",), optional=("mpp", "roi", "case", "specimen"), max_rows=MAX_LIST_ROWS
    )
    if not rows:
        raise InputError(f"{path}: the list has a header but no rows. Add a row per image.")
    cases, specimens = Spellings(), Spellings()
    for row in rows:
        entry = _input(row, cases, specimens)
        if entry.error or not entry.path.is_dir():
            yield entry
            continue
        found = list(scan_folder(entry.path, out=out))
        slides = [each for each in found if isinstance(each, Input)]
        yield from (each for each in found if isinstance(each, Skipped))
        if not slides or (entry.roi and len(slides) > 1):
            cause = (
                f"the folder '{row.cells['image']}' holds {len(slides)} slides. Name one slide in the row."
            )
            yield replace(entry, error=str(row.error(cause)))
        else:
            yield from (replace(entry, path=slide.path, error=slide.error) for slide in slides)


def _input(row: Row, cases: Spellings, specimens: Spellings) -> Input:
    """A row that cannot be used keeps what it can, so that its failure is filed under its case."""
    unchecked = replace(row, fault=None)
    image, roi = unchecked.path("image"), unchecked.path("roi")
    entry = Input(
        path=absolute(image or row.table.with_name(f"{row.table.name} line {row.line}")),
        roi=absolute(roi) if roi else None,
        case=cases.first(row.cells["case"]) or None,
        specimen=specimens.first(row.cells["specimen"]) or None,
        extra=row.extra,
    )
    try:
        if row.existing_path("image") is None:
            raise row.error("the row names no image. Fill in its image, or delete the row.")
        row.existing_path("roi")
        mpp = row.number("mpp") or None  # 0 means missing
        if mpp is not None and mpp < 0:
            raise row.error(f"mpp is {mpp:g}. Give µm/px, such as 0.25, or leave it empty.")
    except InputError as error:
        return replace(entry, error=str(error))
    return replace(entry, mpp=mpp)
