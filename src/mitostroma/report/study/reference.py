"""Scores from outside the program, such as those read on glass."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from mitostroma.errors import InputError
from mitostroma.inputs.tables import Row, Spellings, name_key, read_table
from mitostroma.inputs.tables.sheets import NO_VALUE
from mitostroma.report.study.agreement import Ratings, Subject
from mitostroma.report.study.scales import SCALES

REFERENCE = "reference"
_SCORE = re.compile(r"(?:g|grade|score)?\s*(i{1,3}|[123](?:[.,]0+)?)", re.IGNORECASE)


@dataclass(frozen=True)
class Reference:
    path: Path
    raters: dict[str, Ratings]
    unknown_cases: list[str]  # in the table, but not in the study
    unused_columns: list[str]


def read_reference(path: Path, subjects: Collection[Subject]) -> Reference:
    rows = read_table(path, required=("case",), optional=("specimen", "reader", *SCALES))
    rows = _with_other_spellings(rows)
    by_spelling, by_likeness = defaultdict(list), defaultdict(list)
    for subject in subjects:
        by_spelling[name_key(subject[0])].append(subject)
        for likeness in {_likeness(subject[0]), _likeness(_without_ending(subject[0]))}:
            by_likeness[likeness].append(subject)

    raters: dict[str, dict[Subject, dict[str, float]]] = defaultdict(dict)
    readers, unknown = Spellings(), []
    given = [(row, values) for row in rows if (values := _values(row))]
    for row, values in given:
        if not (case := row.text("case")):
            raise row.error("the row has scores but no case. Fill in its case, or delete the row.")
        if not (found := _subject(row, by_spelling.get(name_key(case)) or by_likeness[_likeness(case)])):
            unknown.append(case)
            continue
        reader = readers.first(row.text("reader"))
        known = raters[f"{REFERENCE} {reader}".strip()].setdefault(found, {})
        for figure, value in values.items():
            if known.setdefault(figure, value) != value:
                raise row.error(
                    f"{figure} of case '{case}' is {value:g}, but {known[figure]:g} in an earlier row. "
                    "Keep one, or tell them apart by a column named reader."
                )
    if not given:
        raise InputError(f"{path}: no row has a score. Name its columns like ours: {', '.join(SCALES)}.")
    if not raters:
        raise InputError(
            f"{path}: none of its cases, such as '{unknown[0]}', is in the study, whose cases are named like "
            f"'{next(iter(subjects))[0]}'. Spell them as in cases.csv."
        )
    _check_percentages(given)
    return Reference(path, dict(raters), list(dict.fromkeys(unknown)), list(rows[0].extra))


def _with_other_spellings(rows: list[Row]) -> list[Row]:
    """Take "Mitotic score" or reviewed_mitotic_score for mitotic_score, unless that is there too."""
    titles: dict[str, str] = {}
    for title in rows[0].extra if rows else ():
        figure = re.sub(r"\W+", "_", name_key(title)).strip("_").removeprefix("reviewed_")
        if figure in SCALES and not any(row.cells[figure] for row in rows):
            titles.setdefault(figure, title)

    def respelled(row: Row) -> Row:
        cells = {name: row.extra[title] for name, title in titles.items()}
        given = {name: text for name, text in cells.items() if text.lower() not in NO_VALUE}
        extra = {title: text for title, text in row.extra.items() if title not in titles.values()}
        return replace(row, cells=row.cells | given, extra=extra)

    return list(map(respelled, rows))


def _without_ending(name: str) -> str:
    """Where no result has a case, slides stand in for cases, and people name them without the ending."""
    return PurePath(name).stem if re.search(r"\.[a-z][a-z2]{1,4}$", name, re.IGNORECASE) else name


def _likeness(case: str) -> str:
    """A spreadsheet saves case 007 as 7, and pandas as 7.0."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", name_key(case))


def _subject(row: Row, candidates: list[Subject]) -> Subject | None:
    if (specimen := row.text("specimen")) and any(subject[1] for subject in candidates):
        candidates = [subject for subject in candidates if name_key(subject[1]) == name_key(specimen)]
    if len(candidates) > 1:
        named = " or ".join(f"'{' '.join(subject).strip()}'" for subject in candidates[:3])
        raise row.error(
            f"case '{row.text('case')}' may be {named}. Give its case and specimen as they are in cases.csv."
        )
    return candidates[0] if candidates else None


def _values(row: Row) -> dict[str, float]:
    return {figure: _value(row, figure) for figure in SCALES if row.text(figure)}


def _value(row: Row, figure: str) -> float:
    scale, text = SCALES[figure], row.text(figure)
    if scale.is_ordinal:
        if not (score := _SCORE.fullmatch(text)):
            raise row.error(f"{figure} is '{text}'. Give 1, 2 or 3, or leave it empty.")
        return len(score[1]) if score[1].isalpha() else int(score[1][0])
    value = replace(row, cells={figure: text.removesuffix(scale.unit).strip()}).number(figure)
    if value is None or not 0 <= value <= (100 if scale.unit == "%" else 1e9):
        wanted = "0 to 100" if scale.unit == "%" else "0 or more"
        raise row.error(f"{figure} is '{text}'. Give {wanted}, or leave it empty.")
    return value


def _check_percentages(given: list[tuple[Row, dict[str, float]]]) -> None:
    """A spreadsheet shows 40 % and stores 0.4."""
    for figure in (name for name, scale in SCALES.items() if scale.unit == "%"):
        row, values = max(given, key=lambda pair: pair[1].get(figure, 0))
        if 0 < values.get(figure, 0) <= 1:
            raise row.error(
                f"{figure} is {values[figure]:g}, and no row has more. Give percentages as plain numbers: "
                "40, not 0.4 or a cell formatted as a percentage."
            )
