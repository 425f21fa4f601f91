"""Assembling a box from tiles, each decoded once however many overlapping boxes need it."""

import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack

import cachetools
import numpy as np

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides.pyramid import GLASS, Patch

CACHE_BYTES = 48 << 20  # about 4 mm² at 0.5 µm/px

TileCache = Callable[[Hashable, Callable[[], Rgb]], Rgb]  # gives a tile by its key, or else decodes it


class DamagedTile(Exception):
    """One tile cannot be decoded; the rest of the file may be sound."""


def tile_cache(resources: ExitStack, capacity_bytes: int = CACHE_BYTES) -> TileCache:
    """Keep the most recently used tiles, or a larger one alone. Threads decode outside the lock."""
    tiles = cachetools.LRUCache[Hashable, Rgb](capacity_bytes, lambda rgb: min(rgb.nbytes, capacity_bytes))
    cached = cachetools.cached(tiles, lambda key, _: key, threading.Lock())(lambda _, decode: decode())
    resources.callback(cached.cache_clear)
    return cached


def assemble(
    box: PixelBox, tile_size_px: tuple[int, int], tile_at: Callable[[int, int], Rgb | None]
) -> Patch:
    """Fill `box` from `tile_at(column, row)`, which gives None for a tile that was not scanned."""
    width, height = tile_size_px
    rgb, damaged = np.empty((box.height, box.width, 3), np.uint8), []
    columns = range(box.x // width, (box.right - 1) // width + 1)
    for row in range(box.y // height, (box.bottom - 1) // height + 1):
        top = row * height - box.y
        for column in columns:
            left = column * width - box.x
            try:
                tile = tile_at(column, row)
            except DamagedTile:
                tile = None
                damaged.append(PixelBox(column * width, row * height, width, height).intersection(box))
            part = rgb[max(top, 0) : top + height, max(left, 0) : left + width]
            y, x = max(-top, 0), max(-left, 0)
            part[:] = GLASS if tile is None else tile[y : y + part.shape[0], x : x + part.shape[1]]
    return rgb, damaged
