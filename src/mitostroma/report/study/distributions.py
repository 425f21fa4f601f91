"""Each figure over the cases, in all and by group."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mitostroma.inputs.tables import Spellings
from mitostroma.inputs.tables.row import PLAIN_NUMBER
from mitostroma.report.study.agreement import Subject
from mitostroma.report.study.plots import Axis, histogram_path
from mitostroma.report.study.scales import SCALES, Scale
from mitostroma.report.study.statistics import Values

Rows = Mapping[Subject, Mapping[str, object]]
Groups = list[tuple[str, list[Subject]]]

MOST_GROUPS = 20
MOST_NUMBERED_GROUPS = 10


@dataclass(frozen=True)
class Spread:
    group: str
    values: Values
    missing: int
    histogram: str  # an SVG path

    @property
    def quartiles(self) -> list[float]:
        """With the least and the greatest value at its ends."""
        return list(np.percentile(self.values, [0, 25, 50, 75, 100]))

    @property
    def counts(self) -> list[int]:
        return [int((self.values == score).sum()) for score in (1, 2, 3)]


@dataclass(frozen=True)
class Distribution:
    column: str
    scale: Scale
    axis: Axis
    spreads: list[Spread]


def distributions(rows: Rows, groups: Groups) -> list[Distribution]:
    found = []
    for name, scale in SCALES.items():
        for column in (name, f"reviewed_{name}"):
            values = {subject: row[column] for subject, row in rows.items() if row.get(column) is not None}
            if not values:
                continue
            axis = Axis.covering(0, 100 if scale.unit == "%" else np.array([*values.values()]).max(), 12, 348)
            spreads = []
            for group, subjects in [("All", list(rows)), *groups]:
                own = np.array([values[subject] for subject in subjects if subject in values], float)
                path = histogram_path(own, axis, base_px=24, height_px=22) if len(own) else ""
                spreads.append(Spread(group, own, len(subjects) - len(own), path))
            found.append(Distribution(column, scale, axis, spreads))
    return found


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
        for quartile in range(4):
            inside = [
                label for label in order[: len(numbers)] if np.searchsorted(cuts, numbers[label]) == quartile
            ]
            group_of |= {label: _range(inside) for label in inside}
    words = [label for label, _ in counts.most_common() if label not in numbers]
    rare = set(words[MOST_GROUPS - 1 :]) if len(words) > MOST_GROUPS else set()
    members: dict[str, list[Subject]] = {group_of[label]: [] for label in order if label not in rare}
    others, empty = list[Subject](), [subject for subject in labels if subject not in named]
    for subject, label in named.items():
        (others if label in rare else members[group_of[label]]).append(subject)
    groups = [*members.items(), (f"({len(rare)} others)", others), ("(empty)", empty)]
    return [(label, subjects) for label, subjects in groups if subjects]


def _range(labels: Sequence[str]) -> str:
    return f"{labels[0]} to {labels[-1]}" if len(labels) > 1 else labels[0]
