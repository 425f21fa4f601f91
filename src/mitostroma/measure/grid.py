"""The 50 µm grid on which circles are tried, with the area of each class around each point."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.geometry import PixelBox, Points
from mitostroma.measure.bed import bounding_box
from mitostroma.raster import CHUNK_PX, SparseMap

STEP_UM = 50.0
MAX_RADIUS_UM = 2500.0
MARGIN = round(MAX_RADIUS_UM / STEP_UM) + 2  # empty cells all round, so that every circle fits the arrays
TILE = 256

Areas = NDArray[np.float32]  # µm² in the cell centred on each grid point


@dataclass(frozen=True)
class Circle:
    x_um: float
    y_um: float
    radius_um: float

    def holds(self, points_um: Points) -> NDArray[np.bool_]:
        return np.hypot(*(points_um - (self.x_um, self.y_um)).T) <= self.radius_um

    def box(self, mpp: float) -> PixelBox:
        x, y, radius = self.x_um, self.y_um, self.radius_um
        return PixelBox.covering((x - radius, y - radius, x + radius, y + radius), mpp)

    @property
    def shape_um(self) -> shapely.Polygon:
        return shapely.Point(self.x_um, self.y_um).buffer(self.radius_um, quad_segs=64)


@dataclass(frozen=True)
class Grid:
    box: PixelBox  # in steps: element [row, column] is the point ((box.x + column)·50, (box.y + row)·50) µm

    @classmethod
    def over(cls, labels: SparseMap) -> "Grid":
        bounds_um = bounding_box(labels.chunks).bounds_um(labels.mpp)
        return cls(PixelBox.covering(bounds_um, STEP_UM).grown(MARGIN))

    def points_um(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Points:
        return np.column_stack([columns + self.box.x, rows + self.box.y]).astype(np.float64) * STEP_UM

    def areas(self, labels: SparseMap, tissue: Tissue | None = None) -> Areas:
        """Sum one class, or all, into the cell that holds each pixel's centre."""
        areas = np.zeros((self.box.height, self.box.width), np.float32)
        for box, chunk in labels.chunks.items():
            (x, column_edges), (y, row_edges) = (_cell_edges(start, labels.mpp) for start in (box.x, box.y))
            sums = cv2.integral((chunk > 0 if tissue is None else chunk == tissue.value).view(np.uint8))
            pixels = np.diff(np.diff(sums[np.ix_(row_edges, column_edges)], axis=0), axis=1)
            areas[PixelBox(x, y, pixels.shape[1], pixels.shape[0]).relative_to(self.box).slices] += pixels
        return areas * np.float32(labels.mpp**2)

    def lies_in(self, labels: SparseMap) -> NDArray[np.bool_]:
        """Whether each point falls on a pixel that is not zero."""
        x_px = (np.arange(self.box.x, self.box.right) * STEP_UM // labels.mpp).astype(int)
        y_px = (np.arange(self.box.y, self.box.bottom) * STEP_UM // labels.mpp).astype(int)
        return sample(labels, x_px, y_px) > 0


def sample(labels: SparseMap, x_px: NDArray[np.intp], y_px: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Return the values where ascending columns and rows of a map cross."""
    values = np.zeros((len(y_px), len(x_px)), np.uint8)
    for box, chunk in labels.chunks.items():
        columns = slice(*np.searchsorted(x_px, (box.x, box.right)))
        rows = slice(*np.searchsorted(y_px, (box.y, box.bottom)))
        values[rows, columns] = chunk[y_px[rows] - box.y][:, x_px[columns] - box.x]
    return values


def sample_over(labels: SparseMap, bounds_um: Sequence[float], size_px: tuple[int, int]) -> NDArray[np.uint8]:
    """Return the values under the centres of a picture's pixels."""
    x_px, y_px = (
        np.floor((start + (np.arange(count) + 0.5) * (end - start) / count) / labels.mpp).astype(int)
        for start, end, count in zip(bounds_um[:2], bounds_um[2:], size_px, strict=True)
    )
    return sample(labels, x_px, y_px)


def occupied_tiles(mask: NDArray[np.bool_]) -> Iterator[PixelBox]:
    """Yield boxes that cover what is true, so that the glass between fragments is never filtered."""
    for tile in PixelBox(0, 0, mask.shape[1], mask.shape[0]).tiles(TILE):
        x, y, width, height = cv2.boundingRect(mask[tile.slices].astype(np.uint8))
        if width:
            yield PixelBox(tile.x + x, tile.y + y, width, height)


def offsets_um(radius_um: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return x and y of the cells of a kernel that holds a circle."""
    reach = math.ceil(radius_um / STEP_UM)
    steps = np.arange(-reach, reach + 1) * STEP_UM
    x, y = np.meshgrid(steps, steps)
    return x, y


def sum_within(areas: Areas, box: PixelBox, radius_um: float) -> Areas:
    """Return the area in a circle around each point of `box`. A cell on its rim counts in part."""
    shares = ((radius_um - np.hypot(*offsets_um(radius_um))) / STEP_UM + 0.5).clip(0, 1)
    return sum_around(areas, box, shares)


def sum_around(areas: Areas, box: PixelBox, kernel: NDArray[Any]) -> Areas:
    """Return the area under `kernel` when it is centred on each point of `box`."""
    window = areas[box.grown(len(kernel) // 2).slices]
    return np.asarray(cv2.matchTemplate(window, kernel.astype(np.float32), cv2.TM_CCORR), np.float32)


def _cell_edges(start_px: int, mpp: float) -> tuple[int, NDArray[np.intp]]:
    """Along a chunk: the first cell, and the pixels at which cells begin and the last one ends."""
    cells = np.floor((np.arange(start_px, start_px + CHUNK_PX) + 0.5) * mpp / STEP_UM + 0.5).astype(int)
    return int(cells[0]), np.searchsorted(cells, np.arange(cells[0], cells[-1] + 2))
