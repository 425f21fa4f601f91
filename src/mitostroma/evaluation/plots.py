"""One cohort's curves, with a color for each model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

import numpy as np

from mitostroma.evaluation.cohorts import Evaluation
from mitostroma.evaluation.metrics import ratio
from mitostroma.report.plots import COLORS, Plot, Series

LEAST_FALSE_SHOWN_PER_MM2 = 10

Panel = tuple[str, str, Any, Any]  # the titles of x and y, and the points of the line and of the dots


def plot_cohort(evaluations: Mapping[str, Evaluation]) -> list[Plot]:
    panels = defaultdict(list)
    for (name, evaluation), color in zip(evaluations.items(), cycle(COLORS)):
        for x_title, y_title, line, dots in (*_curves(evaluation), *_bias(evaluation)):
            panels[x_title, y_title] += [Series("line", line, color, name), Series("dots", dots, color)]
    return [
        Plot(series, *titles, covering=[(0, 0), (1, 1)], tall_px=240) for titles, series in panels.items()
    ]


def _curves(evaluation: Evaluation) -> Iterator[Panel]:
    """A dot marks what the model does as it stands."""
    total, values = evaluation.total, evaluation.values
    curve, recall = total.curve(), values.get("recall")
    if not curve.positives:
        return
    if evaluation.kind == "points":  # a field has no count of negatives, so false mitoses go by area
        line = np.column_stack([curve.false / (total.counts["counted_mm2"] or np.nan), curve.recall])
        shown = line[:, 0] <= max(LEAST_FALSE_SHOWN_PER_MM2, 4 * (values["false_per_mm2"] or 0))
        yield (
            "False mitoses per mm²",
            "Recall (free-response ROC)",
            line[shown],
            (values["false_per_mm2"], recall),
        )
    elif curve.negatives:
        ends = [(1, 1), *zip(curve.false / curve.negatives, curve.recall, strict=True), (0, 0)]
        yield "False positive rate", "True positive rate (ROC)", ends, ()
    else:
        if evaluation.kind != "lesions":
            dot = evaluation.model.card.threshold, recall
            yield (
                "Threshold",
                "Recall (no negatives here)",
                np.column_stack([curve.thresholds, curve.recall]),
                dot,
            )
        return
    yield (
        "Recall",
        "Precision",
        np.column_stack([curve.recall, curve.precision]),
        (recall, values.get("precision")),
    )


def _bias(evaluation: Evaluation) -> Iterator[Panel]:
    """The line is where found and labelled are equal."""
    cases = [case.counts for case in evaluation.cases.values()]
    if evaluation.kind == "points":
        counts = [(case["tp"] + case["fn"], case["tp"] + case["fp"]) for case in cases]
        yield "Labelled", "Mitoses found per case", [(0, 0), [np.max(counts)] * 2], counts
    elif evaluation.kind == "masks":
        labelled = [(case["tn"] + case["fp"], case["tp"] + case["fn"]) for case in cases]
        called = [(case["called_stroma"], case["called_epithelium"]) for case in cases]
        shares = [
            [ratio(100 * stroma, stroma + rest) for stroma, rest in side] for side in (labelled, called)
        ]
        yield "Labelled", "Stroma found per case, %", [(0, 0), (100, 100)], list(zip(*shares, strict=True))
