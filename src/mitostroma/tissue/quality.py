"""Finding areas that are out of focus."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox
from mitostroma.raster import LABEL_MPP
from mitostroma.slides import Slide

FOCUS_MPP = 1.0

_STEP = round(LABEL_MPP / FOCUS_MPP)
_CELL_PX = 8  # of LABEL_MPP
_REACH_CELLS = 2
_BLURRED_BELOW = 0.05


def find_blur(slide: Slide, box: PixelBox) -> NDArray[np.bool_]:
    """Return which pixels of `box`, on the grid at LABEL_MPP, are out of focus, whatever the box."""
    cells = PixelBox.covering(box.bounds_um(1), _CELL_PX).grown(_REACH_CELLS)
    side = _CELL_PX * _STEP
    window = PixelBox(cells.x * side, cells.y * side, cells.width * side, cells.height * side)
    green = slide.read_marked(window, FOCUS_MPP)[0][..., 1].astype(np.float32)
    smooth = cv2.GaussianBlur(green, (0, 0), 1)
    fine, coarse = (
        cv2.blur(cv2.resize(band**2, (cells.width, cells.height), interpolation=cv2.INTER_AREA), (3, 3))
        for band in (green - smooth, smooth - cv2.GaussianBlur(green, (0, 0), 3))
    )
    blurred = ((fine < _BLURRED_BELOW * coarse) & (coarse > 9)).repeat(_CELL_PX, 0).repeat(_CELL_PX, 1)
    return blurred[box.relative_to(PixelBox(cells.x * _CELL_PX, cells.y * _CELL_PX, 0, 0)).slices]
