"""The paper's figures 3 to 7, from our models."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scores import Score

from mitostroma.classes import Tissue
from mitostroma.datasets import Sample, read_image, read_mask
from mitostroma.evaluation import Predictor
from mitostroma.evaluation.tally import THRESHOLDS
from mitostroma.measure.patch_score import MAX_SCORE, confidence_score
from mitostroma.models.folder import Model
from mitostroma.report.patch_scores import BIN_EDGES, score_colors

# As in the paper's Fig. 3, by `Tissue` value.
MAP_COLORS = {
    "unlabelled or glass": "#000000",
    "epithelium": "#d02020",
    "stroma": "#20a040",
    "other": "#e0c030",
}
MAP_COLUMNS = 5
MAP_RGB = np.array([list(bytes.fromhex(color[1:])) for color in MAP_COLORS.values()], np.uint8)


def side_by_side(sample: Sample, models: Mapping[str, Model], path: Path, *, with_data: bool) -> None:
    """Fig. 3: an image, its labels, and each model's map of the labelled pixels with its accuracy."""
    mask = read_mask(sample)
    panels = {sample.image.name: read_image(sample), "labels": MAP_RGB[mask]} if with_data else {}
    scored = np.isin(mask, (Tissue.EPITHELIUM, Tissue.STROMA))
    for title, model in models.items():
        called = Predictor(model)(sample).tissue
        called = 0 * mask if called is None else called * (mask > 0)
        panels[f"{title}: {100 * (called == mask)[scored].mean():.0f} %"] = MAP_RGB[called]
    rows = -(-len(panels) // MAP_COLUMNS)
    figure = Figure(figsize=(3 * MAP_COLUMNS, 0.4 + 2.2 * rows), layout="constrained")
    for place, (title, rgb) in enumerate(panels.items(), 1):
        figure.add_subplot(rows, MAP_COLUMNS, place, title=title, xticks=[], yticks=[]).imshow(rgb)
    legend = [Patch(color=color, label=name) for name, color in MAP_COLORS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=75)


def heat_maps(samples: list[Sample], models: Mapping[str, Model], path: Path, *, with_data: bool) -> None:
    """Fig. 4: patches, each with every model's scores over it."""
    figure = Figure(figsize=(2.2 * (1 + len(models)), 2.4 * len(samples)), layout="constrained")
    grid = figure.subplots(
        len(samples), 1 + len(models), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for row, sample in zip(grid, samples, strict=True):
        caption = f"{sample.image.name}\n{sample.label}"
        if with_data:
            row[0].imshow(read_image(sample))
            row[0].set_title(caption, fontsize=9)
        else:
            row[0].text(0.5, 0.5, caption, ha="center", va="center")
            row[0].set_axis_off()
    for column, (title, model) in zip(grid.T[1:], models.items(), strict=True):
        for axes, found in zip(column, map(Predictor(model), samples), strict=True):
            if found.patch_epithelium is not None:
                axes.imshow(score_colors(np.nan_to_num(confidence_score(found.epithelium))))
                axes.set_title(f"{title}\nscore {confidence_score(found.patch_epithelium):.2f}", fontsize=9)
    figure.savefig(path, dpi=75)


def roc_curves(scores: list[Score], path: Path) -> None:
    """Fig. 5: a panel per cohort."""
    cohorts = list(dict.fromkeys(score.cohort for score in scores))
    methods = list(dict.fromkeys(score.entry.method for score in scores))
    figure = Figure(figsize=(4.6 * len(cohorts), 4.6), layout="constrained")
    for axes, cohort in zip(figure.subplots(1, len(cohorts), squeeze=False)[0], cohorts, strict=True):
        for score in (score for score in scores if score.cohort == cohort and "auc" in score.estimates):
            curve = score.total.curve()
            axes.plot(
                [1, *curve.false / curve.negatives, 0],
                [1, *curve.recall, 0],
                "--" if score.entry.variant == "modern" else "-",
                color=f"C{methods.index(score.entry.method)}",
                linewidth=1,
                label=score.entry.title,
            )
        axes.set(title=cohort, xlabel="False positive rate", ylabel="True positive rate (epithelium)")
        axes.legend(fontsize=8, frameon=False, loc="lower right")
    figure.savefig(path, dpi=85)


def score_histogram(score: Score, path: Path) -> None:
    """Fig. 6: how many patches of each class have each score."""
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.add_subplot(title=f"{score.entry.title}, {score.cohort}", xlabel="Score", ylabel="Patches")
    scores = confidence_score([0, *THRESHOLDS])  # where each bin of a tally starts
    axes.hist(
        [scores, scores],
        BIN_EDGES,
        weights=[score.total.negatives, score.total.positives],
        color=score_colors([-MAX_SCORE, MAX_SCORE]) / 255,
        label=["labelled stroma", "labelled epithelium"],
    )
    axes.legend(frameon=False, loc="upper center")
    figure.savefig(path, dpi=85)


def auc_by_window(scores: list[Score], path: Path) -> None:
    """Fig. 7."""
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="Window side, px", ylabel="AUC")
    cohorts = list(dict.fromkeys(score.cohort for score in scores))
    for cohort, method in sorted({(score.cohort, score.entry.method) for score in scores}):
        rows = [score for score in scores if (score.cohort, score.entry.method) == (cohort, method)]
        points = sorted((row.entry.window_px, row.estimates["auc"].value) for row in rows)
        axes.plot(
            *zip(*points, strict=True),
            "o--" if method.endswith("svm") else "o-",
            color=f"C{cohorts.index(cohort)}",
            label=f"{cohort}, {method}",
        )
    axes.legend(fontsize=8, frameon=False)
    figure.savefig(path, dpi=85)
