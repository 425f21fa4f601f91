"""Deepening a faded stain to a usual strength, for every model alike."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb
from mitostroma.survey.facts import Deepening

# Paler slides are brought up to these amounts, so the gain sets in at 1 and has no jump. Three quarters of
# the real fields of carcinoma are darker.
_USUAL_HEMATOXYLIN, _USUAL_EOSIN = 0.8, 0.8
_MOST_GAIN = 3.5  # beyond this, the gain brings up noise and no detail
_LEAST_CLOSE_UPS = 4  # a smaller image may merely lack dark nuclei
_BAND_ROWS = 64  # at a time, so that they stay in the processor's cache

# The absorbance of hematoxylin and of eosin (Ruifrok and Johnston, 2001), and what is neither, as columns.
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [-0.33, -0.08, 0.94]]).T
UNMIX = np.linalg.inv(STAINS)


def find_deepening(
    close_ups: Sequence[Rgb], glass: Sequence[float], hematoxylin: float | None
) -> Deepening | None:
    """Eosin is taken to have faded as much as hematoxylin, unless it is strong enough as it is."""
    if hematoxylin is None or hematoxylin >= _USUAL_HEMATOXYLIN or len(close_ups) < _LEAST_CLOSE_UPS:
        return None
    amounts = [np.percentile(_absorbance(patch[::2, ::2], glass) @ UNMIX[1], 90) for patch in close_ups]
    gain = min(_USUAL_HEMATOXYLIN / max(hematoxylin, 0.01), _MOST_GAIN)
    eosin = np.clip(_USUAL_EOSIN / max(np.percentile(amounts, 75), 0.01), 1, gain)
    return Deepening(glass=list(glass), hematoxylin=round(gain, 2), eosin=round(float(eosin), 2))


def deepened(rgb: Rgb, by: Deepening) -> Rgb:
    change = np.column_stack([-(STAINS * (by.hematoxylin, by.eosin, by.eosin)) @ UNMIX, np.log(by.glass)])
    deep = np.empty(rgb.shape, np.uint8)
    for top in range(0, len(rgb), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        deep[band] = cv2.convertScaleAbs(cv2.exp(cv2.transform(_absorbance(rgb[band], by.glass), change)))
    return deep


def _absorbance(rgb: Rgb, glass: Sequence[float]) -> NDArray[np.float32]:
    table = -np.log(np.arange(256).clip(1)[None, :, None] / np.array(glass))
    return np.asarray(cv2.LUT(rgb, table.astype(np.float32)), np.float32)
