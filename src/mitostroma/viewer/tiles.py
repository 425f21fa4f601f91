"""The squares that the browser's map is paved with. At level n, a pixel is 2ⁿ of the slide's own wide."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.measure.grid import sample
from mitostroma.raster import SparseMap
from mitostroma.report.colors import PALETTE
from mitostroma.slides import GLASS, Slide

TILE_PX = 256
MAX_LEVEL = 20


@dataclass(frozen=True)
class Tile:
    box: PixelBox
    mpp: float

    @classmethod
    def at(cls, level: int, column: int, row: int, *, slide_mpp: float) -> "Tile":
        return cls(PixelBox(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX), slide_mpp * 2**level)


@dataclass(frozen=True)
class Picture:
    """A small image that lies over part of the slide."""

    pixels: NDArray[np.uint8]
    bounds_um: tuple[float, float, float, float]

    def under(self, tile: Tile, *, fill: int) -> NDArray[np.uint8]:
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


def slide_tile(source: Slide | Picture, tile: Tile) -> bytes:
    """Return a JPEG from the slide, or from the overview that stands in for a missing one."""
    if isinstance(source, Picture):
        return encode_jpeg(source.under(tile, fill=GLASS))
    return encode_jpeg(source.read_marked(tile.box, tile.mpp)[0])


def label_tile(labels: SparseMap, tile: Tile) -> bytes:
    x_px, y_px = (
        np.floor((np.arange(start, start + TILE_PX) + 0.5) * tile.mpp / labels.mpp).astype(int)
        for start in (tile.box.x, tile.box.y)
    )
    return encode_png(sample(labels, x_px, y_px), PALETTE)


def encode_jpeg(rgb: Rgb) -> bytes:
    encoded = io.BytesIO()
    # Chromatin is judged on these pixels, and the network between us and the browser costs nothing.
    Image.fromarray(rgb).save(encoded, "JPEG", quality=92, subsampling="4:4:4")
    return encoded.getvalue()


def encode_png(values: NDArray[np.uint8], palette_rgba: NDArray[np.uint8]) -> bytes:
    image, encoded = Image.fromarray(values), io.BytesIO()
    image.putpalette(palette_rgba.tobytes(), "RGBA")
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
