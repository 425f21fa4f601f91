"""Scanner formats that only OpenSlide reads: NDPI, MIRAX, SCN, BIF, Philips, DICOM and others."""

import queue
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openslide

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color
from mitostroma.slides.czi_canvas import CziCanvas, open_planes
from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.pyramid import GLASS, Level, Patch, Pyramid, Scenes, StatedScale
from mitostroma.slides.tiles import DamagedTile, TileCache, assemble, tile_cache

_TILE_PX = 256
_OPENSLIDE_CACHE_BYTES = 32 << 20
# In OpenSlide's errors:
_UNSUPPORTED = re.compile("not supported|unsupported|unrecognized|unknown", re.IGNORECASE)
_SEVERAL_PLANES = re.compile("FocalPlanes|unexpected image")


class Handles:
    """OpenSlide's handles on one file. One is dead after any error, so each reading thread has its own."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        self._path = path
        if path.suffix != ".mrxs" and path.suffix.lower() == ".mrxs":  # OpenSlide knows only the lower case
            self._path = Path(resources.enter_context(tempfile.TemporaryDirectory()), "slide.mrxs")
            self._path.touch()
            self._path.with_suffix("").symlink_to(path.with_suffix("").absolute(), target_is_directory=True)
        self._cache = openslide.OpenSlideCache(_OPENSLIDE_CACHE_BYTES)
        self._idle: queue.SimpleQueue[openslide.OpenSlide] = queue.SimpleQueue()
        resources.callback(self._close)
        self._idle.put(first := self._open())
        self.properties = dict(first.properties)
        self.levels = list(zip(first.level_downsamples, first.level_dimensions, strict=True))

    def read(self, corner_px: tuple[int, int], index: int, size_px: tuple[int, int]) -> Rgb:
        try:
            handle = self._idle.get_nowait()
        except queue.Empty:
            try:
                handle = self._open()
            except openslide.OpenSlideError as error:  # it opened before, so the file has gone or changed
                raise OSError(error) from error
        try:
            rgba = handle.read_region(corner_px, index, size_px)
        except openslide.OpenSlideError as error:
            handle.close()
            raise DamagedTile from error
        self._idle.put(handle)
        return color.on_glass(np.asarray(rgba))

    def _open(self) -> openslide.OpenSlide:
        handle = openslide.OpenSlide(self._path)
        handle.set_cache(self._cache)
        return handle

    def _close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()


def open_scanner_file(path: Path, vendor: str, resources: ExitStack, *, by_scene: bool) -> Scenes:
    """OpenSlide lays a CZI file's scenes on one canvas, and QuPath opens each as an image of its own."""
    planes, cache = _open_planes(path, vendor, resources), tile_cache(resources)
    properties = planes[0].properties
    boxes: list[PixelBox] = []
    while by_scene and vendor == "zeiss":
        if (box := _box(properties, f"openslide.region[{len(boxes)}].")) is None:
            break
        boxes.append(box)
    if len(boxes) < 2:
        bounds = _box(properties, "openslide.bounds-")  # QuPath shows only these, where the format has them
        boxes = [PixelBox(0, 0, *planes[0].levels[0][1]) if bounds is None or bounds.is_empty else bounds]
    return [
        [OpenSlidePyramid(plane, cache, box, boxes[:at]) for plane in planes] for at, box in enumerate(boxes)
    ]


def _open_planes(path: Path, vendor: str, resources: ExitStack) -> Sequence[Handles | CziCanvas]:
    try:
        return [Handles(path, resources)]
    except openslide.OpenSlideError as error:
        if vendor == "zeiss" and _UNSUPPORTED.search(str(error)):
            return open_planes(path, resources)
        if vendor == "dicom" and _SEVERAL_PLANES.search(str(error)):
            raise Unsuitable(
                "this DICOM series has several focal planes, or several files for one level, which "
                "cannot be read. Export the plane that is in focus, as DICOM or OME-TIFF."
            ) from error
        raise


class OpenSlidePyramid(Pyramid):
    """`bounds` of the canvas, without what it shares with the `earlier` scenes, so that none counts twice."""

    def __init__(
        self, handles: Handles | CziCanvas, cache: TileCache, bounds: PixelBox, earlier: Sequence[PixelBox]
    ) -> None:
        self._handles, self._cache, self._bounds = handles, cache, bounds
        shared = (box.intersection(bounds).relative_to(bounds) for box in earlier)
        self._shared = [box for box in shared if not box.is_empty]
        if self._shared:
            self.notes = ("where this scene overlaps an earlier one, the tissue counts for that one",)
        if "aperio.OffsetZ" in handles.properties:
            self.notes = ("of a z-stack in this kind of JPEG 2000, only the first focal plane is read",)
        self.format = handles.properties[openslide.PROPERTY_NAME_VENDOR]
        if mpp_x := handles.properties.get(openslide.PROPERTY_NAME_MPP_X):
            mpp_y = handles.properties.get(openslide.PROPERTY_NAME_MPP_Y, mpp_x)
            self.scale = StatedScale(float(mpp_x), float(mpp_y))
        self.origin_px = bounds.x, bounds.y
        self.levels = []
        for index, (by, (width, height)) in enumerate(handles.levels):
            width, height = min(round(bounds.width / by), width), min(round(bounds.height / by), height)
            self.levels = [*self.levels, Level(index, max(width, 1), max(height, 1), by, by)]

    def read(self, level: Level, box: PixelBox) -> Patch:
        # OpenSlide interpolates at fractional positions, so only fixed tiles give the same pixels each time.
        def tile_at(column: int, row: int) -> Rgb:
            return self._cache((self, level.index, column, row), lambda: self._read_tile(level, column, row))

        return assemble(box, (_TILE_PX, _TILE_PX), tile_at)

    def _read_tile(self, level: Level, column: int, row: int) -> Rgb:
        tile = PixelBox(column * _TILE_PX, row * _TILE_PX, _TILE_PX, _TILE_PX).intersection(level.extent)
        x = self._bounds.x + round(tile.x * level.downsample)
        y = self._bounds.y + round(tile.y * level.downsample)
        rgb = self._handles.read((x, y), level.index, (tile.width, tile.height))
        for box in self._shared:
            taken = box.scaled(1 / level.downsample).intersection(tile)
            rgb[taken.relative_to(tile).slices] = GLASS
        return rgb


def _box(properties: Mapping[str, str], prefix: str) -> PixelBox | None:
    edges = [properties.get(prefix + name) for name in ("x", "y", "width", "height")]
    return None if None in edges else PixelBox(*(int(str(edge)) for edge in edges))
