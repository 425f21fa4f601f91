"""A figure among many look-alikes is more likely one of them."""

import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measure.grid import MARGIN, STEP_UM, Grid, sum_within
from mitostroma.raster import SparseMap

RADIUS_UM = 200
PRIOR_MM2 = 0.01  # of tissue without doubt, so that one neighbour on a sliver is no crowd


def doubt_per_mm2(points_um: Points, scores: NDArray[np.float32], labels: SparseMap) -> NDArray[np.float32]:
    """Return, for each candidate, the sum of p·(1 − p) over the others around it, per area of tissue there.

    A sure figure adds next to nothing, so a true hot spot is no crowd.
    """
    grid = Grid.over(labels)
    inner = PixelBox(0, 0, grid.box.width, grid.box.height).grown(1 - MARGIN)
    columns, rows = (np.floor(points_um / STEP_UM + 0.5).astype(int) - (grid.box.x, grid.box.y)).T
    tissue_mm2, own = grid.areas(labels) / np.float32(UM2_PER_MM2), scores * (1 - scores)
    doubt = np.zeros_like(tissue_mm2)
    np.add.at(doubt, (rows, columns), own)
    around, around_mm2 = (
        sum_within(values, inner, RADIUS_UM)[rows - inner.y, columns - inner.x]
        for values in (doubt, tissue_mm2)
    )
    return np.asarray((around - own) / (around_mm2 + PRIOR_MM2), np.float32)


def discount_crowded(
    points_um: Points, scores: NDArray[np.float32], labels: SparseMap, usual_doubt_per_mm2: float
) -> NDArray[np.float32]:
    """Divide each candidate's odds by how many times the doubt around it exceeds the usual.

    By Bayes' rule the odds of a mitosis fall as look-alikes get denser: in inflamed, crushed, overstained or
    blurred tissue, and in a lab whose nuclei the detector does not know.
    """
    excess = np.maximum(doubt_per_mm2(points_um, scores, labels) / usual_doubt_per_mm2, 1)
    return np.asarray(scores / (scores + (1 - scores) * excess), np.float32)
