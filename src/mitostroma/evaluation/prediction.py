"""What a model said about one labelled image, and which kind of label it is held against."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.datasets import LESIONS_OF_LABEL, LOOKALIKE, MITOSIS, TISSUE_OF_LABEL, Sample
from mitostroma.geometry import Points
from mitostroma.models.card import Task
from mitostroma.models.interfaces import Detections

Kind = Literal["masks", "cells", "tiles", "patches", "points", "figures", "lesions"]

LABELS_NEEDED: dict[Task, str] = {
    "tissue": f"a mask, cells, or a label among {', '.join(TISSUE_OF_LABEL)}",
    "patch": "the label epithelium or stroma, or a mask",
    "lesion": f"a label among {', '.join(LESIONS_OF_LABEL)}",
    "mitosis": f"points, or the label {MITOSIS} or {LOOKALIKE}",
}


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Positions are in the pixels of the image as stored, and so are the maps of a row with a mask.

    Other maps span the image at any size. A refused image has nothing found.
    """

    size_px: tuple[int, int]  # width, height
    tissue: NDArray[np.uint8] | None = None  # `Tissue` values
    lesion: NDArray[np.uint8] | None = None  # `Lesion` values: invasive in the bed, else the region's kind
    epithelium: NDArray[np.float32] | None = None  # probability; NaN where nothing was analyzed
    patch_class: str | None = None
    patch_epithelium: float | None = None  # the mean probability
    points_px: Points = field(default_factory=lambda: np.zeros((0, 2)))  # also those below the threshold
    scores: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    threshold: float = 0  # the card's, which `score` fills in
    outlines_px: list[Points] | None = None
    nuclei: Detections | None = None
    area_mm2: float = 0  # the tissue analyzed
    counted_mm2: float = 0  # the part of it in which mitoses count
    seconds: float = 0
    refusal: str | None = None
    no_tissue: bool = False  # the refusal is that the image holds only glass


def kind_of(task: Task, sample: Sample) -> Kind | None:
    """Return None where the row has no label for this task."""
    if task == "mitosis":
        return "points" if sample.points else "figures" if sample.label in (MITOSIS, LOOKALIKE) else None
    if task == "lesion":
        return "lesions" if sample.label in LESIONS_OF_LABEL else None
    if sample.mask:
        return "masks"
    if sample.cells and task == "tissue":
        return "cells"
    tissue = TISSUE_OF_LABEL.get(sample.label or "")
    if task == "patch":
        return "patches" if tissue in (Tissue.EPITHELIUM, Tissue.STROMA) else None
    return "tiles" if tissue else None
