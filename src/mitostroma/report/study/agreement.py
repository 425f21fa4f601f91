"""Each pair of raters on each measurement that both have given."""

from collections.abc import Iterator, Mapping
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from mitostroma.report.plots import INK, Plot, Series
from mitostroma.report.study.scales import SCALES, Ratings
from mitostroma.report.study.statistics import Statistic, bland_altman, icc, weighted_kappa

COLUMNS = ("figure", "first", "second", "n", "statistic", "value", "low", "high")


class Comparison:
    def __init__(self, measurement: str, first: str, second: str, raters: Mapping[str, Ratings]) -> None:
        self.measurement, self.scale = measurement, SCALES[measurement]
        self.first, self.second = first, second
        one, other = raters[first], raters[second]
        seen = {at: (one[at].get(measurement), other[at].get(measurement)) for at in one if at in other}
        self.subjects = [subject for subject, pair in seen.items() if None not in pair]
        self.one_only = sum(pair.count(None) == 1 for pair in seen.values())  # although both have seen them
        self.values = np.array([seen[subject] for subject in self.subjects], float).reshape(-1, 2)
        self.differences = self.values[:, 0] - self.values[:, 1]
        gaps = np.abs(self.differences)
        widest_first = np.argsort(-gaps, kind="stable")
        self.discordant = [(self.subjects[at], self.values[at]) for at in widest_first if gaps[at] > 1e-9]
        if self.subjects and not self.scale.levels:
            self.icc, self.bland_altman = icc(self.values), bland_altman(self.differences)

    @property
    def confusion(self) -> NDArray[np.int64]:
        """The first's scores are its rows."""
        (first, second), size = self.values.astype(np.int64).T - 1, len(self.scale.levels)
        return np.bincount(size * first + second, minlength=size**2).reshape(size, size)

    def kappa(self, power: int = 2) -> Statistic:
        return weighted_kappa(self.confusion, power=power)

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
    pairs = product(SCALES, combinations(raters, 2))
    comparisons = (Comparison(name, first, second, raters) for name, (first, second) in pairs)
    return [each for each in comparisons if each.subjects]
