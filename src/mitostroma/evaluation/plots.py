"""One cohort's curves, with a line per model."""

import io
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mitostroma.evaluation.cohorts import Evaluation
from mitostroma.evaluation.metrics import ratio
from mitostroma.evaluation.tally import Tally

UNIT = (-0.02, 1.02)
LINE_STYLES = ("-", "--", ":")


def plot_cohort(evaluations: Mapping[str, Evaluation]) -> bytes | None:
    """Return a PNG of ROC, precision-recall and bias, or None where the labels allow none of them."""
    first = next(iter(evaluations.values()))
    labels, panels = first.total.curve(), []
    if labels.positives and (labels.negatives or first.kind == "points"):
        panels += [_free_response if first.kind == "points" else _roc, _precision_recall]
    elif labels.positives and first.kind != "lesions":
        panels += [_recall_by_threshold]
    if first.kind in ("points", "masks"):
        panels += [_bias]
    if not panels:
        return None
    with matplotlib.rc_context({"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.25}):
        figure = Figure(figsize=(3.9 * len(panels), 3.9 + 0.22 * len(evaluations)), layout="constrained")
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            for number, evaluation in enumerate(evaluations.values()):
                panel(axes, evaluation, f"C{number}", LINE_STYLES[number // 10 % 3])
        lines = [Line2D([], [], color=f"C{n}", ls=LINE_STYLES[n // 10 % 3]) for n in range(len(evaluations))]
        figure.legend(
            lines, [f" {name[-60:]}" for name in evaluations], loc="outside lower left", frameon=False
        )
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=110)
    return png.getvalue()


def _roc(axes: Axes, evaluation: Evaluation, color: str, style: str) -> None:
    curve = evaluation.total.curve()
    axes.plot([1, *curve.false / curve.negatives, 0], [1, *curve.recall, 0], color=color, ls=style)
    axes.set(title="ROC", xlabel="False positive rate", ylabel="True positive rate", xlim=UNIT, ylim=UNIT)


def _free_response(axes: Axes, evaluation: Evaluation, color: str, style: str) -> None:
    """A field has no count of negatives, so false figures go by area."""
    total, values = evaluation.total, evaluation.values
    if area_mm2 := total.counts["counted_mm2"]:
        curve = total.curve()
        axes.plot(curve.false / area_mm2, curve.recall, color=color, ls=style)
        axes.plot(values["false_per_mm2"] or 0, values["recall"] or 0, "o", color=color)
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(title="ROC (free-response)", xlabel="False figures per mm²", ylabel="Recall", ylim=UNIT)


def _precision_recall(axes: Axes, evaluation: Evaluation, color: str, style: str) -> None:
    curve, values = evaluation.total.curve(), evaluation.values
    axes.plot(curve.recall, curve.precision, color=color, ls=style)
    if (precision := values.get("precision")) is not None:
        axes.plot(values["recall"] or 0, precision, "o", color=color)
    axes.set(title="Precision-recall", xlabel="Recall", ylabel="Precision", xlim=UNIT, ylim=UNIT)


def _recall_by_threshold(axes: Axes, evaluation: Evaluation, color: str, style: str) -> None:
    curve = evaluation.total.curve()
    axes.plot(curve.thresholds, curve.recall, color=color, ls=style)
    if threshold := evaluation.model.card.threshold:
        axes.plot(threshold, evaluation.values.get("recall") or 0, "o", color=color)
    axes.set(title="Recall (no negatives here)", xlabel="Threshold", ylabel="Recall", xlim=UNIT, ylim=UNIT)


def _bias(axes: Axes, evaluation: Evaluation, color: str, style: str) -> None:
    is_count = evaluation.kind == "points"
    pairs = np.array([(_counts if is_count else _stroma)(case) for case in evaluation.cases.values()], float)
    axes.plot(*pairs.T, "o", color=color, alpha=0.7, markersize=5)
    axes.axline((0, 0), slope=1, color="0.6", linewidth=0.8)
    axes.set(
        title="Mitoses per case" if is_count else "Stroma per case, %", xlabel="Labelled", ylabel="Found"
    )
    if not is_count:
        axes.set(xlim=(-2, 102), ylim=(-2, 102))


def _counts(case: Tally) -> tuple[float | None, float | None]:
    return case.counts["tp"] + case.counts["fn"], case.counts["tp"] + case.counts["fp"]


def _stroma(case: Tally) -> tuple[float | None, float | None]:
    counts = case.counts
    stroma, called = counts["tn"] + counts["fp"], counts["called_stroma"]
    return (
        ratio(100 * stroma, stroma + counts["tp"] + counts["fn"]),
        ratio(100 * called, called + counts["called_epithelium"]),
    )
