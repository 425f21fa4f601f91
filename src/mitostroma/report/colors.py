"""One set of colors for QuPath, the report and the viewer."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mitostroma.classes import Cell, Lesion, Tissue

COLORS = {
    **{row.title: row.color for row in (*Tissue.rows(), *Lesion.rows(), *Cell.rows())},
    "Tumor bed": (30, 30, 30),
    "Stroma field": (0, 70, 170),
    "Hot spot": (0, 130, 70),
    "Mitosis": (0, 255, 255),  # far from H&E and from every class
    # With the undecided candidates' cyan, these differ in hue and in lightness, and their rings in width.
    "Confirmed": (255, 225, 0),
    "Rejected": (25, 25, 25),
}
# Lines also differ in their dashes, and regions in their hatching, for any color vision and for grey print.
DASHES = {"Tumor bed": "none", "Stroma field": "10 7", "Hot spot": "none"}
NOT_INVASIVE = [row for row in Lesion.rows() if not row.is_bed]
HATCH_ANGLES = {row.title: 45 + 180 * at / len(NOT_INVASIVE) for at, row in enumerate(NOT_INVASIVE)}
PALETTE = np.array([(*row.color, 255 * bool(row)) for row in Tissue], np.uint8)


def encode_png(values: NDArray[np.uint8], palette_rgba: NDArray[np.uint8]) -> bytes:
    image, encoded = Image.fromarray(values), io.BytesIO()
    image.putpalette(palette_rgba.tobytes(), "RGBA")
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
