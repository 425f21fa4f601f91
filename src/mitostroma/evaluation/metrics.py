"""From counts to figures, with intervals over cases. A figure that is undefined is None, never 0."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mitostroma.evaluation.tally import Tally

RESAMPLES = 1000

Values = dict[str, float | None]


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95 % interval, which takes at least two cases."""

    value: float
    low: float | None = None
    high: float | None = None


def ratio(above: float, below: float) -> float | None:
    return above / below if below > 0 else None


def binary_metrics(*, tp: float, fn: float, fp: float, tn: float) -> Values:
    """TPR is also called recall or sensitivity, TNR specificity, and PPV precision."""
    tp, fn, fp, tn = float(tp), float(fn), float(fp), float(tn)  # products of pixel counts overflow int64
    return {
        "accuracy": ratio(tp + tn, tp + fn + fp + tn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "tpr": ratio(tp, tp + fn),
        "tnr": ratio(tn, tn + fp),
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
        "fpr": ratio(fp, fp + tn),
        "fdr": ratio(fp, fp + tp),
        "fnr": ratio(fn, fn + tp),
        "mcc": ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
    }


def area_under_roc(tally: Tally) -> float | None:
    """The chance that a positive outscores a negative, with ties as half."""
    outscored = np.cumsum(tally.negatives) - tally.negatives / 2
    return ratio(float(tally.positives @ outscored), float(tally.positives.sum() * tally.negatives.sum()))


def average_precision(tally: Tally) -> float | None:
    """The mean over positives of the precision at their score; one that has no score adds 0."""
    curve = tally.curve()
    return ratio(float(tally.positives[1:] @ np.nan_to_num(curve.precision)), curve.positives)


def estimate(
    cases: Sequence[Tally], figures: Callable[[Tally], Values], baseline: Sequence[Tally] | None = None
) -> dict[str, Estimate]:
    """Return each defined figure of the pooled cases, with a percentile bootstrap over them.

    With another model's tallies of the same cases as `baseline`, return the paired differences from those.
    """
    poolings = _poolings(cases, figures)
    if baseline is not None:
        poolings = [
            {
                name: value - other
                for name, value in own.items()
                if value is not None and (other := others.get(name)) is not None
            }
            for own, others in zip(poolings, _poolings(baseline, figures), strict=True)
        ]
    whole, resampled, without_one = poolings[0], poolings[1 : 1 + RESAMPLES], poolings[1 + RESAMPLES :]
    estimates = {}
    for name, value in whole.items():
        if value is None:
            continue
        # A figure that one case alone carries, such as that of a rare label, would seem certain.
        if resampled and all(values.get(name) is not None for values in without_one):
            defined = [other for values in resampled if (other := values.get(name)) is not None]
            estimates[name] = Estimate(value, *np.percentile(defined, [2.5, 97.5]).tolist())
        else:
            estimates[name] = Estimate(value)
    return estimates


def _poolings(cases: Sequence[Tally], figures: Callable[[Tally], Values]) -> list[Values]:
    """Return the figures of all cases, then those of each seeded resample, then those without each case."""
    names = sorted({name for case in cases for name in case.counts})
    table = np.array(
        [
            np.concatenate([[case.counts.get(name, 0) for name in names], case.positives, case.negatives])
            for case in cases
        ]
    )

    def pooled(row: np.ndarray) -> Values:
        counts = defaultdict(float, zip(names, row[: len(names)].tolist(), strict=True))
        return figures(Tally(counts, *np.split(row[len(names) :], 2)))

    total = table.sum(axis=0)
    weights = np.random.default_rng(0).multinomial(len(cases), [1 / len(cases)] * len(cases), RESAMPLES)
    rows = [total, *(weights.astype(float) @ table), *(total - table)] if len(cases) > 1 else [total]
    return [pooled(row) for row in rows]
