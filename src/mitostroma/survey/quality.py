"""Finding areas that are out of focus.

Defocus takes fine detail away much faster than coarse detail. Their ratio therefore tells blur from tissue
that is merely smooth or pale, which has little of either.
"""

import math
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox
from mitostroma.raster import LABEL_MPP
from mitostroma.slides import Slide

# Judged at the first scale, a blur of 2 µm leaves tissue out of everything. At the second, one of 1 µm, in
# which the detector finds hardly any mitosis, leaves it out of the count.
MAP_MPP, DETECTOR_MPP = 1.0, 0.5
_COARSEST_SCAN = 1.1  # A scan whose pixels are this many times as large lacks the detail that is looked for.
SIGMAS_PX = (0.8, 1.6, 3.2)  # Fine detail lies between the first two blurs, and coarse between the last two.
_CELL_PX, _LEAST_CELLS = 32, 20  # Focus is judged in cells this wide, if the image has so many.
_VOTE_CELLS, _LEAST_VOTES = 5, 5  # A square so many cells wide decides for its middle one, by so many votes.

# Detail is the mean square of 8-bit levels. Fine over coarse is 0.45 to 1 if sharp, 0.2 at a blur of 2 px.
_BLURRED_RATIO = 0.26  # A cell below this ratio votes for blur.
_FLAT, _FLAT_VARIANCE = 0.3, 2.0  # A cell with less coarse detail and less variance than this has no vote.
_NOISE_PER_VARIANCE, _NOISE = 0.03, (0.08, 0.3)  # JPEG makes up this much fine detail, within these bounds.


def find_blur(slide: Slide, box: PixelBox, at_mpp: float = MAP_MPP) -> NDArray[np.bool_]:
    """Return which pixels of `box`, on the grid at LABEL_MPP, are out of focus, whatever the box."""
    mpp = slide.mpp * max(round(at_mpp / slide.mpp), 1)  # a whole factor: interpolation would blur
    extent = slide.extent(mpp)
    all_cells = extent.scaled(1 / _CELL_PX)
    cell_um = _CELL_PX * mpp
    cells = PixelBox.covering(box.bounds_um(LABEL_MPP), cell_um)
    cells = cells.grown(_VOTE_CELLS // 2 + 1).intersection(all_cells)  # one more for the filters' reach
    is_too_small = all_cells.width * all_cells.height < _LEAST_CELLS or cells.is_empty or box.is_empty
    if is_too_small or slide.mpp > _COARSEST_SCAN * at_mpp:
        return np.zeros((box.height, box.width), bool)

    whole = cells.scaled(_CELL_PX)
    window = whole.intersection(extent)
    green = cv2.extractChannel(slide.read_marked(window, mpp)[0], 1)
    green = cv2.copyMakeBorder(
        green, 0, whole.height - window.height, 0, whole.width - window.width, cv2.BORDER_REFLECT
    )
    is_blurred = _blurred_cells(green, mpp / at_mpp)
    y, x = (((axis.ravel() + 0.5) * LABEL_MPP // cell_um).astype(int) for axis in np.ogrid[box.slices])
    return is_blurred.take(y - cells.y, axis=0, mode="clip").take(x - cells.x, axis=1, mode="clip")


def _blurred_cells(green: NDArray, coarseness: float) -> NDArray[np.bool_]:
    """Each cell with any detail has one vote, so that a sharp neighbour's stronger contrast hides nothing."""
    size = green.shape[1] // _CELL_PX, green.shape[0] // _CELL_PX
    kernel = cv2.getGaussianKernel(5, SIGMAS_PX[0] / coarseness, cv2.CV_32F)
    smooth = [cv2.sepFilter2D(green, cv2.CV_32F, kernel, kernel)[::2, ::2].copy()]  # smooth enough to halve
    for finer_px, coarser_px in pairwise(SIGMAS_PX):
        sigma_px = math.sqrt(coarser_px**2 - finer_px**2) / (2 * coarseness)
        smooth.append(cv2.GaussianBlur(smooth[-1], (2 * round(3 * sigma_px) + 1,) * 2, sigma_px))
    bands = [cv2.subtract(finer, coarser) for finer, coarser in pairwise(smooth)]

    def cell_mean(values: NDArray) -> NDArray:
        return cv2.resize(values, size, interpolation=cv2.INTER_AREA)

    fine, coarse, power = (cell_mean(cv2.multiply(values, values)) for values in (*bands, smooth[-1]))
    variance = power - cell_mean(smooth[-1]) ** 2  # all that is left of tissue far out of focus
    has_detail = (coarse > _FLAT) | (variance > _FLAT_VARIANCE)
    noise = np.clip(_NOISE_PER_VARIANCE * variance, *_NOISE)
    is_soft = has_detail & (fine < noise + _BLURRED_RATIO * coarse)
    soft, voters = (
        cv2.boxFilter(votes.astype(np.uint8), -1, (_VOTE_CELLS, _VOTE_CELLS), normalize=False)
        for votes in (is_soft, has_detail)
    )
    return np.asarray((soft >= _LEAST_VOTES) & (soft > voters // 2))
