"""`metrics.csv`: a row per model and cohort."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mitostroma.classes import Cell
from mitostroma.datasets import LESIONS_OF_LABEL, TISSUE_OF_LABEL
from mitostroma.evaluation.cohorts import CONFUSION, Evaluation
from mitostroma.evaluation.metrics import Estimate
from mitostroma.inputs.tables import write_csv

Comparison = Mapping[str, Sequence[Evaluation]]  # by the model's name as the user gave it

TITLES = {
    "f1": "F1",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "average_precision": "Average precision",
    "count_bias_percent": "Bias of the count, %",
    "false_per_mm2": "False mitoses per mm²",
    "dice": "Dice of outlines",
    "recall_normal": "Recall, normal mitoses",
    "recall_atypical": "Recall, atypical mitoses",
    "stroma_percent_bias": "Bias of the stroma percentage, points",
    "stroma_percent_error": "Mean error of the stroma percentage, points",
    "epithelium_dice": "Dice, epithelium",
    "stroma_dice": "Dice, stroma",
    "called_neither": "Called neither",
    "tpr": "TPR (sensitivity)",
    "tnr": "TNR (specificity)",
    **{name: name.upper() for name in ("ppv", "npv", "fpr", "fdr", "fnr", "mcc", "auc")},
    "mean_f1": "Mean F1 of the cell classes",
    **{
        f"{row.key}_{name}": f"{title}, {row.key}"
        for name, title in (
            ("f1", "F1"),
            ("count_bias_percent", "Bias of the count in %"),
            ("count_r", "Correlation of the counts"),
        )
        for row in Cell.rows()
    },
    "tile_accuracy": "Tiles right by majority",
    **{f"right_{label}": f"Pixels right, {label}" for label in TISSUE_OF_LABEL},
    "lymphocytes_not_epithelium": "Lymphocytes not called epithelium",
    **{f"kept_{label}": f"Epithelium kept, {label.replace('_', ' ')}" for label in LESIONS_OF_LABEL},
}
HEADLINES = {
    "points": ("f1", "precision", "recall"),
    "figures": ("recall", "tnr"),
    "tiles": ("accuracy",),
    "masks": ("accuracy", "f1"),
    "cells": ("mean_f1", "epithelial_f1", "lymphocyte_f1", "stromal_f1"),
    "patches": ("accuracy", "f1"),
    "lesions": tuple(f"kept_{name}" for name in ("normal", "benign", "in_situ", "invasive", "malignant")),
}
ABOUT = ("model", "cohort", "split", "labels", "positive_class", "images", "cases", "refused")
COLUMNS = (
    *ABOUT,
    *(f"{name}{ending}" for name in TITLES for ending in ("", "_low", "_high")),
    *CONFUSION,
    *("threshold", "area_mm2", "seconds_per_mm2", "cases_trained_on", "model_sha256"),
)


def write_metrics(path: Path, comparison: Comparison) -> None:
    write_csv(path, COLUMNS, (_row(name, row) for name, rows in comparison.items() for row in rows))


def warnings_about(name: str, evaluation: Evaluation) -> list[str]:
    counts, warnings = evaluation.total.counts, []
    about = f"{name} on {evaluation.cohort}"
    if (seen := evaluation.cases_trained_on) and evaluation.split != "train":
        listed = ", ".join(seen[:10]) + (", …" if len(seen) > 10 else "")
        warnings.append(
            f"{about}: {len(seen)} of {len(evaluation.case_numbers)} {evaluation.split} cases are among the "
            f"model's training cases ({listed}), so its results are too good."
        )
    elif seen:
        warnings.append(f"{about}: these are the model's training cases, so its results are too good.")
    if counts["refused"]:
        warnings.append(
            f"{about}: {counts['refused']:.0f} of {counts['images']:.0f} images were refused and count as "
            f"all missed. The first: {evaluation.first_refusal}"
        )
    return warnings


def describe(found: Estimate | None) -> str:
    """Write a measurement and its interval for people to read."""
    if found is None:
        return ""
    digits = 3 if max(abs(number or 0) for number in vars(found).values()) <= 1 else 1
    interval = "" if found.low is None else f" ({found.low:.{digits}f} to {found.high:.{digits}f})"
    return f"{found.value:.{digits}f}{interval}"


def _row(name: str, evaluation: Evaluation) -> dict[str, object]:
    counts = evaluation.total.counts
    numbers = {"area_mm2": counts["area_mm2"], "seconds_per_mm2": evaluation.seconds_per_mm2}
    for key, found in evaluation.estimates.items():
        numbers |= {key: found.value, f"{key}_low": found.low, f"{key}_high": found.high}
    return {
        "model": name,
        "cohort": evaluation.cohort,
        "split": evaluation.split,
        "labels": evaluation.kind,
        "positive_class": evaluation.positive_class,
        "images": round(counts["images"]),
        "cases": len(evaluation.case_numbers),
        "refused": round(counts["refused"]),
        **{column: f"{number:.4f}" for column, number in numbers.items() if number is not None},
        **evaluation.confusion,
        "threshold": evaluation.model.card.threshold,
        "cases_trained_on": len(evaluation.cases_trained_on),
        "model_sha256": evaluation.model.sha256,
    }
