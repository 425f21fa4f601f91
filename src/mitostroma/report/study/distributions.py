"""Each measurement over the cases, in all and by group."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby

import numpy as np

from mitostroma.errors import UsageError
from mitostroma.inputs.tables import Spellings, name_key
from mitostroma.inputs.tables.row import PLAIN_NUMBER
from mitostroma.report.plots import SCORE_EDGES, Plot, bin_edges, histogram
from mitostroma.report.study.cases import Case, Cases
from mitostroma.report.study.scales import READER_COLUMNS, SCALES, TUMOR, Ratings, Subject
from mitostroma.results.cases import COLUMNS, list_titles

Groups = list[tuple[str, list[Subject]]]

MOST_GROUPS = 20
MOST_NUMBERED_GROUPS = 10
_OF_RESULTS = ("mpp", "models", "bed_source", "reviewer")


class Spread:
    def __init__(self, group: str, subjects: list[Subject], given: Mapping[Subject, float]) -> None:
        self.group, self.size = group, len(subjects)
        self.values = [given[subject] for subject in subjects if subject in given]
        self.quartiles = list(np.percentile(self.values, [25, 50, 75])) if self.values else []


class Distribution:
    def __init__(self, name: str, column: str, ratings: Ratings, groups: Groups) -> None:
        """`column` is that of `cases.csv`, and the first group is of all cases."""
        self.measurement, self.column, self.scale = name, column, SCALES[name]
        self.title = self.scale.title + ", after review" * (column != name)
        given = {subject: values[name] for subject, values in ratings.items() if name in values}
        self.spreads = [Spread(group, subjects, given) for group, subjects in groups]

    def plot(self, spread: Spread) -> Plot:
        edges = bin_edges(self.spreads[0].values, is_percent=self.scale.unit == "%")
        bars = histogram(spread.values, SCORE_EDGES if self.scale.levels else edges)
        return Plot([bars], self.title, "Number", tall_px=70)


def distributions(automatic: Ratings, reviewed: Ratings, groups: Groups) -> list[Distribution]:
    found = (
        Distribution(name, column, ratings, groups)
        for name in SCALES
        for ratings, column in ((automatic, name), (reviewed, READER_COLUMNS.get(name, "")))
    )
    return [each for each in found if each.measurement != TUMOR and each.spreads[0].values]


def labels_by(by: str, cases: Cases) -> dict[Subject, str]:
    """Take a column of `cases.csv`, or else one of `summary.csv`. A case's results may differ in it."""
    results = (result for case in cases.values() for result in case.results)
    listed = {title: name for name, title in list_titles(results, COLUMNS).items()}
    offered = [*listed, "specimen", *_OF_RESULTS]
    if not (matches := [column for column in [*offered, *COLUMNS] if name_key(column) == name_key(by)]):
        raise UsageError(
            f"--by {by}: no such column. Give one of cases.csv, or of these: {', '.join(offered)}."
        )
    column = by if by in matches else matches[0]

    def label(case: Case) -> str:
        if column in COLUMNS:
            return "" if case.row[column] is None else str(case.row[column])
        values = (
            each.extra.get(listed[column]) if column in listed else each[column] for each in case.results
        )
        texts = (f"{value:.3g}" if isinstance(value, float) else value for value in values if value)
        found = {name_key(text): text for text in texts}
        return "(several)" if len(found) > 1 else next(iter(found.values()), "")

    return {subject: label(case) for subject, case in cases.items()}


def grouped(labels: Mapping[Subject, str]) -> Groups:
    """Return a group for each label. Many numbers make quartiles, and of many words the rare are joined."""
    spellings = Spellings()
    named = {subject: spellings.first(label) for subject, label in labels.items() if label}
    counts = Counter(named.values())
    numbers = {label: float(label.replace(",", ".")) for label in counts if PLAIN_NUMBER.fullmatch(label)}
    order = sorted(counts, key=lambda label: (numbers.get(label, np.inf), label.casefold()))
    group_of = {label: label for label in order}
    if len(numbers) > MOST_NUMBERED_GROUPS:
        cuts = np.percentile([numbers[label] for label in named.values() if label in numbers], [25, 50, 75])
        for _, run in groupby(order[: len(numbers)], lambda label: np.searchsorted(cuts, numbers[label])):
            if len(inside := list(run)) > 1:
                group_of |= dict.fromkeys(inside, f"{inside[0]} to {inside[-1]}")
    words = [label for label, _ in counts.most_common() if label not in numbers]
    rare = set(words[MOST_GROUPS - 1 :]) if len(words) > MOST_GROUPS else set()
    members: dict[str, list[Subject]] = {group_of[label]: [] for label in order if label not in rare}
    others, empty = list[Subject](), [subject for subject in labels if subject not in named]
    for subject, label in named.items():
        (others if label in rare else members[group_of[label]]).append(subject)
    groups = [*members.items(), (f"({len(rare)} others)", others), ("(empty)", empty)]
    return [(label, subjects) for label, subjects in groups if subjects]
