"""Each pair of raters on each figure that both have given."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mitostroma.report.study.scales import SCALES, Scale
from mitostroma.report.study.statistics import (
    BlandAltman,
    Estimate,
    Values,
    bland_altman,
    icc,
    weighted_kappa,
)

Subject = tuple[str, str]  # case and specimen
Ratings = Mapping[Subject, Mapping[str, float]]  # one rater's, by figure

COLUMNS = ("figure", "first", "second", "n", "statistic", "value", "low", "high")
DISCORDANT_SHOWN = 5


@dataclass(frozen=True)
class Comparison:
    figure: str
    first: str
    second: str
    subjects: list[Subject]
    values: Values  # a row per subject: the first's and the second's

    @property
    def scale(self) -> Scale:
        return SCALES[self.figure]

    @property
    def differences(self) -> Values:
        return self.values[:, 0] - self.values[:, 1]

    @property
    def icc(self) -> Estimate:
        return icc(self.values)

    @property
    def bland_altman(self) -> BlandAltman:
        return bland_altman(self.differences)

    @property
    def confusion(self) -> NDArray[np.int64]:
        """The first's scores are its rows."""
        first, second = self.values.astype(np.int64).T - 1
        return np.bincount(3 * first + second, minlength=9).reshape(3, 3)

    def kappa(self, power: int = 2) -> Estimate:
        return weighted_kappa(self.confusion, power=power)

    @property
    def most_discordant(self) -> list[tuple[Subject, float, float]]:
        gaps = np.abs(self.differences)
        worst = np.argsort(-gaps, kind="stable")[:DISCORDANT_SHOWN]
        return [(self.subjects[at], *self.values[at]) for at in worst if gaps[at] > 1e-9]

    def rows(self) -> Iterator[dict[str, object]]:
        """Yield its rows of `agreement.csv`."""
        if self.scale.is_ordinal:
            estimates = {"weighted_kappa": self.kappa()}
        else:
            estimates = {"icc": self.icc, "bias": self.bland_altman.bias}
        for statistic, estimate in estimates.items():
            numbers = (None if each is None else round(each, 6) + 0.0 for each in vars(estimate).values())
            cells = (self.figure, self.first, self.second, len(self.subjects), statistic, *numbers)
            yield dict(zip(COLUMNS, cells, strict=True))


def compare(raters: Mapping[str, Ratings]) -> list[Comparison]:
    comparisons = []
    for figure in SCALES:
        given = {
            name: {subject: values[figure] for subject, values in ratings.items() if figure in values}
            for name, ratings in raters.items()
        }
        for first, second in combinations(given, 2):
            if shared := [subject for subject in given[first] if subject in given[second]]:
                values = np.array(
                    [(given[first][subject], given[second][subject]) for subject in shared], float
                )
                comparisons.append(Comparison(figure, first, second, shared, values))
    return comparisons
