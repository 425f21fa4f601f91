"""Pairing detections with labelled mitoses."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mitostroma.geometry import Points

MATCH_UM = 7.5  # the rule of the MIDOG challenges


def match(found: Points, scores: NDArray[np.floating], truth: Points, radius: float) -> NDArray[np.intp]:
    """Return, for each detection, the index of the mitosis that it hits, or -1.

    The pairing is one to one. Weighting detections by rank makes it a largest pairing at every threshold at
    once (the sets that can be paired form a matroid), so a threshold may be applied afterwards.
    """
    partners = np.full(len(found), -1, np.intp)
    near = cdist(found, truth) <= radius
    contenders = np.flatnonzero(near.any(axis=1))
    ranks = 1 + np.argsort(np.argsort(scores[contenders], kind="stable"))
    rows, columns = linear_sum_assignment(near[contenders] * ranks[:, None], maximize=True)
    paired = near[contenders[rows], columns]
    partners[contenders[rows[paired]]] = columns[paired]
    return partners
