"""The worst errors, kept as positions and small maps until the page is drawn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import MapClass, Tissue
from mitostroma.datasets import Sample
from mitostroma.datasets.loading import resize_labels
from mitostroma.geometry import Points

KEPT_PER_GALLERY = 12
MAP_PX = 360


@dataclass(frozen=True)
class Mistake:
    gallery: str
    badness: float
    sample: Sample
    caption: str
    point_px: tuple[float, float] | None = None  # show a crop around it, else the whole image
    outline_px: Points | None = None
    called: NDArray[np.uint8] | None = None  # from `shrunk`
    classes: type[MapClass] = Tissue  # of `called`


def shrunk(labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    factor = min(MAP_PX / max(labels.shape), 1)
    return resize_labels(labels, [max(round(side * factor), 1) for side in labels.shape])


def worst(mistakes: list[Mistake]) -> dict[str, list[Mistake]]:
    """Return the worst few of each gallery, worst first."""
    galleries: dict[str, list[Mistake]] = {}
    for mistake in sorted(mistakes, key=lambda mistake: (mistake.gallery, -mistake.badness)):
        galleries.setdefault(mistake.gallery, []).append(mistake)
    return {title: gallery[:KEPT_PER_GALLERY] for title, gallery in galleries.items()}
