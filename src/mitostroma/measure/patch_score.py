"""A patch's class and its score from −3 (stroma) to 3 (epithelium), after Xu et al. 2016."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mitostroma.raster import SparseMap, probability_of

PatchClass = Literal["epithelium", "stroma"]

MAX_SCORE = 3
# The probability of epithelium that each byte from 1 to 255 of a stored map stands for. 0 is not analyzed.
LEVELS = probability_of(np.arange(1, 256, dtype=np.uint8))


def confidence_score(epithelium_probability: ArrayLike) -> NDArray[np.float64]:
    """Equation 4: three times the probability of the likelier class, negative for stroma.

    That probability is at least a half, so no score lies between −1.5 and 1.5.
    """
    probability = np.asarray(epithelium_probability, float)
    return MAX_SCORE * np.where(probability >= 0.5, probability, probability - 1)


def level_counts(probability_map: SparseMap) -> NDArray[np.int64]:
    """Return how many analyzed pixels have each of `LEVELS`."""
    counts = np.zeros(256, np.int64)
    for chunk in probability_map.chunks.values():
        counts += np.bincount(chunk.ravel(), minlength=256)
    return counts[1:]


def mean_probability(probability_map: SparseMap) -> float | None:
    """Return the mean probability of epithelium, or None if nothing was analyzed."""
    counts = level_counts(probability_map)
    return float(np.average(LEVELS, weights=counts)) if counts.any() else None


def call_patch(probability_map: SparseMap) -> tuple[PatchClass | None, float | None]:
    """Return the class with the higher mean confidence (§4.5) and its score. An empty map has neither."""
    probability = mean_probability(probability_map)
    if probability is None:
        return None, None
    score = float(confidence_score(probability))
    return "epithelium" if score > 0 else "stroma", score
