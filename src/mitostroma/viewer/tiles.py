"""The squares that the browser's map is paved with. At level n, a pixel is 2ⁿ of the slide's own wide."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox
from mitostroma.measure.grid import sample_over
from mitostroma.raster import SparseMap
from mitostroma.report.colors import PALETTE, encode_png

TILE_PX = 256
MAX_LEVEL = 20


@dataclass(frozen=True)
class MapTile:
    box: PixelBox
    mpp: float

    @classmethod
    def at(cls, level: int, column: int, row: int, *, slide_mpp: float) -> "MapTile":
        return cls(PixelBox(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX), slide_mpp * 2**level)


@dataclass(frozen=True)
class Overlay:
    """A small image that lies over part of the slide."""

    pixels: NDArray[np.uint8]
    bounds_um: tuple[float, float, float, float]

    def under(self, tile: MapTile, *, fill: int) -> NDArray[np.uint8]:
        left, top, right, bottom = self.bounds_um
        pixels = self.pixels
        if (shrink := (right - left) / pixels.shape[1] / tile.mpp) < 1:  # interpolation alone would alias
            size = [max(round(side * shrink), 1) for side in pixels.shape[1::-1]]
            pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
        mpp = np.array([right - left, bottom - top]) / pixels.shape[1::-1]
        first_um = (np.array([tile.box.x, tile.box.y]) + 0.5) * tile.mpp
        matrix = np.column_stack([np.diag(tile.mpp / mpp), (first_um - (left, top)) / mpp - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(pixels, matrix, (TILE_PX, TILE_PX), flags=flags, borderValue=(fill,) * 4)
        return np.asarray(warped, np.uint8)


def label_tile(labels: SparseMap, tile: MapTile) -> bytes:
    return encode_png(sample_over(labels, tile.box.bounds_um(tile.mpp), (TILE_PX, TILE_PX)), PALETTE)
