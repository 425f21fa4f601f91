"""Smoothed densities of mitoses and of lymphocytes. They guide the eye and enter no measurement."""

from dataclasses import dataclass

import cv2
import numpy as np

from mitostroma.geometry import UM2_PER_MM2, Points
from mitostroma.measure.grid import STEP_UM, Grid
from mitostroma.raster import SparseMap
from mitostroma.report.colors import encode_png
from mitostroma.viewer.tiles import MapTile, Overlay


@dataclass(frozen=True)
class DensityScale:
    sigma_um: float
    top_per_mm2: int  # one for all slides, so that a color means the same on each


MITOSES, LYMPHOCYTES = DensityScale(250, 20), DensityScale(75, 5000)
OPACITY = 180  # of 255

_VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(-1, 3)[:, ::-1]
RAMP = [f"#{bytes(rgb).hex()}" for rgb in _VIRIDIS[::51]]


def density_picture(points_um: Points, labels: SparseMap, scale: DensityScale) -> Overlay | None:
    """Return two channels: the density as 0 to 255, and how much of each square `labels` covers."""
    if not labels.chunks:
        return None
    grid = Grid.over(labels)
    areas_um2 = grid.areas(labels)
    counts = np.zeros_like(areas_um2)
    columns, rows = (np.round(points_um / STEP_UM) - (grid.box.x, grid.box.y)).T
    np.add.at(counts, (rows.astype(int), columns.astype(int)), 1)
    near_count, near_um2 = (
        cv2.GaussianBlur(cells, (0, 0), scale.sigma_um / STEP_UM) for cells in (counts, areas_um2)
    )
    per_mm2 = UM2_PER_MM2 * near_count / np.maximum(near_um2, 1)
    channels = np.dstack([per_mm2 / scale.top_per_mm2, areas_um2 / STEP_UM**2]).clip(0, 1)
    left, top, right, bottom = (edge - STEP_UM / 2 for edge in grid.box.bounds_um(STEP_UM))
    return Overlay((255 * channels).round().astype(np.uint8), (left, top, right, bottom))


def density_tile(density: Overlay | None, tile: MapTile) -> bytes:
    palette = np.column_stack([_VIRIDIS, np.arange(256).clip(max=1) * OPACITY]).astype(np.uint8)  # 0 is clear
    if density is None:
        return encode_png(np.zeros((1, 1), np.uint8), palette)
    level, covered = density.under(tile, fill=0).transpose(2, 0, 1)
    return encode_png(np.maximum(level, 1) * (covered > 100), palette)
