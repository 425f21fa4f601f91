"""SVS, OME-TIFF and plain TIFF, tiled or striped, decoded tile by tile without OpenSlide."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import cv2
import defusedxml
import defusedxml.ElementTree
import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.source import Level, Patch
from mitostroma.slides.tiff_plane import SharedFile, TiffPlane
from mitostroma.slides.tiff_scale import stated_scale
from mitostroma.slides.tiles import CACHE_BYTES, DamagedTile, TileCache, assemble

Page = tifffile.TiffPage | tifffile.TiffFrame

_PHOTOGRAPH_NAME = re.compile(r"(label|macro|overview|thumbnail)( image)?", re.IGNORECASE)
_STRIP_CACHE_BYTES = 256 << 20  # strips span the image, and a window needs a thousand rows of them
_WHITE_SAMPLE_TILES = 64
_PHOTOMETRICS = (
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.YCBCR,
)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters of it becomes an InputError


class TiffSource:
    origin_px = (0, 0)

    def __init__(self, path: Path) -> None:
        self._path = path
        with ExitStack() as stack:
            # `_multifile` would let OME-XML name other files to open.
            tiff = stack.enter_context(tifffile.TiffFile(path, _multifile=False))
            file = SharedFile(path)
            stack.callback(file.close)
            ome = self._parse_ome(tiff)
            stored, self.notes = _stored_levels(path, tiff)
            first = stored[0][0].keyframe
            limits.check_sides(path, first.imagewidth, first.imagelength)
            _check_pixel_format(path, first)
            self.format = "aperio" if tiff.is_svs else "ome-tiff" if ome is not None else "tiff"
            self.scale = stated_scale(tiff, first, ome)
            self._planes = [[TiffPlane(file, page) for page in pages] for pages in stored]
            self._scanned = [planes[0].scanned() for planes in self._planes]
            self.levels: Sequence[Level] = [
                _level(index, planes[0].page, first).reduced(reduction)
                for index, planes in enumerate(self._planes)
                for reduction in planes[0].reductions
            ]
            # Scanners' tiles keep their stored colors, as in OpenSlide and QuPath.
            self._to_srgb = None if first.is_tiled else color.srgb_converter(first.iccprofile)
            self._cache = TileCache(CACHE_BYTES if first.is_tiled else _STRIP_CACHE_BYTES)
            self._resources = stack.pop_all()

    def read(self, level: Level, box: PixelBox) -> Patch:
        plane, scanned = self._planes[level.index][0], self._scanned[level.index]

        def tile_at(column: int, row: int) -> Rgb | None:
            if not scanned[row, column]:
                if self._hides_finer_tiles(level, column, row):
                    raise DamagedTile
                return None
            key = level.index, level.reduction, plane.address(column, row)
            return self._cache.get(key, lambda: self._decode(level, column, row))

        width, height = plane.tile_size_px
        return assemble(box, (width // level.reduction, height // level.reduction), tile_at)

    def close(self) -> None:
        self._cache.clear()
        self._resources.close()

    def _hides_finer_tiles(self, level: Level, column: int, row: int) -> bool:
        """Some Aperio scanners leave out a coarse level's tile although the area was scanned."""
        if level.index == 0:
            return False
        size, finest = self._planes[level.index][0].tile_size_px, self._planes[0][0].tile_size_px
        x = size[0] * level.downsample_x / level.reduction / finest[0]
        y = size[1] * level.downsample_y / level.reduction / finest[1]
        under = self._scanned[0][
            round(row * y) : round((row + 1) * y), round(column * x) : round((column + 1) * x)
        ]
        return bool(under.any())

    def _samples(self, index: int, column: int, row: int, reduction: int) -> NDArray:
        channels = [plane.samples(column, row, reduction) for plane in self._planes[index]]
        return channels[0] if len(channels) == 1 else np.concatenate(channels, axis=2)

    def _decode(self, level: Level, column: int, row: int) -> Rgb:
        plane = self._planes[level.index][0]
        rgb = self._samples(level.index, column, row, level.reduction)
        if not plane.decodes_to_rgb:
            rgb = self._to_rgb(rgb, plane.page)
        return self._to_srgb(rgb) if self._to_srgb else rgb

    def _to_rgb(self, samples: NDArray, page: tifffile.TiffPage) -> Rgb:
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            palette = color.to_bytes(page.colormap.T, color.white_level(page.colormap))
            return palette[samples[..., 0].astype(np.intp)]
        values = color.to_bytes(samples, 255 if samples.dtype == np.uint8 else self._white)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            values = 255 - values[..., :1]
        elif page.photometric == PHOTOMETRIC.SEPARATED:
            values = ((255 - values[..., :3]).astype(np.uint16) * (255 - values[..., 3:4]) // 255).astype(
                np.uint8
            )
        elif page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            values = np.asarray(cv2.cvtColor(values[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
        elif values.shape[2] == 4 and not values[..., 3].any() and page.extrasamples == (0,):
            values = values[..., :3]  # padding, not alpha
        return color.on_glass(np.ascontiguousarray(values[..., :4]))

    @cached_property
    def _white(self) -> float:
        """The white level of samples deeper than a byte, from tiles spread over the coarsest level."""
        index = len(self._planes) - 1
        places = np.argwhere(self._scanned[index])
        levels = []
        for row, column in places[:: len(places) // _WHITE_SAMPLE_TILES + 1].tolist():
            try:
                levels.append(color.white_level(self._samples(index, column, row, 1)[..., :3]))
            except DamagedTile:
                continue
        return max(levels, default=65535)

    def _parse_ome(self, tiff: tifffile.TiffFile) -> "defusedxml.ElementTree.Element | None":
        if not tiff.is_ome:
            return None
        try:
            return defusedxml.ElementTree.fromstring(tiff.ome_metadata)
        except defusedxml.DefusedXmlException as error:
            raise InputError(
                f"{self._path}: its OME-XML declares entities, which are not expanded. Export it again."
            ) from error
        except defusedxml.ElementTree.ParseError:
            return None  # the pixels may still be sound; the scale then has to be given


def _stored_levels(path: Path, tiff: tifffile.TiffFile) -> tuple[list[list[Page]], tuple[str, ...]]:
    """Return the slide's pages, by level and channel, without the photographs of the glass and its label."""
    if not len(tiff.pages):
        raise InputError(f"{path}: the file is truncated: it holds no image. Copy it again.")
    if tiff.is_svs:
        return _shrinking([[tiff.pages.first]] + [[page] for page in tiff.pages[1:] if _is_level(page)]), ()
    images = [series for series in tiff.series if not _PHOTOGRAPH_NAME.fullmatch(series.name)]
    if not images:
        raise InputError(f"{path}: it holds only a label or an overview photograph. Export the scan itself.")
    largest = max(images, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
    stored = [_channel_pages(path, level) for level in largest.levels]
    notes = []
    if len(largest.pages) > len(stored[0]):
        notes.append(f"only one of its {len(largest.pages) // len(stored[0])} planes was read")
    others = [series for series in images if series is not largest and not series.keyframe.is_reduced]
    if others and tiff.is_ome:
        notes.append(f"only the largest of its {len(others) + 1} images was read")
    if len(stored) == 1 and len(stored[0]) == 1 and not tiff.is_ome:
        stored += [[page] for page in tiff.pages[1:] if _is_level(page) and page.keyframe.is_reduced]
    return _shrinking(stored), tuple(notes)


def _is_level(page: Page) -> bool:
    return page.keyframe.is_tiled and not re.search(r"^(label|macro) \d", page.keyframe.description, re.M)


def _shrinking(stored: list[list[Page]]) -> list[list[Page]]:
    """Keep each level that is a smaller copy of the first."""
    kept = stored[:1]
    full = stored[0][0].keyframe
    for pages in stored[1:]:
        page = pages[0].keyframe
        expected_height = page.imagewidth * full.imagelength / full.imagewidth
        is_same_shape = abs(page.imagelength - expected_height) <= 2 + 2 * full.imagelength / full.imagewidth
        if is_same_shape and page.imagewidth < kept[-1][0].keyframe.imagewidth:
            kept.append(pages)
    return kept


def _channel_pages(path: Path, series: tifffile.TiffPageSeries) -> list[Page]:
    """Return the page that holds a level, or its three if red, green and blue are stored apart."""
    key = series.keyframe
    axes = series.axes[: len(series.axes) - len(key.axes)]
    shape = series.shape[: len(axes)]
    position = [size // 2 if axis == "Z" else 0 for axis, size in zip(axes, shape, strict=True)]
    indices = [int(np.ravel_multi_index(position, shape))] if axes else [0]
    channels = key.samplesperpixel if key.photometric == PHOTOMETRIC.MINISBLACK else 1
    if "C" in axes and key.samplesperpixel == 1:
        axis = axes.index("C")
        channels = shape[axis]
        indices = [indices[0] + channel * int(np.prod(shape[axis + 1 :])) for channel in range(channels)]
    if channels > 4 or len(indices) not in (1, 3):
        raise InputError(
            f"{path}: not H&E: it has {channels} channels, like a fluorescence image. Give a brightfield "
            "scan in RGB."
        )
    pages = [series.pages[index] for index in indices]
    if any(page is None for page in pages):
        raise InputError(f"{path}: its pixels are missing or kept in other files. Export it as one file.")
    return [page for page in pages if page is not None]


def _check_pixel_format(path: Path, page: tifffile.TiffPage) -> None:
    is_subsampled = page.compression != COMPRESSION.JPEG and page.subsampling not in (None, (1, 1))
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        what = f"compression {getattr(page.compression, 'name', page.compression)}"
    elif page.photometric not in _PHOTOMETRICS or (page.photometric == PHOTOMETRIC.YCBCR and is_subsampled):
        what = f"color space {getattr(page.photometric, 'name', page.photometric)}"
    elif page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
        what = "kind of samples"
    else:
        return
    raise InputError(f"{path}: its {what} is not supported. Export it as RGB with JPEG or LZW compression.")


def _level(index: int, page: tifffile.TiffPage, full: tifffile.TiffPage) -> Level:
    """Writers divide by a whole number and round the size, so the ratio of sizes is not the factor."""
    sides = (full.imagewidth, page.imagewidth), (full.imagelength, page.imagelength)
    ratio = max(sides)[0] / max(sides)[1]
    for factor in (2 ** round(np.log2(ratio)), round(ratio)):
        if all(abs(whole / factor - side) < 1 for whole, side in sides):
            return Level(index, page.imagewidth, page.imagelength, factor, factor)
    return Level(index, page.imagewidth, page.imagelength, *(whole / side for whole, side in sides))
