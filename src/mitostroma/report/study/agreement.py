"""Each pair of raters on each measurement that both have given."""

from collections.abc import Iterator, Mapping
from itertools import combinations, product

import numpy as np

from mitostroma.report.plots import INK, Plot, Series
from mitostroma.report.study.scales import SCALES, Ratings
from mitostroma.report.study.statistics import bland_altman, icc, weighted_kappa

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
        if not self.subjects:
            return
        if size := len(self.scale.levels):
            rows, columns = self.values.astype(np.int64).T - 1
            self.confusion = np.bincount(size * rows + columns, minlength=size**2).reshape(size, size)
            self.linear_kappa = weighted_kappa(self.confusion, power=1)
            self.estimates = {"weighted_kappa": weighted_kappa(self.confusion, power=2)}
        else:
            bias, *self.limits = bland_altman(self.differences)
            self.estimates = {"icc": icc(self.values), "bias": bias}

    @property
    def plot(self) -> Plot:
        """Bland and Altman's, with the mean difference and the limits of agreement."""
        means = self.values.mean(axis=1)
        series = [Series("dots", np.column_stack([means, self.differences]))]
        for level in (bias := self.estimates["bias"], *self.limits):
            ends = [(means.min(), level.value), (means.max(), level.value)]
            series.append(Series("line" if level is bias else "dashes", ends, INK))
        return Plot(series, "Mean of the two", f"{self.first} − {self.second}", covering=[(means[0], 0)])

    def rows(self) -> Iterator[dict[str, object]]:
        """Yield its rows of `agreement.csv`."""
        for statistic, estimate in self.estimates.items():
            numbers = (None if each is None else round(each, 6) + 0.0 for each in vars(estimate).values())
            cells = (self.measurement, self.first, self.second, len(self.subjects), statistic, *numbers)
            yield dict(zip(COLUMNS, cells, strict=True))


def compare(raters: Mapping[str, Ratings]) -> list[Comparison]:
    pairs = product(SCALES, combinations(raters, 2))
    comparisons = (Comparison(name, first, second, raters) for name, (first, second) in pairs)
    return [each for each in comparisons if each.subjects]
