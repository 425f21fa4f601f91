"""Which of the candidates that were not counted a hot spot offers for review."""

import math

import numpy as np
from numpy.typing import NDArray

NEAR_MISSES_PER_MM2 = 12
MOST_NEAR_MISSES = 60


def choose_near_misses(
    scores: NDArray[np.float32], is_detected: NDArray[np.bool_], area_mm2: float
) -> NDArray[np.intp]:
    """Take the scores of all candidates in a hot spot, and return indices, the strongest first.

    Misses grow with the mitoses, so a busy hot spot offers as many near misses as it has mitoses.
    """
    below = np.flatnonzero(~is_detected & ~np.isnan(scores))
    wanted = max(math.ceil(NEAR_MISSES_PER_MM2 * area_mm2), np.count_nonzero(is_detected))
    return below[np.argsort(-scores[below], kind="stable")][: min(wanted, MOST_NEAR_MISSES)]
