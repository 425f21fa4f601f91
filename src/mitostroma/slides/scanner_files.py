"""NDPI, MIRAX, SCN, BIF, DICOM, CZI and others, which OpenSlide or Zeiss's library lays on a canvas."""

import queue
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import openslide
from defusedxml import ElementTree

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.pyramid import GLASS, Level, Patch, Pyramid, Scenes
from mitostroma.slides.scale import StatedScale
from mitostroma.slides.tiles import DamagedTile, TileCache, assemble, tile_cache

_TILE_PX = 256
_OPENSLIDE_CACHE_BYTES = 32 << 20
_CZI_CACHE_BYTES = 256 << 20  # a scanner's blocks are some 2,000 px a side, and each serves many tiles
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


class CziCanvas:
    """One focal plane of all scenes, described as OpenSlide describes the CZI files that it reads."""

    def __init__(self, reader: Any, plane: int, downsamples: list[int]) -> None:
        self._reader, self._plane = reader, plane
        self._box = box = PixelBox(*reader.total_bounding_rectangle_no_pyramid)
        self.levels = [(float(by), (max(box.width // by, 1), max(box.height // by, 1))) for by in downsamples]
        self.properties = {"openslide.vendor": "zeiss"}
        for at, (_, scene) in enumerate(sorted(reader.scenes_bounding_rectangle_no_pyramid.items())):
            region = asdict(PixelBox(*scene).relative_to(box))
            self.properties |= {f"openslide.region[{at}].{edge}": str(px) for edge, px in region.items()}
        described = ElementTree.fromstring(reader.raw_metadata)
        for axis in "XY":
            if metres := described.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value"):
                self.properties[f"openslide.mpp-{axis.lower()}"] = f"{float(metres) * 1e6:.9g}"

    def read(self, corner_px: tuple[int, int], index: int, size_px: tuple[int, int]) -> Rgb:
        by, (width, height) = round(self.levels[index][0]), size_px
        wanted = self._box.x + corner_px[0], self._box.y + corner_px[1], width * by, height * by
        try:
            bgr = self._reader.read(wanted, {"Z": self._plane}, zoom=1 / by, background_pixel=(1, 1, 1))
        except RuntimeError as error:
            raise DamagedTile from error
        rgb = np.full((height, width, 3), GLASS, np.uint8)  # the library may round the size otherwise
        rgb[: bgr.shape[0], : bgr.shape[1]] = bgr[:height, :width, ::-1]
        return rgb


def open_scanner_file(path: Path, vendor: str, resources: ExitStack, *, by_scene: bool) -> Scenes:
    """OpenSlide lays a CZI file's scenes on one canvas, and QuPath opens each as an image of its own."""
    planes, cache = _open_planes(path, vendor, resources), tile_cache(resources)
    properties = planes[0].properties
    regions = (_box(properties, f"openslide.region[{at}].") for at in range(len(properties)))
    boxes = [box for box in regions if box] if by_scene and vendor == "zeiss" else []
    if len(boxes) < 2:
        bounds = _box(properties, "openslide.bounds-")  # QuPath shows only these, where the format has them
        boxes = [PixelBox(0, 0, *planes[0].levels[0][1]) if bounds is None or bounds.is_empty else bounds]
    return [[CanvasPyramid(each, cache, box, boxes[:at]) for each in planes] for at, box in enumerate(boxes)]


def _open_planes(path: Path, vendor: str, resources: ExitStack) -> Sequence[Handles | CziCanvas]:
    try:
        return [Handles(path, resources)]
    except openslide.OpenSlideError as error:
        if vendor == "zeiss" and _UNSUPPORTED.search(str(error)):
            return _open_czi_planes(path, resources)
        if vendor == "dicom" and _SEVERAL_PLANES.search(str(error)):
            raise Unsuitable(
                "this DICOM series has several focal planes, or several files for one level, which "
                "cannot be read. Export the plane that is in focus, as DICOM or OME-TIFF."
            ) from error
        raise


def _open_czi_planes(path: Path, resources: ExitStack) -> list[CziCanvas]:
    """Zeiss's library reads the files that OpenSlide refuses, such as those in JPEG XR or with a z axis."""
    try:
        from pylibCZIrw import czi
    except ImportError as error:
        raise Unsuitable(
            'this kind of CZI file needs the extra mitostroma[czi]. In a clone, run: pip install ".[czi]"'
        ) from error
    cache = czi.CacheOptions(max_memory_usage=_CZI_CACHE_BYTES)
    reader = resources.enter_context(czi.open_czi(str(path), cache_options=cache))
    if list(reader.pixel_types.values()) != ["Bgr24"]:
        raise Unsuitable("its pixels are not 8-bit RGB. Export a brightfield scan from ZEN as OME-TIFF.")
    downsamples = {1}

    def note_level(_: int, block: Any) -> bool:
        downsamples.add(max(round(1 / block.get_zoom()), 1))
        return True

    reader.enumerate_subblocks(note_level)
    # Small blocks at a scene's edge round their scale, which is no level of its own.
    step = min(downsamples - {1}, default=2)
    stored = [step**power for power in range(16) if step**power in downsamples]
    planes = range(*reader.total_bounding_box["Z"])
    limits.check_planes(len(planes))
    return [CziCanvas(reader, plane, stored) for plane in planes]


class CanvasPyramid(Pyramid):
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
