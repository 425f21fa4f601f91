"""From counts to measurements, with intervals over cases. An undefined one is None or absent, never 0."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mitostroma.evaluation.tally import Counts, Tally

RESAMPLES = 1000

Values = dict[str, float | None]


@dataclass(frozen=True)
class Estimate:
    """A measurement with its 95 % interval, which takes at least two cases."""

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


def measure_two_classes(tally: Tally) -> Values:
    tp, fn, fp, tn = (tally.counts[name] for name in ("tp", "fn", "fp", "tn"))
    values = binary_metrics(tp=tp, fn=fn, fp=fp, tn=tn)
    if not (tp + fn and fp + tn):
        # With one class in the labels these are 0 or 1 whatever the model does, or flatter it.
        values |= dict.fromkeys(("f1", "ppv", "npv", "fdr"))
    values |= {"precision": values["ppv"], "recall": values["tpr"], "auc": area_under_roc(tally)}
    return values | tally.ratios()


def average_precision(tally: Tally) -> float | None:
    """The mean over positives of the precision at their score; one that has no score adds 0."""
    curve = tally.curve()
    return ratio(float(tally.positives[1:] @ np.nan_to_num(curve.precision)), curve.positives)


def estimate(
    cases: Sequence[Tally], measure: Callable[[Tally], Values], baseline: Sequence[Tally] | None = None
) -> dict[str, Estimate]:
    """Return each defined measurement of the pooled cases, with a percentile bootstrap over them.

    With another model's tallies of the same cases as `baseline`, return the paired differences from those.
    """
    poolings = _poolings(cases, measure)
    if baseline is not None:
        others = _poolings(baseline, measure)
        poolings = {name: values - others[name] for name, values in poolings.items() if name in others}
    estimates = {}
    for name, values in poolings.items():
        (whole,), resampled, without_one = np.split(values, [1, 1 + RESAMPLES])
        # A measurement that one case alone carries, such as that of a rare label, would seem certain.
        has_interval = len(resampled) and not np.isnan(without_one).any()
        ends = np.nanpercentile(resampled, [2.5, 97.5]).tolist() if has_interval else ()
        if not np.isnan(whole):
            estimates[name] = Estimate(float(whole), *ends)
    return estimates


def _poolings(cases: Sequence[Tally], measure: Callable[[Tally], Values]) -> dict[str, Counts]:
    """Measure all cases, then each seeded resample, then the rest without each case. Undefined is NaN."""
    names = sorted({name for case in cases for name in case.counts})
    table = np.array(
        [
            np.concatenate([[case.counts.get(name, 0) for name in names], case.positives, case.negatives])
            for case in cases
        ]
    )

    def pooled(row: np.ndarray) -> Values:
        counts = defaultdict(float, zip(names, row[: len(names)].tolist(), strict=True))
        return measure(Tally(counts, *np.split(row[len(names) :], 2)))

    total = table.sum(axis=0)
    weights = np.random.default_rng(0).multinomial(len(cases), [1 / len(cases)] * len(cases), RESAMPLES)
    rows = [total, *(weights.astype(float) @ table), *(total - table)] if len(cases) > 1 else [total]
    measured = list(map(pooled, rows))
    return {name: np.array([values.get(name) for values in measured], float) for name in measured[0]}
