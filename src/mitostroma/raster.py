"""Coarse maps of a slide that cost what its tissue costs, however much glass surrounds it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Points

LABEL_MPP = 4.0  # half a nucleus: finer than any border that the training labels draw
CHUNK_PX = 256


@dataclass
class SparseMap:
    """A byte per pixel of the grid at `mpp`. Chunks that hold only zeros are not stored."""

    mpp: float
    extent: PixelBox
    chunks: dict[PixelBox, NDArray[np.uint8]] = field(default_factory=dict)

    def read(self, box: PixelBox) -> NDArray[np.uint8]:
        """Return a dense copy of `box`, which may reach beyond the extent."""
        values = np.zeros((box.height, box.width), np.uint8)
        for tile in box.tiles(CHUNK_PX):
            if (chunk := self.chunks.get(tile)) is not None:
                shared = tile.intersection(box)
                values[shared.relative_to(box).slices] = chunk[shared.relative_to(tile).slices]
        return values

    def write(self, box: PixelBox, values: NDArray[np.uint8]) -> None:
        inside = box.intersection(self.extent)
        for tile in inside.tiles(CHUNK_PX):
            shared = tile.intersection(inside)
            part = values[shared.relative_to(box).slices]
            if tile in self.chunks or part.any():
                chunk = self.chunks.setdefault(tile, np.zeros((CHUNK_PX, CHUNK_PX), np.uint8))
                chunk[shared.relative_to(tile).slices] = part

    def at(self, points_um: Points) -> NDArray[np.uint8]:
        """Return the value under each point."""
        pixels = np.floor(points_um / self.mpp).astype(int)
        values = np.zeros(len(pixels), np.uint8)
        for index, (x, y) in enumerate(pixels.tolist()):
            column, row = x % CHUNK_PX, y % CHUNK_PX
            if (chunk := self.chunks.get(PixelBox(x - column, y - row, CHUNK_PX, CHUNK_PX))) is not None:
                values[index] = chunk[row, column]
        return values
