"""The squares that the browser's map is paved with. At level n, a pixel is 2ⁿ of the slide's own wide.

The smoothed densities on them guide the eye, and enter no measurement.
"""

import threading
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Cell
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measure.findings import Findings
from mitostroma.measure.grid import STEP_UM, Grid, sample_over
from mitostroma.raster import CHUNK_PX, SparseMap
from mitostroma.report.colors import PALETTE, encode_png

TILE_PX = 256
MAX_LEVEL = 20
COARSEST_DOTS_MPP = 0.75  # a tile at 20x has about 0.5 µm/px, and the next one 1
DOT_UM = 1.75  # its radius, which leaves the rim of the nucleus to be seen
DENSITY_OPACITY = 180  # of 255
_CASING = len(Cell)
_CELL_PALETTE = np.array([*((*row.color, 255 * bool(row)) for row in Cell), (255,) * 4], np.uint8)
_VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(-1, 3)[:, ::-1]
RAMP = [f"#{bytes(rgb).hex()}" for rgb in _VIRIDIS[::51]]


@dataclass(frozen=True)
class Overlay:
    """A small image that lies over part of the slide."""

    pixels: NDArray[np.uint8]
    bounds_um: tuple[float, float, float, float]

    def under(self, box: PixelBox, mpp: float, *, fill: int) -> NDArray[np.uint8]:
        left, top, right, bottom = self.bounds_um
        pixels = self.pixels
        if (shrink := (right - left) / pixels.shape[1] / mpp) < 1:  # interpolation alone would alias
            size = [max(round(side * shrink), 1) for side in pixels.shape[1::-1]]
            pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
        own_mpp = np.array([right - left, bottom - top]) / pixels.shape[1::-1]
        first_um = (np.array([box.x, box.y]) + 0.5) * mpp
        matrix = np.column_stack([np.diag(mpp / own_mpp), (first_um - (left, top)) / own_mpp - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(pixels, matrix, (TILE_PX, TILE_PX), flags=flags, borderValue=(fill,) * 4)
        return np.asarray(warped, np.uint8)


def label_tile(labels: SparseMap, box: PixelBox, mpp: float) -> bytes:
    return encode_png(sample_over(labels, box.bounds_um(mpp), (TILE_PX, TILE_PX)), PALETTE)


@dataclass(frozen=True)
class DensityScale:
    sigma_um: float
    top_per_mm2: int  # one for all slides, so that a color means the same on each


MITOSES, LYMPHOCYTES = DensityScale(250, 20), DensityScale(75, 5000)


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


def density_tile(density: Overlay | None, box: PixelBox, mpp: float) -> bytes:
    palette = np.column_stack([_VIRIDIS, [0, *[DENSITY_OPACITY] * 255]]).astype(np.uint8)  # 0 is clear
    if density is None:
        return encode_png(np.zeros((1, 1), np.uint8), palette)
    level, covered = density.under(box, mpp, fill=0).transpose(2, 0, 1)
    return encode_png(np.maximum(level, 1) * (covered > 100), palette)


class CellLayer:
    """A dot for each cell where they can be told apart, and the lymphocytes' density from afar."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._turn = findings, threading.Lock()
        self._density: Overlay | None = None

    def tile(self, box: PixelBox, mpp: float, *, is_finest: bool) -> bytes:
        cells, labels = self._findings.cells, self._findings.labels
        with self._turn:  # a dozen tiles are asked for at once, and one pass over the cells serves all
            rows_by_chunk = self._findings.cells_by_chunk
            if cells and self._density is None:
                lymphocytes_um = cells.points_um[cells.classes == Cell.LYMPHOCYTE]
                self._density = density_picture(lymphocytes_um, labels, LYMPHOCYTES)
        if not (cells and cells.classes is not None and (is_finest or mpp <= COARSEST_DOTS_MPP)):
            return density_tile(self._density, box, mpp)
        radius_px, dots = max(round(DOT_UM / mpp), 2), np.zeros((TILE_PX, TILE_PX), np.uint8)
        near = box.grown(radius_px + 2)
        for chunk in PixelBox.covering(near.bounds_um(mpp), labels.mpp).tiles(CHUNK_PX):
            rows = rows_by_chunk.get(chunk, np.zeros(0, int))
            rows = rows[near.contains(cells.points_um[rows] / mpp)]
            centres_px = np.floor(cells.points_um[rows] / mpp).astype(int) - (box.x, box.y)
            for centre_px, kind in zip(centres_px.tolist(), cells.classes[rows].tolist(), strict=True):
                cv2.circle(dots, centre_px, radius_px + 1, _CASING, cv2.FILLED)
                cv2.circle(dots, centre_px, radius_px, kind, cv2.FILLED)
        return encode_png(dots, _CELL_PALETTE)
