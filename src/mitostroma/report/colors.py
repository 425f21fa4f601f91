"""One set of colors for QuPath, the report and the viewer, told apart with any color vision."""

import numpy as np
from numpy.typing import NDArray

from mitostroma.raster import Tissue

COLORS = {
    "Epithelium": (213, 94, 0),
    "Stroma": (86, 180, 233),
    "Other": (200, 190, 110),
    "Tumor bed": (30, 30, 30),
    "Stroma field": (0, 70, 170),
    "Hot spot": (0, 130, 70),
    "Mitosis": (255, 225, 0),
}
CLASS_NAMES = {Tissue.EPITHELIUM: "Epithelium", Tissue.STROMA: "Stroma", Tissue.OTHER: "Other"}
PALETTE = np.array([(0, 0, 0, 0), *((*COLORS[name], 255) for name in CLASS_NAMES.values())], np.uint8)


def tissue_colors(labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return RGBA for each label. Glass is transparent."""
    return PALETTE[labels]
