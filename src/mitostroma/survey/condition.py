"""What only a close look tells: how strong the hematoxylin is, how sharp the scan, and what else is wrong."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb
from mitostroma.survey.facts import Facts
from mitostroma.survey.light import USUAL_WHITE

CONDITION_MPP = 0.5
CLOSE_UPS = 24

_ABSORBANCE = -np.log(np.arange(256, dtype=np.float32).clip(1) / USUAL_WHITE)
_SIGMAS_PX = (0.8, 1.6, 3.2)
_LEAST_PX = 4 * 256**2  # less tissue than this may be all blood
_SWAPPED = -0.25


def condition(close_ups: Sequence[Rgb]) -> Facts:
    """Judge squares of tissue at CONDITION_MPP. Those richest in nuclei count, since mitoses are there.

    `hematoxylin` is the absorbance of red light that the darkest 0.5 % of pixels reach. `sharpness` is the
    contrast of detail at 0.4 to 0.8 µm over that at 0.8 to 1.6 µm.
    """
    patches = [patch for patch in close_ups if min(patch.shape[:2]) >= 32]
    if not patches:
        return Facts()
    darkness = [float(_ABSORBANCE[int(np.percentile(patch[::2, ::2, 0], 0.5))]) for patch in patches]
    richest = [patches[at] for at in np.argsort(darkness)[len(patches) // 2 :]]
    is_enough = sum(patch[..., 0].size for patch in patches) >= _LEAST_PX
    is_swapped = is_enough and np.median([_nuclear_blue(patch) for patch in patches]) < _SWAPPED
    return Facts(
        hematoxylin=round(float(np.percentile(darkness, 75)), 3),
        sharpness=round(float(np.median([_sharpness(patch) for patch in richest])), 3),
        not_he="its nuclei are redder than what surrounds them, as if red and blue were swapped"
        if is_swapped
        else None,
    )


def _sharpness(rgb: Rgb) -> float:
    green = rgb[..., 1].astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in _SIGMAS_PX)
    return float((fine - middle).std() / max((middle - coarse).std(), 0.1))


def _nuclear_blue(rgb: Rgb) -> float:
    """Positive in H&E under any light, and as negative once red and blue are swapped.

    Hematoxylin and eosin differ more in red than in blue, and small dark spots are the bluer.
    """
    small = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    absorbance = np.asarray(cv2.LUT(small, _ABSORBANCE), np.float32)
    spots = (cv2.GaussianBlur(absorbance, (0, 0), 1.5) - cv2.GaussianBlur(absorbance, (0, 0), 5)).reshape(
        -1, 3
    )
    pixels = absorbance.reshape(-1, 3)
    pixels = pixels - np.percentile(pixels[::3], 0.5, axis=0)
    pixels = pixels[pixels[:, 1] > 0.1]
    if len(pixels) < 200 or pixels[:, 1].std() < 0.01:
        return 0
    covariance = np.cov(pixels.T)
    red, _, blue = np.diag(covariance) - covariance[1] ** 2 / covariance[1, 1] + 1e-6  # apart from green
    nuclei = spots[spots[:, 1] >= np.percentile(spots[:, 1], 98)]
    around = pixels[pixels[:, 1] <= np.percentile(pixels[:, 1], 60)]
    return float(np.log(red / blue) / 2 + 2 * (_blueness(nuclei) - _blueness(around)))


def _blueness(absorbances: NDArray) -> float:
    red, green, blue = absorbances.mean(axis=0)
    return float((red - blue) / max(green, 0.01))
