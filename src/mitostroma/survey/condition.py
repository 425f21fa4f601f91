"""What only a close look tells: how strong the hematoxylin is, how sharp the scan, and what else is wrong."""

from collections.abc import Sequence

import cv2
import numpy as np

from mitostroma.geometry import Rgb
from mitostroma.survey.facts import Facts
from mitostroma.survey.filters import absorbance
from mitostroma.survey.lookalikes import why_only_like_he
from mitostroma.survey.quality import SIGMAS_PX

CONDITION_MPP, CLOSE_UPS = 0.5, 24  # The slide is judged at the detector's scale, in this many squares.
RICH = 75  # This percentile of the squares stands for the slide, since some hold only stroma or fat.
_NUCLEI = 99.5  # This percentile of a square's absorbance of red is that of its darkest nuclei.
_LEAST_SIDE_PX = 32  # A narrower square may hold no nucleus, and is passed over.
_LEAST_CONTRAST = 0.1  # Coarse detail counts as at least this many levels, so that blank glass is not sharp.


def condition(close_ups: Sequence[Rgb]) -> Facts:
    """Judge squares of tissue at CONDITION_MPP. Those richest in nuclei count, since mitoses are there.

    `sharpness` is the contrast of detail at 0.4 to 0.8 µm over that at 0.8 to 1.6 µm.
    """
    patches = [patch for patch in close_ups if min(patch.shape[:2]) >= _LEAST_SIDE_PX]
    if not patches:
        return Facts()
    darkness = [
        np.percentile(absorbance(each[::2, ::2])[..., 0], _NUCLEI, method="higher") for each in patches
    ]
    richest = [patches[at] for at in np.argsort(darkness)[len(patches) // 2 :]]
    hematoxylin = round(float(np.percentile(darkness, RICH)), 3)
    return Facts(
        hematoxylin=hematoxylin,
        sharpness=round(float(np.median([_sharpness(patch) for patch in richest])), 3),
        not_he=why_only_like_he(patches, hematoxylin),
    )


def _sharpness(rgb: Rgb) -> float:
    green = rgb[..., 1].astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in SIGMAS_PX)
    return float((fine - middle).std() / max((middle - coarse).std(), _LEAST_CONTRAST))
