"""The nuclei of the tumor bed: all of them, the tumor cells, and the lymphocytes in its stroma."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Cell, Tissue
from mitostroma.geometry import PixelBox
from mitostroma.points import PointTable
from mitostroma.raster import SparseMap

# The map may take a nucleus itself for epithelium or debris. So a cell goes by the square that reaches this
# many label pixels around it: 20 µm wide, of which a lymphocyte covers less than half.
REACH_PX = 2


def count_cells(
    cells: PointTable, rows_by_chunk: Mapping[PixelBox, NDArray[np.intp]], labels: SparseMap, bed: SparseMap
) -> dict[str, int]:
    """Lymphocytes count in the stroma alone, as in Salgado et al. (Ann Oncol 2015), never in a nest."""
    assert cells.classes is not None
    totals, size = np.zeros(3, int), (2 * REACH_PX + 1,) * 2
    for chunk in bed.chunks.keys() & rows_by_chunk.keys():
        box, rows = chunk.grown(REACH_PX), rows_by_chunk[chunk]
        own, classes = bed.read(box), cells.classes[rows]
        x, y = (np.floor(cells.points_um[rows] / bed.mpp).astype(int) - (box.x, box.y)).T
        epithelium, stroma, not_bed = (
            cv2.boxFilter(mask.view(np.uint8), -1, size, normalize=False)[y, x]
            for mask in (own == Tissue.EPITHELIUM.value, own == Tissue.STROMA.value, labels.read(box) != own)
        )
        in_bed = (own[y, x] > 0) | (epithelium + stroma > not_bed)
        is_til = (classes == Cell.LYMPHOCYTE) & (stroma > np.maximum(epithelium, not_bed))
        totals += np.count_nonzero([in_bed, in_bed & (classes == Cell.EPITHELIAL), is_til], axis=1)
    return dict(zip(("nuclei", "tumor_cells", "til_count"), totals.tolist(), strict=True))
