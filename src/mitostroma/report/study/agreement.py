"""Each pair of raters on each measurement that both have given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from mitostroma.report.plots import INK, Plot, Series
from mitostroma.report.study.scales import SCALES, Ratings, RatingScale, Subject
from mitostroma.report.study.statistics import (
    BlandAltman,
    Statistic,
    Values,
    bland_altman,
    icc,
    weighted_kappa,
)

COLUMNS = ("figure", "first", "second", "n", "statistic", "value", "low", "high")


@dataclass(frozen=True)
class Comparison:
    measurement: str
    first: str
    second: str
    subjects: list[Subject]
    values: Values  # a row per subject: the first's and the second's
    one_only: int  # subjects that both have seen, and only one has measured

    @property
    def scale(self) -> RatingScale:
        return SCALES[self.measurement]

    @property
    def differences(self) -> Values:
        return self.values[:, 0] - self.values[:, 1]

    @property
    def icc(self) -> Statistic:
        return icc(self.values)

    @property
    def bland_altman(self) -> BlandAltman:
        return bland_altman(self.differences)

    @property
    def confusion(self) -> NDArray[np.int64]:
        """The first's scores are its rows."""
        (first, second), size = self.values.astype(np.int64).T - 1, len(self.scale.levels)
        return np.bincount(size * first + second, minlength=size**2).reshape(size, size)

    def kappa(self, power: int = 2) -> Statistic:
        return weighted_kappa(self.confusion, power=power)

    @property
    def discordant(self) -> list[tuple[Subject, Values]]:
        """The widest gap comes first."""
        gaps = np.abs(self.differences)
        return [
            (self.subjects[at], self.values[at]) for at in np.argsort(-gaps, kind="stable") if gaps[at] > 1e-9
        ]

    @property
    def plot(self) -> Plot:
        """Bland and Altman's, with the mean difference and the limits of agreement."""
        means = self.values.mean(axis=1)
        series = [Series("dots", np.column_stack([means, self.differences]))]
        for name, level in vars(self.bland_altman).items():
            ends = [(means.min(), level.value), (means.max(), level.value)]
            series.append(Series("line" if name == "bias" else "dashes", ends, INK))
        return Plot(series, "Mean of the two", f"{self.first} − {self.second}", covering=[(means[0], 0)])

    def rows(self) -> Iterator[dict[str, object]]:
        """Yield its rows of `agreement.csv`."""
        if self.scale.levels:
            estimates = {"weighted_kappa": self.kappa()}
        else:
            estimates = {"icc": self.icc, "bias": self.bland_altman.bias}
        for statistic, estimate in estimates.items():
            numbers = (None if each is None else round(each, 6) + 0.0 for each in vars(estimate).values())
            cells = (self.measurement, self.first, self.second, len(self.subjects), statistic, *numbers)
            yield dict(zip(COLUMNS, cells, strict=True))


def compare(raters: Mapping[str, Ratings]) -> list[Comparison]:
    comparisons = []
    for name, (first, second) in product(SCALES, combinations(raters, 2)):
        one, other = raters[first], raters[second]
        seen = {each: (one[each].get(name), other[each].get(name)) for each in one if each in other}
        if both := {subject: pair for subject, pair in seen.items() if None not in pair}:
            one_only = sum(pair.count(None) == 1 for pair in seen.values())
            values = np.array([*both.values()], float)
            comparisons.append(Comparison(name, first, second, list(both), values, one_only))
    return comparisons
