"""Small operations on pixels that the survey's checks share."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mitostroma.geometry import Rgb

Mask = NDArray[np.bool_]

USUAL_WHITE = 242  # This is the level of scanners' glass, and so of the images that models learn from.
BRIGHTEST = 99  # This percentile stands for an image's brightest light, so that hot pixels do not.
FLAT_PX = 5  # A pixel is flat if a square this wide around it has no detail.
_FLAT_LEVELS = 2  # Detail up to this is a camera's noise.


def flat_pixels(rgb: Rgb) -> Mask:
    """A slope of brightness is no detail."""
    green = cv2.blur(cv2.extractChannel(rgb, 1), (2, 2))
    return ~grown(cv2.absdiff(green, cv2.blur(green, (FLAT_PX, FLAT_PX))) > _FLAT_LEVELS, FLAT_PX)


def within(rgb: NDArray, least: ArrayLike, most: ArrayLike) -> Mask:
    """Return which pixels lie between two colors or levels in all three channels."""
    lower, upper = (np.full(3, np.clip(edge, 0, 255), float) for edge in (least, most))
    return np.asarray(cv2.inRange(rgb, lower, upper) > 0)


def square(side_px: int) -> NDArray[np.uint8]:
    return np.ones((side_px, side_px), np.uint8)


def grown(mask: Mask, side_px: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), square(side_px)).view(bool)


def parts_with(mask: Mask, seeds: Mask, least: int = 1, *, connectivity: int = 8) -> Mask:
    """Return the connected parts of `mask` that hold at least so many pixels of `seeds`."""
    if not seeds.any():
        return np.zeros_like(mask)
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=connectivity)
    is_kept = np.bincount(labels[seeds], minlength=count) >= least
    return is_kept.take(np.asarray(labels, np.int32)) & mask


def shrunk(rgb: Rgb, by: int) -> Rgb:
    return np.asarray(cv2.resize(rgb, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA), np.uint8)


def absorbance(rgb: Rgb, white: Sequence[float] = (USUAL_WHITE,) * 3) -> NDArray[np.float32]:
    table = -np.log(np.arange(256).clip(1)[None, :, None] / np.array(white))
    return np.asarray(cv2.LUT(rgb, table.astype(np.float32)), np.float32)
