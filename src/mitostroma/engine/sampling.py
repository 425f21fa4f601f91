"""From a model's grid to the label map's."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox
from mitostroma.raster import LABEL_MPP


def label_box(box: PixelBox, mpp: float) -> PixelBox:
    """Return the label pixels whose centres lie in `box`, so that neighbours meet without overlap."""
    left, top, right, bottom = (math.ceil(round(edge / LABEL_MPP - 0.5, 6)) for edge in box.bounds_um(mpp))
    return PixelBox(left, top, right - left, bottom - top)


def sample_at_labels(
    values: NDArray[np.float32], window: PixelBox, mpp: float, wanted: PixelBox
) -> NDArray[np.float32]:
    """Return (rows, columns, channels) `values`, which span `window`, at the centres of the label pixels."""
    left_um, top_um, right_um, bottom_um = window.bounds_um(mpp)
    rows, columns, channels = values.shape
    cell_x_um, cell_y_um = (right_um - left_um) / columns, (bottom_um - top_um) / rows
    span_x, span_y = max(round(LABEL_MPP / cell_x_um), 1), max(round(LABEL_MPP / cell_y_um), 1)
    if span_x > 1 or span_y > 1:
        averaged = cv2.blur(values, (span_x, span_y), borderType=cv2.BORDER_REPLICATE)
        values = np.asarray(averaged, np.float32).reshape(rows, columns, channels)
    y_cells = ((np.arange(wanted.y, wanted.bottom) + 0.5) * LABEL_MPP - top_um) / cell_y_um
    x_cells = ((np.arange(wanted.x, wanted.right) + 0.5) * LABEL_MPP - left_um) / cell_x_um
    # A cell's value lies at its centre, but an average over an even span lies on the cell's near edge.
    by_row = _interpolate_rows(values, y_cells - span_y % 2 / 2)
    return _interpolate_rows(by_row.swapaxes(0, 1), x_cells - span_x % 2 / 2).swapaxes(0, 1)


def _interpolate_rows(values: NDArray[np.float32], positions: NDArray[np.float64]) -> NDArray[np.float32]:
    positions = positions.clip(0, len(values) - 1)
    before = positions.astype(int)
    after = np.minimum(before + 1, len(values) - 1)
    weight = (positions - before).astype(np.float32)[:, None, None]
    return values[before] * (1 - weight) + values[after] * weight
