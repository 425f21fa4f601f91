"""Reading a microarray's map: a grid of case ids, or the cores that were laid out in QuPath."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise, product, takewhile
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.annotations.reading import ANNOTATION_SUFFIXES, read_objects
from mitostroma.inputs.annotations.shapes import DrawnCore
from mitostroma.inputs.tables import Spellings
from mitostroma.inputs.tables.grid import Cell, Grid, cell_error, letters, read_grid

MAX_CELLS = 5000
MAX_LINES = 100

_HEADING = re.compile(r"((?:col(?:umn)?|row)[\s._]*|[crvxy](?=\d))?(\d{1,3}|[a-z])(?:\.0)?", re.IGNORECASE)
_LOOSE_HEADING = re.compile(rf"{_HEADING.pattern}|[a-z]{{2}}|[\d.,]+\s*([µμum]m)?", re.IGNORECASE)
_CAPTION = re.compile(r"^#|^```|^sep=|\b(map|layout)\b|^(tma|block|array)[\s_-]*\w{0,3}$", re.IGNORECASE)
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
    name: str = field(compare=False)  # which may differ between a map's layouts
    cell: Cell  # in the file
    case: str | None  # None for a control or an orientation core
    is_lost: bool


Labels = dict[int, str]  # a heading's letter or number, by its row (or column) in the file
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
        return TmaMap(path, drawn=_drawn_cores(path))
    row_labels, column_labels, body = _split_headings(path, read_grid(path, max_cells=MAX_CELLS))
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
    for y, x in product(
        _numberings(path, {row for row, _ in body} | set(row_labels)),
        _numberings(path, {column for _, column in body} | set(column_labels)),
    ):
        layout = {}
        for (row, column), content in contents.items():
            name = f"{names_of_rows.get(row, letters(y[row]))}-{names_of_columns.get(column, x[column] + 1)}"
            layout[x[column], y[row]] = Position(name, (row, column), *content)
        layouts.append(layout)
    return TmaMap(path, layouts=tuple(layouts))


def _drawn_cores(path: Path) -> tuple[DrawnCore, ...]:
    if not (cores := [each for each in read_objects(path) if isinstance(each, DrawnCore)]):
        raise InputError(
            f"{path}: holds no TMA cores. Export QuPath's TMA grid with it, or give a CSV or .xlsx grid."
        )
    cores = [replace(core, case=None) if _NO_PATIENT.fullmatch(core.case or "") else core for core in cores]
    if not any(core.case for core in cores):
        raise InputError(f"{path}: no core has a case. Give each its Case ID in QuPath, and export again.")
    return tuple(cores)


def _content(path: Path, cell: Cell, text: str, spellings: Spellings) -> tuple[str | None, bool]:
    """Return the cell's case, and whether its core is marked as lost."""
    if text.casefold() in _LIST_COLUMNS:
        cause = f"'{text}' heads a list. A map is a grid like the array, with a case id in each cell."
        raise cell_error(path, cell, cause)
    if _DATE.fullmatch(text):
        cause = f"'{text}' is a date, which a spreadsheet makes of ids such as 3-12. Type it again as text."
        raise cell_error(path, cell, cause)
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


def _split_headings(path: Path, grid: Grid) -> tuple[Labels, Labels, Grid]:
    """Return the headings of the rows and of the columns, where there are any, and the cells of the cores."""
    grid = _without_captions(grid)
    if not grid:
        return {}, {}, {}
    corner = top, left = min(row for row, _ in grid), min(column for _, column in grid)
    across = {column: text for (row, column), text in grid.items() if row == top and text}
    down = {row: text for (row, column), text in grid.items() if column == left and text}
    inner_across = {column: text for column, text in across.items() if column != left}
    inner_down = {row: text for row, text in down.items() if row != top}
    inner = {cell: text for cell, text in grid.items() if cell[0] != top and cell[1] != left}
    below = {cell: text for cell, text in grid.items() if cell[0] != top}
    beside = {cell: text for cell, text in grid.items() if cell[1] != left}

    has_both = (_counts_up(inner_across) and _counts_up(inner_down)) or any(
        # One kind of heading counts up, and the other gives coordinates or skips a line.
        sum(not _LOOSE_HEADING.fullmatch(text) for text in other.values()) < len(other) / 2
        and _are_headings(path, corner, line, inner)
        for line, other in ((inner_across, inner_down), (inner_down, inner_across))
        if not _HEADING.fullmatch(grid.get(corner, ""))
    )
    if has_both:
        rows, columns, body = inner_down, inner_across, inner
    elif _are_headings(path, corner, across, below):
        rows, columns, body = {}, across, below
    elif _are_headings(path, corner, down, beside):
        rows, columns, body = down, {}, beside
    else:
        return {}, {}, grid

    for (row, column), text in body.items():
        for kind, at, headings in (("row", row, rows), ("column", column, columns)):
            if text and headings and at not in headings:
                cause = f"'{text}' stands in a {kind} without a heading. Add one, or delete it."
                raise cell_error(path, (row, column), cause)
    for line, cell_at in ((rows, lambda at: (at, left)), (columns, lambda at: (top, at))):
        if odd := [at for at, text in line.items() if not _LOOSE_HEADING.fullmatch(text)]:
            cause = f"'{line[odd[0]]}' is no heading like the others. Delete all but the array's grid."
            raise cell_error(path, cell_at(odd[0]), cause)
        counts = Counter(map(_label, line.values()))
        if repeated := [at for at, text in line.items() if counts[_label(text)] > 1]:
            cause = f"the heading '{line[repeated[1]]}' is used twice. Correct it."
            raise cell_error(path, cell_at(repeated[1]), cause)
    return _labels(rows), _labels(columns), body


def _without_captions(grid: Grid) -> Grid:
    """Drop lines of prose above and below the grid. A lone case id there is a core."""
    lines: dict[int, list[str]] = {}
    for (row, _), text in grid.items():
        lines.setdefault(row, []).append(text)
    most = max(map(len, lines.values()), default=0)
    words = [len(text.split()) for texts in lines.values() if len(texts) > most / 2 for text in texts]
    usual_words = Counter(words).most_common(1)[0][0] if words else 0

    def is_caption(texts: list[str]) -> bool:
        is_marked = texts[0].endswith((")", "]")) and len(texts[0].split()) <= usual_words + 1  # as lost
        is_prose = len(texts[0].split()) > max(usual_words, 1) and not texts[0].startswith(("(", "["))
        if len(texts) == 2:  # "Block:", "17"
            return texts[0].endswith(":")
        return len(texts) == 1 and not is_marked and (is_prose or bool(_CAPTION.search(texts[0])))

    kept = [row for row, texts in lines.items() if not is_caption(texts)]
    lone = list(takewhile(lambda row: len(lines[row]) == 1, kept))
    wide = kept[len(lone) :]
    if lone and wide and _counts_up(dict(enumerate(lines[wide[0]][-max(most - 1, 2) :]))):
        kept = wide  # whatever stands above the headings is a title
    return {cell: text for cell, text in grid.items() if kept and kept[0] <= cell[0] <= kept[-1]}


def _label(text: str) -> str:
    match = _HEADING.fullmatch(text)
    return (match[2].upper() if match[2].isalpha() else str(int(match[2]))) if match else text


def _labels(line: dict[int, str]) -> Labels:
    return {at: _label(text) for at, text in line.items()}


def _form(text: str) -> str:
    """Return what is the same for 7 and 1041, for A and F, and for C1 and C20."""
    return "a" if len(text) == 1 and text.isalpha() else re.sub(r"\d+(\.0)?", "0", text.casefold())


def _counts_up(line: dict[int, str]) -> bool:
    """Tell whether the cells run 1, 2, 3 or A, B, C, or backwards."""
    if not line or len(set(map(_form, line.values()))) > 1 or not all(map(_HEADING.fullmatch, line.values())):
        return False
    labels = [_label(line[at]) for at in sorted(line)]
    # Letters often skip I and O, which look like numbers.
    values = [ord(label) - ord("A") if label.isalpha() else int(label) for label in labels]
    values = values if values[0] <= values[-1] else values[::-1]
    skipped = {ord("I") - ord("A"), ord("O") - ord("A")} if labels[0].isalpha() else set()
    is_run = all(b == a + 1 or (b == a + 2 and a + 1 in skipped) for a, b in pairwise(values))
    return is_run and values[0] <= 1


def _are_headings(path: Path, corner: tuple[int, int], line: dict[int, str], body: Grid) -> bool:
    """Cases may be numbered 1, 2, 3 too. Then the next line goes on from there."""
    if len(line) < 2 or not _counts_up(line) or not any(body.values()):
        return False
    form, labels = _form(next(iter(line.values()))), set(_labels(line).values())
    alike = {_label(text) for text in body.values() if _form(text) == form}
    if form == "a":
        return len(alike) <= len(set(body.values())) / 2
    numbers = [int(label) for label in alike if label.isdecimal()]
    if not numbers or min(numbers) > 10 * len(labels):
        return True
    if alike.isdisjoint(labels) and min(numbers) <= max(map(int, labels)) + 2:
        return False
    raise cell_error(
        path,
        corner,
        f"{', '.join(list(line.values())[:3])}… may be headings or cases. "
        "Give the map both kinds of heading: A, B, C for its rows and 1, 2, 3 for its columns.",
    )
