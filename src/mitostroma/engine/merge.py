"""One figure, one detection."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from mitostroma.geometry import Points


def merge_figures(points_um: Points, scores: NDArray[np.float32], merge_um: float) -> NDArray[np.intp]:
    """Return the indices, strongest first, of detections with no stronger kept one within `merge_um`.

    A weaker detection never affects a stronger one, so a threshold may be applied afterwards. Ties go by
    position, so the order in which blocks finished does not matter.
    """
    if len(points_um) == 0:
        return np.zeros(0, np.intp)
    neighbours = KDTree(points_um).query_ball_point(points_um, merge_um)
    taken = np.zeros(len(points_um), bool)
    kept = []
    for index in np.lexsort((*points_um.T, -scores)):
        if not taken[index]:
            kept.append(index)
            taken[neighbours[index]] = True
    return np.array(kept, np.intp)
