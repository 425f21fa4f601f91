"""Assembling a box from tiles, each decoded once however many overlapping boxes need it."""

import threading
from collections.abc import Callable, Hashable

import cachetools
import numpy as np

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides.source import GLASS, Patch

CACHE_BYTES = 48 << 20  # about 4 mm² at 0.5 µm/px


class DamagedTile(Exception):
    """One tile cannot be decoded; the rest of the file may be sound."""


class TileCache:
    """The most recently used tiles, up to a size in bytes."""

    def __init__(self, capacity_bytes: int = CACHE_BYTES) -> None:
        # A tile larger than the cache is kept too, alone.
        tiles = cachetools.LRUCache[Hashable, Rgb](
            capacity_bytes, lambda rgb: min(rgb.nbytes, capacity_bytes)
        )
        cached = cachetools.cached(tiles, key=lambda key, _: key, lock=threading.Lock())
        self.get = cached(self._decoded)  # threads decode side by side, outside the lock
        self.clear = self.get.cache_clear

    @staticmethod
    def _decoded(_key: Hashable, decode: Callable[[], Rgb]) -> Rgb:
        return decode()


def assemble(
    box: PixelBox, tile_size_px: tuple[int, int], tile_at: Callable[[int, int], Rgb | None]
) -> Patch:
    """Fill `box` from `tile_at(column, row)`, which gives None for a tile that was not scanned."""
    width, height = tile_size_px
    rgb = np.full((box.height, box.width, 3), GLASS, np.uint8)
    damaged = []
    columns = range(box.x // width, (box.right - 1) // width + 1)
    for row in range(box.y // height, (box.bottom - 1) // height + 1):
        top = row * height - box.y
        for column in columns:
            left = column * width - box.x
            try:
                tile = tile_at(column, row)
            except DamagedTile:
                damaged.append(PixelBox(column * width, row * height, width, height).intersection(box))
                continue
            if tile is not None:
                part = tile[max(-top, 0) : box.height - top, max(-left, 0) : box.width - left]
                y, x = max(top, 0), max(left, 0)
                rgb[y : y + part.shape[0], x : x + part.shape[1]] = part
    return rgb, damaged
