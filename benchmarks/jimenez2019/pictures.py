"""Learning curves and mask galleries."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mitostroma.inputs.tables import read_table

GALLERY_PATCHES = 12


def draw_curves(out: Path) -> None:
    """Draw every training side by side: losses above, validation figures below."""
    tables = sorted(out.glob("*/curves.csv"))
    if not tables:
        return
    figure = Figure(figsize=(2.3 * len(tables), 4.4), layout="constrained")
    grid = figure.subplots(2, len(tables), squeeze=False, sharex="col")
    for path, (losses, figures) in zip(tables, grid.T, strict=True):
        rows = read_table(path, required=("step", "measure", "value"))
        for measure in dict.fromkeys(row.text("measure") for row in rows):
            points = [
                (row.number("step"), row.number("value")) for row in rows if row.text("measure") == measure
            ]
            (losses if "loss" in measure else figures).plot(*zip(*points, strict=True), label=measure)
        losses.set_title(path.parent.name, fontsize=10)
        figures.set_xlabel("step")
        for axes in (losses, figures):
            axes.legend(fontsize=8)
            axes.tick_params(labelsize=8)
    figure.savefig(out / "curves.png", dpi=80)


def draw_gallery(path: Path, title: str, strips: dict[str, NDArray[Any]]) -> None:
    """Draw patches taken at even steps, not picked, with each kind of image in a row."""
    shown = np.unique(np.linspace(0, min(map(len, strips.values())) - 1, GALLERY_PATCHES).astype(int))
    figure = Figure(figsize=(len(shown) + 2, len(strips) + 0.4), layout="constrained")
    figure.suptitle(title.replace("`", ""))
    for axes, (name, images) in zip(figure.subplots(len(strips)), strips.items(), strict=True):
        axes.imshow(np.hstack(list(images[shown])), cmap="gray", vmin=0, vmax=1)
        axes.set_ylabel(name.replace("`", ""), rotation=0, ha="right")
        axes.set(xticks=[], yticks=[])
    figure.savefig(path, dpi=90, bbox_inches="tight")
