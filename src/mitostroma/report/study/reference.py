"""Scores from outside the program, such as those read on glass."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePath

from mitostroma.errors import InputError
from mitostroma.inputs.tables import Spellings, TableRow, name_key, read_table
from mitostroma.report.study.scales import SCALES, TUMOR, Subject, per_hot_spot

REFERENCE = "reference"
_SCORE = re.compile(r"(?:g|grade|score)?\s*(i{1,3}|[123](?:[.,]0+)?)", re.IGNORECASE)
_GIVEN = [name for name in SCALES if name != TUMOR]
# A column may go by its title on the page, or by the name of its reviewed twin.
_OTHER_TITLES = {
    title + ending: name
    for name in _GIVEN
    for title in (SCALES[name].name, SCALES[name].title, f"reviewed_{name}", name.replace("_percent", " %"))
    for ending in ("", ", after review")
}


class Reference:
    def __init__(self, path: Path, subjects: Collection[Subject], hotspot_mm2: float) -> None:
        optional = ("specimen", "reader", "hotspot_mm2", *_GIVEN)
        rows = read_table(path, required=("case",), optional=optional, other_titles=_OTHER_TITLES)
        by_spelling, by_likeness = defaultdict(list), defaultdict(list)
        for subject in subjects:
            by_spelling[name_key(subject[0])].append(subject)
            for likeness in {_likeness(subject[0]), _likeness(_without_ending(subject[0]))}:
                by_likeness[likeness].append(subject)

        raters: dict[str, dict[Subject, dict[str, float]]] = defaultdict(dict)
        readers, unknown = Spellings(), []
        given = [(row, values) for row in rows if (values := _values(row, hotspot_mm2))]
        for row, values in given:
            if not (case := row.text("case")):
                raise row.error("the row has scores but no case. Fill in its case, or delete the row.")
            if not (found := _subject(row, by_spelling.get(name_key(case)) or by_likeness[_likeness(case)])):
                unknown.append(case)
                continue
            reader = readers.first(row.text("reader"))
            known = raters[f"{REFERENCE} {reader}".strip()].setdefault(found, {})
            for name, value in values.items():
                if known.setdefault(name, value) != value:
                    raise row.error(
                        f"{name} of case '{case}' is {value:g}, but {known[name]:g} in an earlier row. "
                        "Keep one, or tell them apart by a column named reader."
                    )
        if not given:
            raise InputError(f"{path}: no row has a score. Name its columns like ours: {', '.join(_GIVEN)}.")
        if not raters:
            raise InputError(
                f"{path}: none of its cases, such as '{unknown[0]}', is in the study, whose cases are named "
                f"like '{next(iter(subjects))[0]}'. Spell them as in cases.csv."
            )
        _check_percentages(given)
        self.path, self.raters, self.unused_columns = path, dict(raters), list(rows[0].extra)
        self.subjects = {subject for ratings in raters.values() for subject in ratings}
        self.unknown_cases = list(dict.fromkeys(unknown))  # in the table, but not in the study


def _without_ending(name: str) -> str:
    """Where no result has a case, slides stand in for cases, and people name them without the ending."""
    return PurePath(name).stem if re.search(r"\.[a-z][a-z2]{1,4}$", name, re.IGNORECASE) else name


def _likeness(case: str) -> str:
    """A spreadsheet saves case 007 as 7, and pandas as 7.0."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", name_key(case))


def _subject(row: TableRow, candidates: list[Subject]) -> Subject | None:
    if (specimen := row.text("specimen")) and any(subject[1] for subject in candidates):
        candidates = [subject for subject in candidates if name_key(subject[1]) == name_key(specimen)]
    if len(candidates) > 1:
        named = " or ".join(f"'{' '.join(subject).strip()}'" for subject in candidates[:3])
        raise row.error(
            f"case '{row.text('case')}' may be {named}. Give its case and specimen as they are in cases.csv."
        )
    return candidates[0] if candidates else None


def _values(row: TableRow, hotspot_mm2: float) -> dict[str, float]:
    if (own_mm2 := row.number("hotspot_mm2")) is not None and own_mm2 <= 0:
        raise row.error(f"hotspot_mm2 is {own_mm2:g}. Give the area that was counted, or leave it empty.")
    values = {name: _value(row, name) for name in _GIVEN if row.text(name)}
    return per_hot_spot(values | {"hotspot_mm2": own_mm2 or hotspot_mm2}, hotspot_mm2)


def _value(row: TableRow, name: str) -> float:
    scale, text = SCALES[name], row.text(name)
    if scale.levels:
        if not (score := _SCORE.fullmatch(text)):
            raise row.error(f"{name} is '{text}'. Give 1, 2 or 3, or leave it empty.")
        return len(score[1]) if score[1].isalpha() else int(score[1][0])
    value = replace(row, cells={name: text.removesuffix(scale.unit).strip()}).number(name)
    if value is None or not 0 <= value <= (100 if scale.unit == "%" else 1e9):
        wanted = "0 to 100" if scale.unit == "%" else "0 or more"
        raise row.error(f"{name} is '{text}'. Give {wanted}, or leave it empty.")
    return value


def _check_percentages(given: list[tuple[TableRow, dict[str, float]]]) -> None:
    """A column without a percent sign may hold fractions: pandas saves a cell that shows 40 % as 0.4."""
    for name in (name for name, scale in SCALES.items() if scale.unit == "%"):
        plain = [(values[name], row) for row, values in given if name in values and "%" not in row.text(name)]
        highest, row = max(plain, key=lambda pair: pair[0], default=(0, given[0][0]))
        if 0 < highest <= 1:
            raise row.error(
                f"{name} is {highest:g}, and no plain number in its column is higher. Give percentages: "
                f"40, not 0.4. If {highest:g} % is meant, write the sign."
            )
