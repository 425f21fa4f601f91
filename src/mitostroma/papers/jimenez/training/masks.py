"""Machine-derived masks of cells that are marked only by a point."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_fill_holes

from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.papers.jimenez.candidates import blue_ratio
from mitostroma.papers.jimenez.unet import MITOSIS_RADIUS_UM, around

NEAR_UM = 3.5  # how far a point may lie from its chromatin
BLUR_UM = 0.6
LEAST_RADIUS_UM = 2.0  # of the disc that stands in where nothing is darker than its surroundings


def derive_masks(rgb: Rgb, points_px: Points, *, mpp: float) -> NDArray[np.bool_]:
    """Mark the chromatin at each point: where the blue ratio is nearer its peak than its surroundings'."""
    mask = np.zeros(rgb.shape[:2], bool)
    for point_px in points_px[PixelBox(0, 0, *rgb.shape[1::-1]).contains(points_px)]:
        box, distance_px = around(point_px, MITOSIS_RADIUS_UM / mpp, rgb)
        mask[box.slices] |= _chromatin(rgb[box.slices], mpp * distance_px, mpp)
    return mask


def _chromatin(rgb: Rgb, distance_um: NDArray[np.float64], mpp: float) -> NDArray[np.bool_]:
    # The ratio soars on the few darkest pixels; its logarithm follows the amount of stain.
    stain = cv2.GaussianBlur(np.log1p(blue_ratio(rgb)), (0, 0), BLUR_UM / mpp)
    surroundings = np.quantile(stain, 0.4)
    near, wider = distance_um <= NEAR_UM, distance_um <= 2 * NEAR_UM
    peak, wider_peak = np.quantile(stain[near], 0.9), np.quantile(stain[wider], 0.95)
    if peak - surroundings < (wider_peak - surroundings) / 3:  # as between the two halves of a late mitosis
        near, peak = wider, wider_peak
    if peak <= surroundings:
        return distance_um <= LEAST_RADIUS_UM
    dark = (stain >= (peak + surroundings) / 2) & (distance_um <= MITOSIS_RADIUS_UM)
    regions = cv2.connectedComponents(dark.astype(np.uint8), connectivity=4)[1]
    return np.asarray(binary_fill_holes(np.isin(regions, regions[near & dark])))
