"""The paper's baseline for the U-Net's outlines."""

import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import slic

from mitostroma.geometry import Rgb

SLIC_COMPACTNESS = 10


def slic_mask(patch: Rgb, *, across: int) -> NDArray[np.bool_]:
    """Return the SLIC superpixel that holds a square patch's centre (the paper's §4.4).

    With an odd number of superpixels `across`, one starts on the cell; an even number would quarter it.
    """
    superpixels = slic(patch, n_segments=across**2, compactness=SLIC_COMPACTNESS, sigma=1)
    return np.asarray(superpixels == superpixels[len(patch) // 2, len(patch) // 2])
