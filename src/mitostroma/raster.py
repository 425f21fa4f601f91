"""Coarse maps of a slide that cost what its tissue costs, however much glass surrounds it."""

from collections import UserDict
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import shapely
from imagecodecs import zstd_decode, zstd_encode
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Points

LABEL_MPP = 4.0  # half a nucleus: finer than any border that the training labels draw
CHUNK_PX = 256
_STEPS = 254  # of a probability in a byte, whose 0 is kept for where nothing was judged


def as_bytes(probabilities: NDArray[np.floating]) -> NDArray[np.uint8]:
    return (1 + np.rint(_STEPS * probabilities.clip(0, 1))).astype(np.uint8)


def probability_of(stored: NDArray[np.uint8]) -> NDArray[np.float32]:
    return (stored.clip(1) - 1) / np.float32(_STEPS)


class PackedChunks(UserDict[PixelBox, Any]):
    """Chunks at a fraction of their memory, for a map that is held long and read seldom."""

    def __getitem__(self, box: PixelBox) -> NDArray[np.uint8]:
        return np.frombuffer(zstd_decode(self.data[box]), np.uint8).reshape(CHUNK_PX, -1).copy()

    def __setitem__(self, box: PixelBox, chunk: NDArray[np.uint8]) -> None:
        self.data[box] = bytes(zstd_encode(chunk.tobytes(), 1))


@dataclass
class SparseMap:
    """A byte per pixel of the grid at `mpp`. Chunks that hold only zeros are not stored."""

    mpp: float
    extent: PixelBox
    chunks: MutableMapping[PixelBox, NDArray[np.uint8]] = field(default_factory=dict)

    def packed(self) -> "SparseMap":
        return replace(self, chunks=PackedChunks(self.chunks))

    def chunks_near(self, region_um: shapely.Geometry | None) -> Iterator[tuple[PixelBox, NDArray[np.uint8]]]:
        """Yield those within a region's bounds, so that a core of an array costs only its own area."""
        if region_um is None or not region_um.is_empty:
            near = self.extent if region_um is None else PixelBox.covering(region_um.bounds, self.mpp)
            for box in sorted(box for box in self.chunks if not box.intersection(near).is_empty):
                yield box, self.chunks[box]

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
        values = np.zeros(len(points_um), np.uint8)
        for box, rows in self.rows_by_chunk(points_um).items():
            if (chunk := self.chunks.get(box)) is not None:
                x, y = np.floor(points_um[rows] / self.mpp).astype(int).T
                values[rows] = chunk[y - box.y, x - box.x]
        return values

    def rows_by_chunk(self, points_um: Points) -> dict[PixelBox, NDArray[np.intp]]:
        """Return which points lie in each chunk, stored or not."""
        places = np.floor(points_um / (self.mpp * CHUNK_PX)).astype(np.int32, order="C")
        keys = places.view(np.int64).ravel()  # one number for each chunk
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        groups = np.split(order, np.flatnonzero(keys[1:] != keys[:-1]) + 1) if len(order) else []
        corners = ((places[rows[0]] * CHUNK_PX).tolist() for rows in groups)
        return {
            PixelBox(x, y, CHUNK_PX, CHUNK_PX): rows for (x, y), rows in zip(corners, groups, strict=True)
        }
