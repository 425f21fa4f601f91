"""Deepening a faded stain to a usual strength."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb
from mitostroma.survey.facts import Deepening

_FADED = 0.5  # `Facts.hematoxylin`: no real field of carcinoma was paler
_USUAL_HEMATOXYLIN, _USUAL_EOSIN = 0.8, 0.8
_MOST_GAIN = 3.5
_LEAST_CLOSE_UPS = 4
_BAND_ROWS = 64

# The absorbance of hematoxylin and of eosin (Ruifrok and Johnston, 2001), and what is neither, as columns.
_VECTORS = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11)
_STAINS = np.column_stack([*_VECTORS, np.cross(*_VECTORS)])


def find_deepening(
    close_ups: Sequence[Rgb], glass: Sequence[float], hematoxylin: float | None
) -> Deepening | None:
    """Eosin is taken to have faded as much as hematoxylin, unless it is strong enough as it is."""
    if hematoxylin is None or hematoxylin >= _FADED or len(close_ups) < _LEAST_CLOSE_UPS:
        return None
    unmixing = np.linalg.inv(_STAINS)[1]
    amounts = [np.percentile(_absorbance(patch[::2, ::2], glass) @ unmixing, 90) for patch in close_ups]
    gain = min(_USUAL_HEMATOXYLIN / max(hematoxylin, 0.01), _MOST_GAIN)
    eosin = np.clip(_USUAL_EOSIN / max(np.percentile(amounts, 75), 0.01), 1, gain)
    return Deepening(glass=list(glass), hematoxylin=round(gain, 2), eosin=round(float(eosin), 2))


def deepened(rgb: Rgb, by: Deepening) -> Rgb:
    change = _STAINS @ np.diag([by.hematoxylin, by.eosin, by.eosin]) @ np.linalg.inv(_STAINS)
    deep = np.empty(rgb.shape, np.uint8)
    for top in range(0, len(rgb), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        passed = np.exp(-cv2.transform(_absorbance(rgb[band], by.glass), change))
        deep[band] = np.rint(passed * np.array(by.glass, np.float32)).clip(0, 255)
    return deep


def _absorbance(rgb: Rgb, glass: Sequence[float]) -> NDArray[np.float32]:
    return -np.log(np.maximum(rgb, 1) / np.array(glass, np.float32))
