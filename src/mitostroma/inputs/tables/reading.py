"""Finding a table's header among title rows, and naming the cells under it."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.tables.records import MAX_TABLE_MB, Records, csv_records, workbook_sheets
from mitostroma.inputs.tables.row import AMBIGUOUS_NUMBER, PLAIN_NUMBER, Row
from mitostroma.inputs.tables.text import read_text

MAX_ROWS = 500_000
MAX_CELLS = 5_000_000
MAX_LINES = 2**20  # a spreadsheet's last row, which it may save with all the empty ones above
HEADER_WITHIN_LINES = 50

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
OTHER_SPREADSHEET_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES, *OTHER_SPREADSHEET_SUFFIXES)

DELIMITERS = "\t,;|"  # the first wins for a single column, whose file names may hold commas
NO_VALUE = {"na", "n/a", "nan", "null", "-", "–", "—"}  # what R, pandas and people write in an empty cell
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
UNIT_IN_HEADER = re.compile(r"\s*[(\[](px|pixels?|[µμu]m\s*(/|per)\s*(px|pixel))[)\]]$")


def read_table(
    path: Path, *, required: Sequence[str], optional: Sequence[str] = (), max_rows: int = MAX_ROWS
) -> list[Row]:
    """Read a CSV file or a workbook whose header has the `required` columns, in any letter case."""
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEET_SUFFIXES:
        raise InputError(f"{path}: {suffix} spreadsheets are not read. Save it as .xlsx or CSV UTF-8.")
    if suffix in WORKBOOK_SUFFIXES:
        header, records = _only_sheet(path, required)
        delimiter = ""
    else:
        header, records, delimiter = _best_delimited(path, required)
    body = _filled_records(path, records, header, max_rows)
    columns = (*required, *optional)
    known, others = _name_columns(path, header, columns, body)
    mark = _decimal_mark(body, list(known.values()), usual="," if delimiter == ";" else ".")

    rows = []
    for line, cells in body:
        fault = _fault(cells, len(header), known)
        cells += [""] * (len(header) - len(cells))
        wanted = dict.fromkeys(columns, "")
        wanted.update({name: cells[at] for name, at in known.items() if cells[at].lower() not in NO_VALUE})
        rows.append(Row(path, line, wanted, {name: cells[at] for name, at in others.items()}, mark, fault))
    return rows


def _column_key(title: str) -> str:
    return UNIT_IN_HEADER.sub("", title.casefold().strip("\ufeff\u200b#*: "))


def _find_header(records: Records, required: Sequence[str]) -> list[str] | None:
    """Consume the records up to and including the header."""
    for _, cells in islice(records, HEADER_WITHIN_LINES):
        if set(required) <= set(map(_column_key, cells)):
            return cells
    return None


def _best_delimited(path: Path, required: Sequence[str]) -> tuple[list[str], Records, str]:
    text = read_text(path, max_mb=MAX_TABLE_MB)
    readings, complaints = [], []
    for delimiter in DELIMITERS:
        records = csv_records(path, text, delimiter)
        try:
            if header := _find_header(records, required):
                readings.append((header, records, delimiter))
        except InputError as error:  # quotes only make sense with the right delimiter
            complaints.append(error)
    if readings:
        return max(readings, key=lambda reading: len(reading[0]))
    if len(complaints) == len(DELIMITERS):
        raise complaints[0]
    lines: list[list[str]] = []
    for delimiter in DELIMITERS:
        with suppress(InputError):
            lines += (cells for _, cells in islice(csv_records(path, text, delimiter), HEADER_WITHIN_LINES))
    raise _no_header(path, required, lines)


def _only_sheet(path: Path, required: Sequence[str]) -> tuple[list[str], Records]:
    found = {
        title: (header, records)
        for title, records in workbook_sheets(path).items()
        if (header := _find_header(records, required))
    }
    if len(found) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(found)} each hold such a table. Save each as a file of its own."
        )
    if not found:
        sheets = workbook_sheets(path).values()
        lines = [cells for records in sheets for _, cells in islice(records, HEADER_WITHIN_LINES)]
        raise _no_header(path, required, lines)
    return next(iter(found.values()))


def _no_header(path: Path, required: Sequence[str], lines: list[list[str]]) -> InputError:
    lacking = ([name for name in required if name not in map(_column_key, cells)] for cells in lines)
    missing = min(lacking, key=len, default=list(required))
    return InputError(
        f"{path}: {'no column' if any(map(any, lines)) else 'the file is empty, with no column'} named "
        f"{', '.join(map(repr, missing))}. The table needs a header row with {', '.join(required)}."
    )


def _filled_records(
    path: Path, records: Records, header: list[str], max_rows: int
) -> list[tuple[int, list[str]]]:
    body: list[tuple[int, list[str]]] = []
    cell_count = 0
    for line, cells in records:
        if any(cells) and cells != header:  # joined files repeat their header
            body.append((line, cells))
            cell_count += max(len(cells), len(header))
        else:
            cell_count += max(len(cells) - len(header), 0)
        if len(body) > max_rows or cell_count > MAX_CELLS or line > MAX_LINES:
            raise InputError(
                f"{path}: too many rows; the limit is {max_rows:,} rows and {MAX_CELLS:,} cells. "
                "Split it into smaller files."
            )
    return body


def _name_columns(
    path: Path, header: list[str], columns: Sequence[str], body: list[tuple[int, list[str]]]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the position of each column that was asked for, and of each other one."""
    known: dict[str, int] = {}
    others: dict[str, int] = {}
    for at, title in enumerate(header):
        if (key := _column_key(title)) in known:
            raise InputError(f"{path}: two columns are named '{key}'. Rename or delete one.")
        if key in columns:
            known[key] = at
        elif title and title not in others:
            others[title] = at
        elif title or any(at < len(cells) and cells[at] for _, cells in body):
            others[f"{title or 'column'}_{at + 1}"] = at
    return known, others


def _decimal_mark(body: list[tuple[int, list[str]]], positions: list[int], *, usual: str) -> str:
    """Return the mark that the table's unambiguous numbers use, if they agree."""
    marks = Counter(
        mark
        for _, cells in body
        for cell in (cells[at] for at in positions if at < len(cells))
        if PLAIN_NUMBER.fullmatch(cell) and not AMBIGUOUS_NUMBER.fullmatch(cell)
        for mark in ".,"
        if mark in cell
    )
    return next(iter(marks)) if len(marks) == 1 else usual


def _fault(cells: list[str], width: int, known: dict[str, int]) -> str | None:
    if any(cells[width:]):
        return (
            f"the row has more cells than the header's {width}. "
            "Put quotation marks around a value that holds a comma, such as a decimal comma."
        )
    for name, at in known.items():
        if at < len(cells) and SPREADSHEET_ERROR.fullmatch(cells[at]):
            return f"{name} is {cells[at]}: its formula gave no value. Correct it and save the table again."
    return None
