"""Finding a table's header among title rows, and naming the cells under it."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.tables.row import AMBIGUOUS_NUMBER, PLAIN_NUMBER, TableRow, name_key
from mitostroma.inputs.tables.sheets import FIRST_LINES, NO_VALUE, SPREADSHEET_ERROR, Fit, read_sheet

MAX_ROWS = 500_000
# A unit, the marks between words, and those around a title.
_NOT_OF_NAME = re.compile(r"[(\[](px|pixels?|[μu]m\s*(/|per)\s*(px|pixel))[)\]]|[\s_,()\[\]\ufeff\u200b#*:-]")

Body = list[tuple[int, list[str]]]  # the rows under the header, each with its line number
Places = dict[str, int]  # of columns, by name


def read_table(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    other_titles: Mapping[str, str] = {},
    max_rows: int = MAX_ROWS,
) -> list[TableRow]:
    """Read a CSV file or a workbook whose header has the `required` columns, however they are spelled.

    A column that is absent is read from one whose title `other_titles` maps to it.
    """

    def missing(cells: list[str], names: Sequence[str] = required) -> list[str]:
        keys = set(map(_column_key, cells))
        return [name for name in names if _column_key(name) not in keys]

    def likeliest(lines: list[list[str]]) -> list[str]:
        return min(lines, key=lambda cells: len(missing(cells)), default=[])

    def fit(lines: list[list[str]]) -> Fit:
        lacking = missing(header := likeliest(lines))
        return not lacking, -len(lacking), len(header)

    records, usual_mark = read_sheet(path, fit, "such a table")
    first = list(islice(records, FIRST_LINES))
    lines = [cells for _, cells in first]
    header = likeliest(lines)
    if lacking := ", ".join(f"'{name}'" for name in missing(header)):
        raise InputError(
            f"{path}: {'no column' if any(map(any, lines)) else 'the file is empty, with no column'} named "
            f"{lacking}. The table needs a header row with {', '.join(required)}."
        )
    below = chain(first[lines.index(header) + 1 :], records)
    # Files that were joined repeat the header.
    filled = ((line, cells) for line, cells in below if any(cells) and cells != header)
    if len(body := list(islice(filled, max_rows + 1))) > max_rows:
        raise InputError(f"{path}: too many rows; the limit is {max_rows:,}. Split it into smaller files.")
    columns = (*required, *optional)
    names = {_column_key(name): name for name in columns}
    names |= {_column_key(title): name for title, name in other_titles.items() if missing(header, [name])}
    known, others = _name_columns(path, header, names, body)
    mark = _decimal_mark(body, list(known.values()), usual=usual_mark)

    rows = []
    for line, cells in body:
        fault = _fault(cells, len(header), known)
        cells += [""] * (len(header) - len(cells))
        wanted = dict.fromkeys(columns, "")
        wanted.update({name: cells[at] for name, at in known.items() if cells[at].lower() not in NO_VALUE})
        extra = {name: cells[at] for name, at in others.items()}
        rows.append(TableRow(path, line, wanted, extra, mark, fault))
    return rows


def _column_key(title: str) -> str:
    return _NOT_OF_NAME.sub("", name_key(title))


def _name_columns(path: Path, header: list[str], names: dict[str, str], body: Body) -> tuple[Places, Places]:
    """Return the position of each column that was asked for, and of each other one."""
    known: Places = {}
    others: Places = {}
    for at, title in enumerate(header):
        if (name := names.get(_column_key(title), "")) in known:
            raise InputError(f"{path}: two columns are {name}. Rename or delete one, such as '{title}'.")
        if name:
            known[name] = at
        elif title and title not in others:
            others[title] = at
        elif title or any(at < len(cells) and cells[at] for _, cells in body):
            others[f"{title or 'column'}_{at + 1}"] = at
    return known, others


def _decimal_mark(body: Body, positions: list[int], *, usual: str) -> str:
    """Return the mark that the table's unambiguous numbers use, if they agree."""
    wanted = (cells[at] for _, cells in body for at in positions if at < len(cells))
    clear = (cell for cell in filter(PLAIN_NUMBER.fullmatch, wanted) if not AMBIGUOUS_NUMBER.fullmatch(cell))
    marks = {mark for cell in clear for mark in ".," if mark in cell}
    return marks.pop() if len(marks) == 1 else usual


def _fault(cells: list[str], width: int, known: Places) -> str | None:
    if any(cells[width:]):
        return (
            f"the row has more cells than the header's {width}. "
            "Put quotation marks around a value that holds a comma, such as a decimal comma."
        )
    for name, at in known.items():
        if at < len(cells) and SPREADSHEET_ERROR.fullmatch(cells[at]):
            return f"{name} is {cells[at]}: its formula gave no value. Correct it and save the table again."
    return None
