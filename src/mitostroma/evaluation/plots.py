"""One cohort's curves, with a color for each model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

import numpy as np

from mitostroma.evaluation.cohorts import Evaluation
from mitostroma.measure.score import stroma_percent
from mitostroma.report.plots import COLORS, INK, Plot, Series

LEAST_FALSE_SHOWN_PER_MM2 = 10

Panel = tuple[str, str, Any, Any]  # the titles of x and y, the line's xs and ys, and the dot


def plot_cohort(evaluations: Mapping[str, Evaluation]) -> list[Plot]:
    panels = defaultdict[tuple[str, str], list[Series]](list)
    for (name, evaluation), color in zip(evaluations.items(), cycle(COLORS)):
        for x_title, y_title, line, dot in _curves(evaluation):
            curve = Series("line", np.column_stack(line), color, name)
            panels[x_title, y_title] += [curve, Series("dots", dot, color)]
        for y_title, highest, dots in _bias(evaluation):
            equal = Series("dashes", [(0, 0), (highest, highest)], INK)
            panels["Labelled", y_title] += [equal, Series("dots", dots, color, name)]
    return [Plot(each, *titles, covering=[(0, 0), (1, 1)], tall_px=240) for titles, each in panels.items()]


def _curves(evaluation: Evaluation) -> Iterator[Panel]:
    """A dot marks what the model does as it stands."""
    total, values = evaluation.total, evaluation.values
    curve, recall = total.curve(), values.get("recall")
    if not curve.positives:
        return
    if evaluation.kind == "points":  # a field has no count of negatives, so false mitoses go by area
        rates, rate = curve.false / (total.counts["counted_mm2"] or np.nan), values["false_per_mm2"]
        rates[rates > max(LEAST_FALSE_SHOWN_PER_MM2, 4 * (rate or 0))] = np.nan
        yield "False mitoses per mm²", "Recall (free-response ROC)", (rates, curve.recall), (rate, recall)
    elif curve.negatives:
        line = [1, *curve.false / curve.negatives, 0], [1, *curve.recall, 0]
        yield "False positive rate", "True positive rate (ROC)", line, ()
    elif evaluation.kind != "lesions":
        threshold = evaluation.model.card.threshold
        yield "Threshold", "Recall (no negatives here)", (curve.thresholds, curve.recall), (threshold, recall)
    if curve.negatives or evaluation.kind == "points":
        yield "Recall", "Precision", (curve.recall, curve.precision), (recall, values.get("precision"))


def _bias(evaluation: Evaluation) -> Iterator[tuple[str, float, Any]]:
    cases = [case.counts for case in evaluation.cases.values()]
    if evaluation.kind == "points":
        counts = [(case["tp"] + case["fn"], case["tp"] + case["fp"]) for case in cases]
        yield "Mitoses found per case", np.max(counts), counts
    elif evaluation.kind == "masks":
        labelled = [stroma_percent(case["tp"] + case["fn"], case["tn"] + case["fp"]) for case in cases]
        called = [stroma_percent(case["called_epithelium"], case["called_stroma"]) for case in cases]
        yield "Stroma found per case, %", 100, list(zip(labelled, called, strict=True))
