"""One set of colors for QuPath, the report and the viewer."""

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Cell, Lesion, Tissue

COLORS = {
    **{row.title: row.color for row in (*Tissue.rows(), *Lesion.rows(), *Cell.rows())},
    "Tumor bed": (30, 30, 30),
    "Stroma field": (0, 70, 170),
    "Hot spot": (0, 130, 70),
    "Mitosis": (0, 255, 255),  # far from H&E and from every class
}
# Lines also differ in their dashes, and regions in their hatching, for any color vision and for grey print.
DASHES = {"Tumor bed": "none", "Stroma field": "10 7", "Hot spot": "none"}
NOT_INVASIVE = [row for row in Lesion.rows() if not row.is_bed]
HATCH_ANGLES = {row.title: 45 + 180 * at / len(NOT_INVASIVE) for at, row in enumerate(NOT_INVASIVE)}
PALETTE = np.array([(*row.color, 255 * bool(row)) for row in Tissue], np.uint8)


def tissue_colors(labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return RGBA for each label. Glass is transparent."""
    return PALETTE[labels]
