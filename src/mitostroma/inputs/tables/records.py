"""The raw cells of a CSV file or a workbook, each record with its line number."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mitostroma.errors import InputError
from mitostroma.inputs.tables.text import MB, read_bytes
from mitostroma.inputs.tables.writing import unguard

MAX_TABLE_MB = 50
MAX_UNPACKED_MB = 200
MAX_LINE_CHARACTERS = 1_000_000

LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")

Records = Iterator[tuple[int, list[str]]]


def csv_records(path: Path, text: str, delimiter: str) -> Records:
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
    for line in LINE.finditer(text):  # StringIO would copy the text, at four bytes a character
        if line.end() - line.start() > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Check that the file is a table."
            )
        yield line[0]


def workbook_sheets(path: Path) -> dict[str, Records]:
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
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise _unreadable(path, error) from error
    return {sheet.title: _sheet_records(path, sheet, formulas[sheet.title]) for sheet in values.worksheets}


def _sheet_records(path: Path, values: Any, formulas: Any) -> Records:
    values.reset_dimensions()  # some writers state a wrong size, which would cut rows off
    formulas.reset_dimensions()
    try:
        for line, (cells, typed) in enumerate(zip(values.rows, formulas.values, strict=True), 1):
            yield line, [_cell_text(cell, formula) for cell, formula in zip(cells, typed, strict=True)]
    except Exception as error:
        raise _unreadable(path, error) from error


def _cell_text(cell: Any, formula: object) -> str:
    value = cell.value
    if value is None:
        # A formula that no spreadsheet has calculated yet has no value, but its cell is not empty.
        return "#UNCALCULATED!" if formula is not None and cell.data_type != "str" else ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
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
