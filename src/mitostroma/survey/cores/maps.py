"""Reading a microarray's map: a grid of case ids, or the cores that were laid out in QuPath."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.annotations.reading import ANNOTATION_SUFFIXES, read_cores
from mitostroma.inputs.annotations.shapes import DrawnCore
from mitostroma.inputs.tables import Spellings
from mitostroma.inputs.tables.grid import Cell, cell_error, letters, read_grid
from mitostroma.survey.cores.headings import Labels, split_headings

MAX_CELLS = 5000
MAX_LINES = 100

_NO_CORE = {"empty", "blank", "gap", "none"}
_LOST = re.compile(r"(.*?)[\s,:-]*(?:[(\[](?:lost|missing)[)\]]|\b(?:lost|missing))", re.IGNORECASE)
_NO_PATIENT = re.compile(r"[(\[].*[)\]]")
# A remark beside an id, two ids, a mere sign, or what labs use for controls.
_NO_ID = re.compile(
    r"[()\[\]?*!]|\d[\s,:;-]*\s[^\W\d]{3,}$|\d\s*[,;+&]\s*\w|^[\W_]*$|^x+$"
    r"|^(contr[oô]l+e?|kontrolle|ctrl|marker|orientation|normal|liver|kidney|tonsil|placenta|spleen)(?![a-z])",
    re.IGNORECASE,
)
_SHORTEST_CODE = 5  # of random letters and digits, which may happen to have no digit
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?=[.:,]?(?:\s|$))")
_SITE_CODE = re.compile(r"[A-Z]{0,4}")
_LEAST_SHARE_WITH_PREFIX = 0.25  # words that this many ids share, as in "Patient 12", belong to them
_NAMING_HEADING = re.compile(r"(?P<letter>[A-Za-z]{1,2})|(?P<number>[1-9]\d?)")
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

    @property
    def cases(self) -> list[str]:
        cores: Iterable[Position | DrawnCore] = self.layouts[0].values() if self.layouts else self.drawn
        return list(dict.fromkeys(core.case for core in cores if core.case))


def read_map(path: Path) -> TmaMap:
    if path.suffix.lower() in ANNOTATION_SUFFIXES:
        if not (drawn := read_cores(path)):
            raise InputError(
                f"{path}: holds no TMA cores. Export QuPath's TMA grid with it, or give a CSV or .xlsx grid."
            )
        drawn = [
            replace(core, case=None) if _NO_PATIENT.fullmatch(core.case or "") else core for core in drawn
        ]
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
    _check_ids(path, {cell: case for cell, (case, _) in contents.items() if case})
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


def _check_ids(path: Path, cases: dict[Cell, str]) -> None:
    """Anything else in a cell would become a patient, or split one in two."""
    if not cases:
        raise InputError(f"{path}: the map names no case. Type a case id into the cell of each core.")
    words = {cell for cell, case in cases.items() if not re.search(r"\d", case)}
    shortest, *_, longest = sorted(2 * [len(case) for case in cases.values()])
    are_words_odd = 2 * len(words) <= len(cases) and not _SHORTEST_CODE <= shortest == longest
    phrases = {case: " ".join(_WORD.findall(case)) for case in cases.values()}
    uses = Counter(phrases.values())
    least_uses = max(min(2, len(phrases)), _LEAST_SHARE_WITH_PREFIX * len(phrases))
    for cell, case in cases.items():
        is_remark = not _SITE_CODE.fullmatch(phrases[case]) and uses[phrases[case]] < least_uses
        if _NO_ID.search(case) or (are_words_odd if cell in words else is_remark):
            raise cell_error(
                path,
                cell,
                f"'{case}' does not look like a case id. Write the id alone, or with (lost). Put a core "
                "that is no patient's in brackets, as (control), and leave the cell empty if there is none.",
            )


def _are_letters_and_numbers(rows: Labels, columns: Labels) -> bool:
    """Other headings do not name the cores: a spreadsheet would take 3-12 for a date."""

    def kinds(labels: Labels) -> set[str | None]:
        return {(match := _NAMING_HEADING.fullmatch(label)) and match.lastgroup for label in labels.values()}

    down, across = kinds(rows), kinds(columns)
    return (down <= {"letter"} and across <= {"number"}) or (down, across) == ({"number"}, {"letter"})


def _numberings(path: Path, used: set[int]) -> list[dict[int, int]]:
    """Number the file's rows (or columns) with the empty ones among them, and without."""
    if max(used) - min(used) >= MAX_LINES:
        raise InputError(
            f"{path}: the map spans over {MAX_LINES} rows or columns, more than a slide holds. "
            "Delete what stands outside the array's grid."
        )
    spaced, closed = {at: at - min(used) for at in used}, {at: rank for rank, at in enumerate(sorted(used))}
    return [spaced] if spaced == closed else [spaced, closed]
