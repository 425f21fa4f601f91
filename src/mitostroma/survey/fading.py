"""Deepening a faded stain to the strength that a model needs."""

from collections.abc import Sequence

import cv2
import numpy as np

from mitostroma.geometry import Rgb
from mitostroma.survey.condition import RICH
from mitostroma.survey.facts import Deepening
from mitostroma.survey.filters import absorbance

# Paler stains are brought up to an amount, so the gain sets in at 1 and has no jump. A detector counts alike
# from 1.1 to 1.7, and a sixth fewer at 0.8. The maps need less: with more, they take stroma for tumor.
FOR_MAPS, FOR_DETECTOR = 0.8, 1.1
_PALEST = 0.23  # A paler stain gets no more gain than this one, since that brings up noise and no detail.
_LEAST_CLOSE_UPS = 4  # An image with fewer may merely lack dark nuclei.
_EOSIN = 90  # This percentile of a close-up's eosin is that of its collagen and cytoplasm.

# The absorbance of hematoxylin and of eosin (Ruifrok and Johnston, 2001), and what is neither, as columns.
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [-0.33, -0.08, 0.94]]).T
UNMIX = np.linalg.inv(STAINS)
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32).clip(1))


def find_deepening(
    close_ups: Sequence[Rgb], glass: Sequence[float], hematoxylin: float | None, amount: float
) -> Deepening | None:
    """Eosin is taken to have faded as much as hematoxylin, unless it is strong enough as it is."""
    if hematoxylin is None or hematoxylin >= amount or len(close_ups) < _LEAST_CLOSE_UPS:
        return None
    eosins = [np.percentile(absorbance(patch[::2, ::2], glass) @ UNMIX[1], _EOSIN) for patch in close_ups]
    gain = amount / max(hematoxylin, _PALEST)
    eosin = amount / np.clip(np.percentile(eosins, RICH), amount / gain, amount)
    return Deepening(glass=list(glass), hematoxylin=round(gain, 2), eosin=round(float(eosin), 2))


def deepened(rgb: Rgb, by: Deepening) -> Rgb:
    gains, white = (STAINS * (by.hematoxylin, by.eosin, by.eosin)) @ UNMIX, np.log(by.glass)
    logs = cv2.transform(cv2.LUT(rgb, _LOG_LEVELS), np.column_stack([gains, white - gains @ white]))
    return np.asarray(cv2.convertScaleAbs(cv2.exp(logs)), np.uint8)
