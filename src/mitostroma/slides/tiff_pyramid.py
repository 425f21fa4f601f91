"""The pyramids in an SVS, OME-TIFF or plain TIFF, tiled or striped, read without OpenSlide."""

import logging
import math
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.pyramid import Level, Patch, Pyramid, Scenes
from mitostroma.slides.stacks import show_the_same
from mitostroma.slides.tiff_pages import TiffPicture, check_pixel_format, pictures_in
from mitostroma.slides.tiff_plane import TiffPlane
from mitostroma.slides.tiles import CACHE_BYTES, DamagedTile, TileCache, assemble, tile_cache

_STRIP_CACHE_BYTES = 256 << 20  # strips span the image, and a window needs a thousand rows of them
_SCENE_SCALES = 4.5  # scans on one slide differ by less in µm/px; a photograph of the glass is far coarser
_LARGEST_STEP = 16  # from one level to the next

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters of it becomes an InputError


class TiffPyramid(Pyramid):
    def __init__(self, cache: TileCache, picture: TiffPicture) -> None:
        self.cache, self.picture, self.scale = cache, picture, picture.scale
        tags = picture.tags
        limits.check_sides(*picture.size_px)
        check_pixel_format(tags)
        self.format = "aperio" if tags.parent.is_svs else "ome-tiff" if tags.parent.is_ome else "tiff"
        # Scanners' tiles keep their stored colors and orientation, as in OpenSlide and QuPath.
        self._to_srgb = None if tags.is_tiled else color.srgb_converter(tags.iccprofile)
        self.orientation = 1 if tags.is_tiled else int(tags.tags.valueof("Orientation", 1))
        self.padding_bytes = max(tags.databytecounts) if tags.is_tiled else 0
        self.levels = []
        self._planes: list[list[TiffPlane]] = []
        self.add_level(picture, (1, 1))

    def add_level(self, picture: TiffPicture, downsample: tuple[float, float]) -> None:
        """Add the next smaller one, less the padding that it may have."""
        planes = [TiffPlane(page) for page in picture.pages]
        width, height = (
            min(side, math.ceil(full / by))
            for side, full, by in zip(picture.size_px, self.picture.size_px, downsample, strict=True)
        )
        level = Level(len(self._planes), width, height, *downsample)
        self.levels = [*self.levels, *map(level.reduced, planes[0].reductions)]
        self._planes.append(planes)
        self.smallest = picture

    def read(self, level: Level, box: PixelBox) -> Patch:
        plane = self._planes[level.index][0]

        def tile_at(column: int, row: int) -> Rgb | None:
            if not plane.scanned[row, column]:
                if self._is_lost(level, column, row):
                    raise DamagedTile
                return None
            key = self, level.index, level.reduction, plane.address(column, row)
            return self.cache(key, lambda: self._decode(level, column, row))

        width, height = plane.tile_size_px
        return assemble(box, (width // level.reduction, height // level.reduction), tile_at)

    def _is_lost(self, level: Level, column: int, row: int) -> bool:
        """Tell a tile that is missing from one that was never scanned. Some Aperio scanners drop tiles."""
        plane, finest = self._planes[level.index][0], self._planes[0][0]
        if not plane.page.is_tiled:
            return True
        if level.index == 0:
            around = finest.scanned[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
            return self.format == "aperio" and bool(around.sum() == 8)
        x = plane.tile_size_px[0] * level.downsample_x / level.reduction / finest.tile_size_px[0]
        y = plane.tile_size_px[1] * level.downsample_y / level.reduction / finest.tile_size_px[1]
        under = slice(round(row * y), round((row + 1) * y)), slice(round(column * x), round((column + 1) * x))
        return bool(finest.scanned[under].any())

    def _samples(self, index: int, column: int, row: int, reduction: int) -> NDArray:
        channels = [plane.samples(column, row, reduction) for plane in self._planes[index]]
        return channels[0] if len(channels) == 1 else np.concatenate(channels, axis=2)

    def _decode(self, level: Level, column: int, row: int) -> Rgb:
        plane = self._planes[level.index][0]
        rgb = self._samples(level.index, column, row, level.reduction)
        if not plane.decodes_to_rgb:
            rgb = self._to_rgb(rgb, plane.page)
        if self.picture.rgb_order:
            rgb = rgb[..., self.picture.rgb_order]
        return self._to_srgb(rgb) if self._to_srgb else rgb

    def _to_rgb(self, samples: NDArray, page: tifffile.TiffPage) -> Rgb:
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            palette = color.to_bytes(page.colormap.T, 65535 if page.colormap.max() > 255 else 255)
            return palette[samples[..., 0].astype(np.intp)]
        values = color.to_bytes(samples, 255 if samples.dtype == np.uint8 else self._white)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            values = 255 - values[..., :1]
        elif page.photometric == PHOTOMETRIC.SEPARATED:
            lacking = 255 - values.astype(np.uint16)
            values = (lacking[..., :3] * lacking[..., 3:4] // 255).astype(np.uint8)
        elif page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            values = np.asarray(cv2.cvtColor(values[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
        elif page.photometric == PHOTOMETRIC.RGB and page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,):
            values = values[..., :3]  # padding, not alpha
        return color.on_glass(np.ascontiguousarray(values[..., :4]))

    @cached_property
    def _white(self) -> float:
        """The white level of samples deeper than a byte, from tiles spread over the coarsest level."""
        places = np.argwhere(self._planes[-1][0].scanned)[:, ::-1].tolist()
        return color.white_of_tiles(places, lambda column, row: self._samples(-1, column, row, 1))


def open_tiff(path: Path, resources: ExitStack) -> Scenes:
    """Sort the pictures into scenes, focal planes and levels. Pixels decide what tags do not."""
    # `_multifile` would let OME-XML name other files to open.
    tiff = resources.enter_context(tifffile.TiffFile(path, _multifile=False))
    tiff.filehandle.set_lock(True)  # many threads read from it
    pictures = pictures_in(path, tiff)
    largest = max(pictures, key=lambda picture: math.prod(picture.size_px))
    cache = tile_cache(resources, CACHE_BYTES if largest.tags.is_tiled else _STRIP_CACHE_BYTES)

    scenes: list[list[TiffPyramid]] = []
    passed_over = 0
    for picture in pictures:
        planes = scenes[-1] if scenes else []
        # Levels follow their plane, or come size by size for all planes.
        lacking = (plane for plane in planes if _lacks(plane, picture))
        fits = ((plane, by) for plane in lacking if (by := _downsample(plane, picture)))
        if fit := next(fits, None):
            plane, downsample = fit
            if picture.tags.is_tiled or not plane.picture.tags.is_tiled:  # else it is a thumbnail
                plane.add_level(picture, downsample)
        elif picture is largest or (not picture.is_level and _is_scan(picture, largest)):
            pyramid = TiffPyramid(cache, picture)
            if planes and _is_same_scene(planes[0], pyramid):
                planes.append(pyramid)
            else:
                scenes.append([pyramid])
        else:
            passed_over += not picture.is_level
    if passed_over:
        for pyramid in (pyramid for planes in scenes for pyramid in planes):
            pyramid.notes = (f"images in the file that seem to be no scans were not read ({passed_over})",)
    return scenes


def _lacks(plane: TiffPyramid, picture: TiffPicture) -> bool:
    """Tell whether a picture may be a plane's next level. Padding gives the last few the same size."""
    if picture.size_px == plane.smallest.size_px:
        return not picture.is_level and plane.smallest is not plane.picture
    return all(map(int.__le__, picture.size_px, plane.smallest.size_px))


def _is_scan(picture: TiffPicture, largest: TiffPicture) -> bool:
    """A label or an overview that has no name lacks the scans' scale, or else their tiles."""
    mpp, usual = picture.scale.mpp, largest.scale.mpp
    if picture.size_px == largest.size_px:
        return True
    if usual is None:
        return picture.tags.is_tiled == largest.tags.is_tiled
    return mpp is not None and mpp < _SCENE_SCALES * usual


def _is_same_scene(first: TiffPyramid, other: TiffPyramid) -> bool:
    if first.picture.scene is not None:
        return first.picture.scene == other.picture.scene
    return first.picture.size_px == other.picture.size_px and show_the_same(other, first, 1)


def _downsample(plane: TiffPyramid, picture: TiffPicture) -> tuple[float, float] | None:
    """Return the factors in x and y by which `picture` is a smaller copy of `plane`, if it is one."""
    factors = _possible_factors(plane, picture)
    if not factors or (picture.is_level and len(factors) == 1):
        return next(iter(factors), None)
    pyramid = TiffPyramid(plane.cache, picture)
    return next((pair for pair in factors if show_the_same(plane, pyramid, max(pair))), None)


def _possible_factors(plane: TiffPyramid, picture: TiffPicture) -> list[tuple[float, float]]:
    """Writers divide by a whole number and round the size, some up to whole tiles."""
    sides = list(zip(plane.picture.size_px, picture.size_px, strict=True))
    (full_width, width), (full_height, height) = sides
    ratio = max(sides)[0] / max(sides)[1]
    nearest = 2 ** round(math.log2(ratio)), round(ratio)
    rounded = [by for by in nearest if all(abs(a / by - b) < 1 for a, b in sides)]
    factors: list[tuple[float, float]] = [(by, by) for by in rounded[:1]]
    tags, finer = picture.tags, plane.levels[-1].downsample / plane.levels[-1].reduction
    if tags.is_tiled and not (tags.is_svs or width % tags.tilewidth or height % tags.tilelength):
        factors += [
            (by, by)
            for by in (finer * step for step in range(2, _LARGEST_STEP + 1))
            if -1 < width - full_width / by < tags.tilewidth
            and -1 < height - full_height / by < tags.tilelength
            and by not in rounded
        ]
    if not rounded and abs(height - width * full_height / full_width) <= 2 + 2 * full_height / full_width:
        factors.append((full_width / width, full_height / height))
    return [pair for pair in factors if min(pair) > finer]
