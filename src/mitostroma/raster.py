"""Coarse maps of a slide that cost what its tissue costs, however much glass surrounds it."""

from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from imagecodecs import zstd_decode, zstd_encode
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Points

LABEL_MPP = 4.0  # half a nucleus: finer than any border that the training labels draw
CHUNK_PX = 256


class PackedChunks(MutableMapping[PixelBox, NDArray[np.uint8]]):
    """Chunks at a fraction of their memory, for a map that is held long and read seldom."""

    def __init__(self) -> None:
        self._packed: dict[PixelBox, bytes] = {}

    def __getitem__(self, box: PixelBox) -> NDArray[np.uint8]:
        return np.frombuffer(zstd_decode(self._packed[box]), np.uint8).reshape(CHUNK_PX, -1).copy()

    def __setitem__(self, box: PixelBox, chunk: NDArray[np.uint8]) -> None:
        self._packed[box] = bytes(zstd_encode(chunk.tobytes(), 1))

    def __delitem__(self, box: PixelBox) -> None:
        del self._packed[box]

    def __iter__(self) -> Iterator[PixelBox]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


@dataclass
class SparseMap:
    """A byte per pixel of the grid at `mpp`. Chunks that hold only zeros are not stored."""

    mpp: float
    extent: PixelBox
    chunks: MutableMapping[PixelBox, NDArray[np.uint8]] = field(default_factory=dict)

    def packed(self) -> "SparseMap":
        chunks = PackedChunks()
        chunks.update(self.chunks)
        return replace(self, chunks=chunks)

    def chunks_near(self, region_um: shapely.Geometry | None) -> Iterator[tuple[PixelBox, NDArray[np.uint8]]]:
        """Yield those within a region's bounds, so that a core of an array costs only its own area."""
        if region_um is None:
            yield from self.chunks.items()
        elif not region_um.is_empty:
            near = PixelBox.covering(region_um.bounds, self.mpp)
            yield from ((box, self.chunks[box]) for box in self.chunks if not box.intersection(near).is_empty)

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
            if (chunk := self.chunks.get(tile)) is None:
                if not part.any():
                    continue
                chunk = np.zeros((CHUNK_PX, CHUNK_PX), np.uint8)
            chunk[shared.relative_to(tile).slices] = part
            self.chunks[tile] = chunk

    def at(self, points_um: Points) -> NDArray[np.uint8]:
        """Return the value under each point."""
        pixels = np.floor(points_um / self.mpp).astype(np.int32)
        values = np.zeros(len(pixels), np.uint8)
        keys = np.ascontiguousarray(pixels // CHUNK_PX).view(np.int64).ravel()  # one number for each chunk
        order = np.argsort(keys, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
            x, y = (pixels[rows[0]] // CHUNK_PX * CHUNK_PX).tolist()
            if (chunk := self.chunks.get(PixelBox(x, y, CHUNK_PX, CHUNK_PX))) is not None:
                values[rows] = chunk[pixels[rows, 1] - y, pixels[rows, 0] - x]
        return values
