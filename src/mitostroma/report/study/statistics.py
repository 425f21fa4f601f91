"""Agreement between raters, each statistic with its 95 % confidence interval."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtri, stdtrit

Values = NDArray[np.float64]

_Z = 1.959964


@dataclass(frozen=True)
class Statistic:
    """`None` where the data do not define it."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def icc(ratings: Values) -> Statistic:
    """Return ICC(2,1), the absolute agreement of single raters. Rows are subjects, and columns raters.

    Shrout and Fleiss, Psychol Bull 1979;86:420–428.
    """
    n, k = ratings.shape
    if n < 2 or not np.ptp(ratings):
        return Statistic()
    by_subject, by_rater, mean = ratings.mean(axis=1), ratings.mean(axis=0), ratings.mean()
    subjects = k * ((by_subject - mean) ** 2).sum() / (n - 1)  # mean squares
    raters = n * ((by_rater - mean) ** 2).sum() / (k - 1)
    error = ((ratings - by_subject[:, None] - by_rater + mean) ** 2).sum() / ((n - 1) * (k - 1))
    if (total := subjects + (k - 1) * error + k * (raters - error) / n) <= 1e-12 * ratings.var():
        return Statistic()
    value = float((subjects - error) / total)
    if value > 1 - 1e-12:
        return Statistic(1.0, 1.0, 1.0)
    of_raters, of_error = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    with np.errstate(all="ignore"):
        # Satterthwaite's degrees of freedom.
        freedom = (of_raters + of_error) ** 2 / (of_raters**2 / (k - 1) + of_error**2 / ((n - 1) * (k - 1)))
        f_low, f_high = fdtri(n - 1, freedom, 0.975), fdtri(freedom, n - 1, 0.975)
        rest = k * raters + (k * n - k - n) * error
        low = n * (subjects - f_low * error) / (f_low * rest + n * subjects)
        high = n * (f_high * subjects - error) / (rest + n * f_high * subjects)
    if not low <= value <= high:  # the approximation fails where raters agree far less than by chance
        return Statistic(value)
    return Statistic(value, float(low), float(high))


def bland_altman(differences: Values) -> tuple[Statistic, Statistic, Statistic]:
    """Return the mean difference, and the lower and upper limits that hold 95 % of differences.

    Bland and Altman, Lancet 1986;327:307–310.
    """
    n, bias = len(differences), float(differences.mean())
    if n < 2:
        return Statistic(bias), Statistic(), Statistic()
    deviation = float(differences.std(ddof=1))
    margin = float(stdtrit(n - 1, 0.975)) * deviation / n**0.5
    lower, upper = (_around(bias + side * _Z * deviation, 3**0.5 * margin) for side in (-1, 1))
    return _around(bias, margin), lower, upper


def weighted_kappa(table: NDArray[np.int64], *, power: int) -> Statistic:
    """Return kappa with linear (1) or quadratic (2) weights, from the counts of each pair of ordered scores.

    Its variance is that of Fleiss, Cohen and Everitt, Psychol Bull 1969;72:323–327.
    """
    n, scores = int(table.sum()), np.arange(len(table))
    weights = 1 - (np.abs(scores - scores[:, None]) / scores[-1]) ** power
    shares = table / n
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    chance = rows @ weights @ columns
    if n < 2 or chance > 1 - 1e-12:
        return Statistic()
    value = float(((weights * shares).sum() - chance) / (1 - chance))
    influence = weights - ((weights @ columns)[:, None] + rows @ weights) * (1 - value)
    variance = ((shares * influence**2).sum() - (value - chance * (1 - value)) ** 2) / (n * (1 - chance) ** 2)
    margin = _Z * max(float(variance), 0) ** 0.5
    return Statistic(value, max(value - margin, -1), min(value + margin, 1))


def _around(value: float, margin: float) -> Statistic:
    return Statistic(value, value - margin, value + margin)
