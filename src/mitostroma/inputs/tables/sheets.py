"""The raw cells of a CSV file or a workbook, and the one guess at its delimiter or its sheet."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from mitostroma.errors import InputError
from mitostroma.inputs.tables.text import MB, read_bytes, read_text
from mitostroma.inputs.tables.writing import unguard

MAX_TABLE_MB = 50
MAX_UNPACKED_MB = 200
MAX_CELLS = 5_000_000
MAX_LINES = 2**20  # a spreadsheet's last row, which it may save with all the empty ones above
MAX_LINE_CHARACTERS = 1_000_000
FIRST_LINES = 50  # by which a sheet or a delimiter is judged

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
OTHER_SPREADSHEET_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES, *OTHER_SPREADSHEET_SUFFIXES)
DELIMITERS = "\t;|,"  # on a tie the first wins, which is the least likely to be part of a cell
NO_VALUE = {"na", "n/a", "nan", "null", "-", "–", "—"}  # what R, pandas and people write in an empty cell
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")

_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')  # a % sign there does not scale the number

Records = Iterator[tuple[int, list[str]]]  # each with its line number
Fit = tuple[bool, int, int]  # whether a reading holds what is wanted, and then what makes it the likelier


def read_sheet(path: Path, fit: Callable[[list[list[str]]], Fit], wanted: str) -> tuple[Records, str]:
    """Return the sheet, or the text as divided, whose first lines `fit` best, and its usual decimal mark."""
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEET_SUFFIXES:
        raise InputError(f"{path}: {suffix} spreadsheets are not read. Save it as .xlsx or CSV UTF-8.")
    if is_workbook := suffix in WORKBOOK_SUFFIXES:
        readings = _workbook_sheets(path)
    else:
        text = read_text(path, max_mb=MAX_TABLE_MB)
        readings = {mark: partial(_csv_records, path, text, mark) for mark in DELIMITERS}
    fits = {name: fit(list(_first_lines(path, read()))) for name, read in readings.items()}
    if is_workbook and len(titles := [title for title in fits if fits[title][0]]) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(titles)} each hold {wanted}. Save each as a file of its own."
        )
    best = max(fits, key=fits.__getitem__)
    return _within_limits(path, readings[best]()), "," if best == ";" else "."


def _first_lines(path: Path, records: Records) -> Iterator[list[str]]:
    with suppress(InputError):  # quotes only make sense with the right delimiter, which reports them
        yield from (cells for _, cells in islice(_within_limits(path, records), FIRST_LINES))


def _within_limits(path: Path, records: Records) -> Records:
    """A short row counts as wide as the widest, to which it may be filled up. Empty rows cost little."""
    count = widest = 0
    for line, cells in records:
        widest = max(widest, len(cells) * any(cells))
        count += widest if any(cells) else max(len(cells) - widest, 0)
        if count > MAX_CELLS or line > MAX_LINES:
            raise InputError(
                f"{path}: too large; the limit is {MAX_LINES:,} lines and {MAX_CELLS:,} cells. "
                "Split it into smaller files."
            )
        yield line, cells


def _csv_records(path: Path, text: str, delimiter: str) -> Records:
    # Strict, since a quote that is never closed would swallow the rows after it.
    reader = csv.reader(_lines(path, text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [unguard(cell).strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: not valid CSV ({error}). Check the quotation marks from there on."
        ) from error


def _lines(path: Path, text: str) -> Iterator[str]:
    for line in _LINE.finditer(text):  # StringIO would copy the text, at four bytes a character
        if line.end() - line.start() > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Check that the file is a table."
            )
        yield line[0]


def _workbook_sheets(path: Path) -> dict[str, partial[Records]]:
    import openpyxl  # slow to import, and most tables are CSV

    content = io.BytesIO(read_bytes(path, max_mb=MAX_TABLE_MB))
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        if unpacked > MAX_UNPACKED_MB * MB:
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_MB} MB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that we do not read
            values, formulas = (
                openpyxl.load_workbook(content, read_only=True, data_only=cached) for cached in (True, False)
            )
        if not values.worksheets:
            raise ValueError("it has no sheet of cells")
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise _unreadable(path, error) from error
    return {
        each.title: partial(_sheet_records, path, each, formulas[each.title]) for each in values.worksheets
    }


def _sheet_records(path: Path, values: Any, formulas: Any) -> Records:
    values.reset_dimensions()  # some writers state a wrong size, which would cut rows off
    formulas.reset_dimensions()
    try:
        for line, (cells, typed) in enumerate(zip(values.rows, formulas.values, strict=True), 1):
            yield line, [_cell_text(cell, formula) for cell, formula in zip(cells, typed, strict=True)]
    except Exception as error:
        raise _unreadable(path, error) from error


def _cell_text(cell: Any, formula: object) -> str:
    """A cell means what it shows."""
    value = cell.value
    if value is None:
        # A formula that no spreadsheet has calculated yet has no value, but its cell is not empty.
        return "#UNCALCULATED!" if formula is not None and cell.data_type != "str" else ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and "%" in _LITERAL_IN_FORMAT.sub("", cell.number_format):
        return f"{100 * value:.12g}%"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))  # case 007 is stored as 7
    return str(value).strip()


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path}: cannot be read as an Excel workbook ({error}). "
        "Save it again as .xlsx without a password, or as CSV UTF-8."
    )
