"""Reading a microarray's map: a grid of case ids, or the cores that were laid out in QuPath."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from mitostroma.annotations import ANNOTATION_SUFFIXES, DrawnCore, read_cores
from mitostroma.errors import InputError
from mitostroma.survey.cores.headings import Labels, split_headings
from mitostroma.tables import Spellings
from mitostroma.tables.grid import Cell, cell_error, letters, read_grid

MAX_CELLS = 5000
MAX_LINES = 100

_NO_CORE = {"empty", "blank", "gap", "none"}
_LOST = re.compile(r"(.*?)\s*[(\[](?:lost|missing)[)\]]", re.IGNORECASE)
_NO_PATIENT = re.compile(r"[(\[].*[)\]]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LIST_COLUMNS = {"case", "case id", "case_id", "patient", "patient id", "patient_id", "image"}


@dataclass(frozen=True)
class Position:
    name: str
    cell: Cell  # in the file
    case: str | None  # None for a control or an orientation core
    is_lost: bool


Layout = dict[tuple[int, int], Position]  # by (column, row), from 0


@dataclass(frozen=True)
class TmaMap:
    """Has either layouts or drawn cores."""

    path: Path
    layouts: tuple[Layout, ...] = ()  # several if an empty line may be a gap in the array or only in the file
    drawn: tuple[DrawnCore, ...] = ()


def read_map(path: Path) -> TmaMap:
    if path.suffix.lower() in ANNOTATION_SUFFIXES:
        if not (drawn := read_cores(path)):
            raise InputError(
                f"{path}: holds no TMA cores. Export QuPath's TMA grid with it, or give a CSV or .xlsx grid."
            )
        if not any(core.case for core in drawn):
            raise InputError(
                f"{path}: no core has a case. Give each its Case ID in QuPath, and export again."
            )
        return TmaMap(path, drawn=tuple(drawn))
    row_labels, column_labels, body = split_headings(path, read_grid(path, max_cells=MAX_CELLS))
    spellings = Spellings()
    contents = {
        cell: _content(path, cell, text, spellings)
        for cell, text in body.items()
        if text and text.casefold() not in _NO_CORE
    }
    if not any(case for case, _ in contents.values()):
        raise InputError(f"{path}: the map names no case. Type a case id into the cell of each core.")
    are_names = _are_letters_and_numbers(row_labels, column_labels)
    names_of_rows, names_of_columns = (row_labels, column_labels) if are_names else ({}, {})
    layouts = []
    for y, x in itertools.product(
        _numberings(path, {row for row, _ in body} | set(row_labels)),
        _numberings(path, {column for _, column in body} | set(column_labels)),
    ):
        layout = {}
        for (row, column), content in contents.items():
            name = f"{names_of_rows.get(row, letters(y[row]))}-{names_of_columns.get(column, x[column] + 1)}"
            layout[x[column], y[row]] = Position(name, (row, column), *content)
        layouts.append(layout)
    return TmaMap(path, layouts=tuple(layouts))


def _content(path: Path, cell: Cell, text: str, spellings: Spellings) -> tuple[str | None, bool]:
    """Return the cell's case, and whether its core is marked as lost."""
    if text.casefold() in _LIST_COLUMNS:
        raise cell_error(
            path, cell, f"'{text}' heads a list. A map is a grid like the array, with a case id in each cell."
        )
    if _DATE.fullmatch(text):
        raise cell_error(
            path,
            cell,
            f"'{text}' is a date, which a spreadsheet makes of ids such as 3-12. Type it again as text.",
        )
    if "\n" in text:
        raise cell_error(path, cell, "it has several lines. Leave only the case id in it.")
    lost = _LOST.fullmatch(text)
    case = lost[1] if lost else text
    if not case or _NO_PATIENT.fullmatch(case):
        return None, bool(lost)
    # pandas writes whole numbers as 17.0 in a column that has an empty cell.
    return spellings.first(re.sub(r"^(\d+)\.0$", r"\1", case)), bool(lost)


def _are_letters_and_numbers(rows: Labels, columns: Labels) -> bool:
    """Other headings do not name the cores: a spreadsheet would take 3-12 for a date."""
    down, across = (list(labels.values()) for labels in (rows, columns))

    def are_letters(labels: list[str]) -> bool:
        return all(label.isalpha() and len(label) <= 2 for label in labels)

    def are_numbers(labels: list[str]) -> bool:
        return all(label.isdecimal() and 0 < int(label) < 100 for label in labels)

    return (are_letters(down) and are_numbers(across)) or bool(
        down and across and are_numbers(down) and are_letters(across)
    )


def _numberings(path: Path, used: set[int]) -> list[dict[int, int]]:
    """Number the file's rows (or columns) with the empty ones among them, and without."""
    if max(used) - min(used) >= MAX_LINES:
        raise InputError(
            f"{path}: the map spans over {MAX_LINES} rows or columns, more than a slide holds. "
            "Delete what stands outside the array's grid."
        )
    spaced, closed = {at: at - min(used) for at in used}, {at: rank for rank, at in enumerate(sorted(used))}
    return [spaced] if spaced == closed else [spaced, closed]
