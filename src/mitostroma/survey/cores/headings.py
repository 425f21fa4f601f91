"""Telling a map's cases from the titles and headings around them."""

import re
from collections import Counter
from itertools import pairwise, takewhile
from pathlib import Path

from mitostroma.inputs.tables.grid import Grid, cell_error

Labels = dict[int, str]  # a heading's letter or number, by its row (or column) in the file

_HEADING = re.compile(r"((?:col(?:umn)?|row)[\s._]*|[crvxy](?=\d))?(\d{1,3}|[a-z])(?:\.0)?", re.IGNORECASE)
_LOOSE_HEADING = re.compile(rf"{_HEADING.pattern}|[a-z]{{2}}|[\d.,]+\s*([µμum]m)?", re.IGNORECASE)
_CAPTION = re.compile(r"^#|^```|^sep=|\b(map|layout)\b|^(tma|block|array)[\s_-]*\w{0,3}$", re.IGNORECASE)


def split_headings(path: Path, grid: Grid) -> tuple[Labels, Labels, Grid]:
    """Return the headings of the rows and of the columns, where there are any, and the cells of the cores."""
    grid = _without_captions(grid)
    if not grid:
        return {}, {}, {}
    top, left = min(row for row, _ in grid), min(column for _, column in grid)
    across = {column: text for (row, column), text in grid.items() if row == top and text}
    down = {row: text for (row, column), text in grid.items() if column == left and text}
    inner_across, inner_down = (
        {at: text for at, text in line.items() if at != corner}
        for line, corner in ((across, left), (down, top))
    )
    inner = {cell: text for cell, text in grid.items() if cell[0] != top and cell[1] != left}
    below = {cell: text for cell, text in grid.items() if cell[0] != top}
    beside = {cell: text for cell, text in grid.items() if cell[1] != left}

    corner = top, left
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
        if text and ((rows and row not in rows) or (columns and column not in columns)):
            lacking = "row" if rows and row not in rows else "column"
            raise cell_error(
                path,
                (row, column),
                f"'{text}' stands in a {lacking} without a heading. Add one, or delete it.",
            )
    for line, cell_at in ((rows, lambda at: (at, left)), (columns, lambda at: (top, at))):
        if odd := [at for at, text in line.items() if not _LOOSE_HEADING.fullmatch(text)]:
            cause = f"'{line[odd[0]]}' is no heading like the others. Delete all but the array's grid."
            raise cell_error(path, cell_at(odd[0]), cause)
        counts = Counter(map(_label, line.values()))
        if repeated := [at for at, text in line.items() if counts[_label(text)] > 1]:
            raise cell_error(
                path, cell_at(repeated[1]), f"the heading '{line[repeated[1]]}' is used twice. Correct it."
            )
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
    if (
        (wide := kept[len(lone) :])
        and lone
        and _counts_up(dict(enumerate(lines[wide[0]][-max(most - 1, 2) :])))
    ):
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
    return values[0] <= 1 and all(
        b == a + 1 or (b == a + 2 and a + 1 in skipped) for a, b in pairwise(values)
    )


def _are_headings(path: Path, corner: tuple[int, int], line: dict[int, str], body: Grid) -> bool:
    """Cases may be numbered 1, 2, 3 too. Then the next line goes on from there."""
    if len(line) < 2 or not _counts_up(line):
        return False
    form, labels = _form(next(iter(line.values()))), set(_labels(line).values())
    alike = {_label(text) for text in body.values() if _form(text) == form}
    if not any(body.values()):
        return False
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
