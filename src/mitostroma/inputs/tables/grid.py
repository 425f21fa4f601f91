"""A table without a header, in which a cell's place is what matters."""

from contextlib import suppress
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.tables.reading import (
    MAX_CELLS,
    MAX_LINES,
    NO_VALUE,
    OTHER_SPREADSHEET_SUFFIXES,
    SPREADSHEET_ERROR,
    WORKBOOK_SUFFIXES,
)
from mitostroma.inputs.tables.records import MAX_TABLE_MB, Records, csv_records, workbook_sheets
from mitostroma.inputs.tables.text import read_text

Cell = tuple[int, int]  # row and column, from 0
Grid = dict[Cell, str]  # the cells that hold anything; a dash or NA is ""

_DELIMITERS = "\t;|,"  # on a tie, the one that is least likely to be part of a cell


def letters(index: int) -> str:
    """A to Z, then AA."""
    return (letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def cell_error(path: Path, cell: Cell, cause: str) -> InputError:
    row, column = cell
    return InputError(
        f"{path}, cell {letters(column)}{row + 1} (row {row + 1}, column {column + 1}): {cause}"
    )


def read_grid(path: Path, *, max_cells: int) -> Grid:
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEET_SUFFIXES:
        raise InputError(f"{path}: {suffix} spreadsheets are not read. Save it as .xlsx or CSV UTF-8.")
    grid = _only_sheet(path, max_cells) if suffix in WORKBOOK_SUFFIXES else _delimited(path, max_cells)
    for cell, text in grid.items():
        if SPREADSHEET_ERROR.fullmatch(text):
            raise cell_error(
                path, cell, f"it is {text}: its formula gave no value. Correct it and save again."
            )
    return {cell: "" if text.lower() in NO_VALUE else text for cell, text in grid.items()}


def _only_sheet(path: Path, max_cells: int) -> Grid:
    grids = {title: _filled(path, records, max_cells) for title, records in workbook_sheets(path).items()}
    wide = [title for title, grid in grids.items() if len({column for _, column in grid}) > 1]  # not notes
    if len(titles := wide or [title for title, grid in grids.items() if grid]) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(titles)} each hold a grid. Save one as a file of its own."
        )
    return grids[titles[0]] if titles else {}


def _delimited(path: Path, max_cells: int) -> Grid:
    text = read_text(path, max_mb=MAX_TABLE_MB)
    marks = [mark for mark in _DELIMITERS if mark in text] or [","]

    def divided_lines(mark: str) -> int:
        with suppress(InputError):  # quotes only make sense with the right delimiter
            return sum(len(cells) > 1 for _, cells in csv_records(path, text[:1_000_000], mark))
        return 1  # better than none, so that a bad quote is reported

    return _filled(path, csv_records(path, text, max(marks, key=divided_lines)), max_cells)


def _filled(path: Path, records: Records, max_cells: int) -> Grid:
    grid: Grid = {}
    seen = 0
    for row, (_, cells) in enumerate(records):
        grid |= {(row, column): text for column, text in enumerate(cells) if text}
        seen += len(cells)
        if len(grid) > max_cells or seen > MAX_CELLS or row > MAX_LINES:
            raise InputError(
                f"{path}: too many cells; the limit is {max_cells:,}. Check that it is the right file."
            )
    return grid
