"""What only a close look tells: how strong the hematoxylin is, how sharp the scan, and what else is wrong."""

from collections.abc import Sequence

import cv2
import numpy as np

from mitostroma.geometry import Rgb
from mitostroma.survey.facts import Facts
from mitostroma.survey.lookalikes import ABSORBANCE, why_only_like_he

CONDITION_MPP = 0.5
CLOSE_UPS = 24

_SIGMAS_PX = (0.8, 1.6, 3.2)


def condition(close_ups: Sequence[Rgb]) -> Facts:
    """Judge squares of tissue at CONDITION_MPP. Those richest in nuclei count, since mitoses are there.

    `hematoxylin` is the absorbance of red light that the darkest 0.5 % of pixels reach. `sharpness` is the
    contrast of detail at 0.4 to 0.8 µm over that at 0.8 to 1.6 µm.
    """
    patches = [patch for patch in close_ups if min(patch.shape[:2]) >= 32]
    if not patches:
        return Facts()
    darkness = [float(ABSORBANCE[int(np.percentile(patch[::2, ::2, 0], 0.5))]) for patch in patches]
    richest = [patches[at] for at in np.argsort(darkness)[len(patches) // 2 :]]
    hematoxylin = round(float(np.percentile(darkness, 75)), 3)
    return Facts(
        hematoxylin=hematoxylin,
        sharpness=round(float(np.median([_sharpness(patch) for patch in richest])), 3),
        not_he=why_only_like_he(patches, hematoxylin),
    )


def _sharpness(rgb: Rgb) -> float:
    green = rgb[..., 1].astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in _SIGMAS_PX)
    return float((fine - middle).std() / max((middle - coarse).std(), 0.1))
