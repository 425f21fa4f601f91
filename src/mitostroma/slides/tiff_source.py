"""SVS, OME-TIFF and plain TIFF, tiled or striped, decoded tile by tile without OpenSlide."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import Element

import cv2
import defusedxml
import defusedxml.ElementTree
import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.source import Level, Patch
from mitostroma.slides.tiff_pages import check_pixel_format, level_of, stored_levels, tags_of
from mitostroma.slides.tiff_plane import SharedFile, TiffPlane
from mitostroma.slides.tiff_scale import stated_scale
from mitostroma.slides.tiles import CACHE_BYTES, DamagedTile, TileCache, assemble

_STRIP_CACHE_BYTES = 256 << 20  # strips span the image, and a window needs a thousand rows of them
_WHITE_SAMPLE_TILES = 64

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
            stored, self.notes = stored_levels(path, tiff)
            first = tags_of(stored[0][0])
            limits.check_sides(path, first.imagewidth, first.imagelength)
            check_pixel_format(path, first)
            self.format = "aperio" if tiff.is_svs else "ome-tiff" if ome is not None else "tiff"
            self.scale = stated_scale(tiff, first, ome)
            self._planes = [[TiffPlane(file, page) for page in pages] for pages in stored]
            self._scanned = [planes[0].scanned() for planes in self._planes]
            self.levels: Sequence[Level] = [
                level_of(index, planes[0].page, first).reduced(reduction)
                for index, planes in enumerate(self._planes)
                for reduction in planes[0].reductions
            ]
            # Scanners' tiles keep their stored colors and orientation, as in OpenSlide and QuPath.
            self._to_srgb = None if first.is_tiled else color.srgb_converter(first.iccprofile)
            self.orientation = 1 if first.is_tiled else int(first.tags.valueof("Orientation", 1))
            self._cache = TileCache(CACHE_BYTES if first.is_tiled else _STRIP_CACHE_BYTES)
            self._resources = stack.pop_all()

    def read(self, level: Level, box: PixelBox) -> Patch:
        plane, scanned = self._planes[level.index][0], self._scanned[level.index]

        def tile_at(column: int, row: int) -> Rgb | None:
            if not scanned[row, column]:
                if self._is_lost(level, column, row):
                    raise DamagedTile
                return None
            key = level.index, level.reduction, plane.address(column, row)
            return self._cache.get(key, lambda: self._decode(level, column, row))

        width, height = plane.tile_size_px
        return assemble(box, (width // level.reduction, height // level.reduction), tile_at)

    def close(self) -> None:
        self._cache.clear()
        self._resources.close()

    def _is_lost(self, level: Level, column: int, row: int) -> bool:
        """Tell a tile that is missing from one that was never scanned. Some Aperio scanners drop tiles."""
        if not self._planes[level.index][0].page.is_tiled:
            return True
        if level.index == 0:
            around = self._scanned[0][max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
            return self.format == "aperio" and bool(around.sum() == 8)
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
        elif page.photometric == PHOTOMETRIC.RGB and page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,):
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

    def _parse_ome(self, tiff: tifffile.TiffFile) -> Element | None:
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
