"""Scanner formats that only OpenSlide reads: NDPI, MIRAX, SCN, BIF, Philips, DICOM and others."""

import queue
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openslide

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color
from mitostroma.slides.source import Level, Patch, StatedScale
from mitostroma.slides.tiles import DamagedTile, TileCache, assemble

_TILE_PX = 256
_OPENSLIDE_CACHE_BYTES = 32 << 20


class OpenSlideSource:
    orientation = 1
    notes: tuple[str, ...] = ()

    def __init__(self, path: Path) -> None:
        self._path = path
        self._resources = ExitStack()
        if path.suffix != ".mrxs" and path.suffix.lower() == ".mrxs":  # OpenSlide knows only the lower case
            self._path = Path(self._resources.enter_context(tempfile.TemporaryDirectory()), "slide.mrxs")
            self._path.touch()
            self._path.with_suffix("").symlink_to(path.with_suffix("").absolute(), target_is_directory=True)
        self._cache = TileCache()
        self._openslide_cache = openslide.OpenSlideCache(_OPENSLIDE_CACHE_BYTES)
        # A handle is dead after any error, so each reading thread has one to itself.
        self._idle: queue.SimpleQueue[openslide.OpenSlide] = queue.SimpleQueue()
        handle = self._open()
        self._idle.put(handle)
        properties = handle.properties
        self.format = properties[openslide.PROPERTY_NAME_VENDOR]
        self.scale = _stated_scale(properties)
        self._bounds = _bounds(properties, handle.dimensions)
        self.origin_px = self._bounds.x, self._bounds.y
        self.levels: Sequence[Level] = [
            Level(
                index,
                max(min(round(self._bounds.width / downsample), width), 1),
                max(min(round(self._bounds.height / downsample), height), 1),
                downsample,
                downsample,
            )
            for index, (downsample, (width, height)) in enumerate(
                zip(handle.level_downsamples, handle.level_dimensions, strict=True)
            )
        ]

    def read(self, level: Level, box: PixelBox) -> Patch:
        # OpenSlide interpolates at fractional positions, so only fixed tiles give the same pixels each time.
        def tile_at(column: int, row: int) -> Rgb:
            return self._cache.get((level.index, column, row), lambda: self._read_tile(level, column, row))

        return assemble(box, (_TILE_PX, _TILE_PX), tile_at)

    def close(self) -> None:
        self._cache.clear()
        while not self._idle.empty():
            self._idle.get().close()
        self._resources.close()

    def _open(self) -> openslide.OpenSlide:
        handle = openslide.OpenSlide(self._path)
        handle.set_cache(self._openslide_cache)
        return handle

    def _reopen(self) -> openslide.OpenSlide:
        try:
            return self._open()
        except openslide.OpenSlideError as error:  # it opened before, so the file has gone or changed
            raise OSError(error) from error

    def _read_tile(self, level: Level, column: int, row: int) -> Rgb:
        tile = PixelBox(column * _TILE_PX, row * _TILE_PX, _TILE_PX, _TILE_PX).intersection(level.extent)
        x = self._bounds.x + round(tile.x * level.downsample)
        y = self._bounds.y + round(tile.y * level.downsample)
        try:
            handle = self._idle.get_nowait()
        except queue.Empty:
            handle = self._reopen()
        try:
            rgba = handle.read_region((x, y), level.index, (tile.width, tile.height))
        except openslide.OpenSlideError as error:
            handle.close()
            raise DamagedTile from error
        self._idle.put(handle)
        return color.on_glass(np.asarray(rgba))


def _bounds(properties: Mapping[str, str], size_px: tuple[int, int]) -> PixelBox:
    """Return the part of level 0 that QuPath shows: the scanned bounds, where the format has them."""
    whole = PixelBox(0, 0, *size_px)
    edges = [properties.get(f"openslide.bounds-{name}") for name in ("x", "y", "width", "height")]
    # OpenSlide gives bounds to sparse generic TIFF only since 4.0.1, and QuPath does not crop those.
    if None in edges or properties[openslide.PROPERTY_NAME_VENDOR] == "generic-tiff":
        return whole
    bounds = PixelBox(*(int(str(edge)) for edge in edges))
    return whole if bounds.is_empty else bounds


def _stated_scale(properties: Mapping[str, str]) -> StatedScale | None:
    mpp_x = properties.get(openslide.PROPERTY_NAME_MPP_X)
    if mpp_x is None:
        return None
    mpp_y = properties.get(openslide.PROPERTY_NAME_MPP_Y, mpp_x)
    is_generic = properties[openslide.PROPERTY_NAME_VENDOR] == "generic-tiff"
    return StatedScale(float(mpp_x), float(mpp_y), from_resolution_tag=is_generic)
