"""Strengthening a faded stain, in which a detector would otherwise miss most figures."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb

# Optical densities of hematoxylin and eosin (Ruifrok and Johnston 2001), and the direction left over.
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [-0.33, -0.08, 0.94]]).T
UNMIX = np.linalg.inv(STAINS)
GLASS = 242
DENSITY = -np.log(np.arange(256).clip(1) / GLASS).astype(np.float32)
FEWEST_PIXELS = 1000
FEWEST_SAMPLES = 4  # a smaller image may merely lack dark nuclei
MOST_GAIN = 3.0


def stain_gains(
    tissue_pixels: Iterable[NDArray[np.uint8]], least_amounts: tuple[float, float]
) -> list[float]:
    """Return the factors for hematoxylin and eosin that bring the strongest tissue up to `least_amounts`.

    The samples richest in nuclei count, so that much stroma is not taken for fading. Eosin is strengthened
    no more than hematoxylin, since many labs use little of it.
    """
    strongest = [
        np.percentile(DENSITY[pixels[::3]] @ UNMIX[:2].T, 99.5, axis=0)
        for pixels in tissue_pixels
        if len(pixels) >= FEWEST_PIXELS
    ]
    if len(strongest) < FEWEST_SAMPLES:
        return [1, 1]
    hematoxylin, eosin = (least_amounts / np.percentile(strongest, 90, axis=0).clip(0.01)).clip(1, MOST_GAIN)
    return [round(float(hematoxylin), 2), round(float(min(eosin, hematoxylin)), 2)]


def strengthened(rgb: Rgb, hematoxylin: float, eosin: float) -> Rgb:
    if hematoxylin == eosin == 1:
        return rgb
    mixing = (STAINS * (hematoxylin, eosin, hematoxylin)) @ UNMIX
    return np.asarray(
        cv2.convertScaleAbs(cv2.exp(cv2.transform(cv2.LUT(rgb, DENSITY), -mixing)), alpha=GLASS)
    )
