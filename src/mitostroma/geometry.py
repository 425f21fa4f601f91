"""Pixel grids over a slide.

Inside the package every position and shape is in micrometres from the slide's top-left corner, as QuPath
shows the slide. A grid at `mpp` µm/px starts at that same corner: its pixel (x, y) covers
x·mpp … (x + 1)·mpp, so a pixel's centre is at x + 0.5.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

UM2_PER_MM2 = 1e6

Rgb = NDArray[np.uint8]  # (height, width, 3)
Points = NDArray[np.float64]  # (count, 2), x then y


@dataclass(frozen=True, order=True)
class PixelBox:
    """A rectangle of whole pixels on some grid."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def covering(cls, bounds_um: tuple[float, float, float, float], mpp: float) -> Self:
        """Return the smallest box on the grid at `mpp` that holds (left, top, right, bottom)."""
        # Rounding first keeps float noise from adding a pixel to bounds that lie on the grid.
        left, top, right, bottom = (round(edge / mpp, 6) for edge in bounds_um)
        x, y = math.floor(left), math.floor(top)
        return cls(x, y, math.ceil(right) - x, math.ceil(bottom) - y)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    def bounds_um(self, mpp: float) -> tuple[float, float, float, float]:
        return self.x * mpp, self.y * mpp, self.right * mpp, self.bottom * mpp

    def scaled(self, by: float) -> "PixelBox":
        """Return the smallest box that holds this one on a grid with `by` pixels for each of its own."""
        return PixelBox.covering(self.bounds_um(by), 1)

    def grown(self, margin_px: int) -> "PixelBox":
        return PixelBox(
            self.x - margin_px, self.y - margin_px, self.width + 2 * margin_px, self.height + 2 * margin_px
        )

    def intersection(self, other: "PixelBox") -> "PixelBox":
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return PixelBox(x, y, max(right - x, 0), max(bottom - y, 0))

    def relative_to(self, outer: "PixelBox") -> "PixelBox":
        return PixelBox(self.x - outer.x, self.y - outer.y, self.width, self.height)

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns of this box in an array that starts at the grid's origin."""
        return slice(self.y, self.bottom), slice(self.x, self.right)

    def contains(self, points_px: Points) -> NDArray[np.bool_]:
        """Half-open, so that a point on a seam belongs to exactly one of two neighbouring boxes."""
        is_within = (points_px >= (self.x, self.y)) & (points_px < (self.right, self.bottom))
        return is_within[:, 0] & is_within[:, 1]

    def tiles(self, tile_px: int) -> Iterator["PixelBox"]:
        """Yield, row by row, the whole origin-anchored tiles that overlap this box."""
        if self.is_empty:
            return
        for y in range(self.y // tile_px * tile_px, self.bottom, tile_px):
            for x in range(self.x // tile_px * tile_px, self.right, tile_px):
                yield PixelBox(x, y, tile_px, tile_px)

    def pieces(self, tile_px: int) -> Iterator["PixelBox"]:
        """Yield the parts of those tiles that lie in this box."""
        return map(self.intersection, self.tiles(tile_px))
