"""Sections that have faded or are out of focus, on which the maps must still hold."""

import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb
from mitostroma.training.augment import rescan, restain

FADED_SHARE = 0.1  # of crops lose both stains, and as many lose hematoxylin alone
PALEST = 0.3
MAX_BLUR_UM = 1.9  # from about here, the focus check leaves tissue out
FAR_OUT_OF_FOCUS_SHARE = 0.35  # of the blurred crops. The others keep enough detail to tell cells by.


def worn(
    rgb: Rgb, densities: NDArray[np.float32], random: np.random.Generator, variation: float, mpp: float
) -> Rgb:
    """Restain and rescan a crop, and at times fade it."""
    chance, left = random.random(), 1 - min(variation, 1) * random.uniform(0.2, 1 - PALEST)
    both = np.float32(left if chance < FADED_SHARE else 1)
    rgb = restain(
        rgb, densities * both, random, variation, hematoxylin=left if chance > 1 - FADED_SHARE else 1
    )
    blur_um = MAX_BLUR_UM * (1 if random.random() < FAR_OUT_OF_FOCUS_SHARE else 0.5)
    return rescan(rgb, random, max_blur_px=max(blur_um / mpp, 0.5))
