"""A pyramid in an SVS, OME-TIFF or plain TIFF, tiled or striped, decoded tile by tile without OpenSlide."""

import math
from functools import cached_property

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.pyramid import Level, Patch, Pyramid
from mitostroma.slides.tiff_pages import TiffPicture, check_pixel_format
from mitostroma.slides.tiff_plane import TiffPlane
from mitostroma.slides.tiles import DamagedTile, TileCache, assemble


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
        self._scanned: list[NDArray[np.bool_]] = []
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
        self._scanned.append(planes[0].scanned())
        self.smallest = picture

    def read(self, level: Level, box: PixelBox) -> Patch:
        plane, scanned = self._planes[level.index][0], self._scanned[level.index]

        def tile_at(column: int, row: int) -> Rgb | None:
            if not scanned[row, column]:
                if self._is_lost(level, column, row):
                    raise DamagedTile
                return None
            key = self, level.index, level.reduction, plane.address(column, row)
            return self.cache(key, lambda: self._decode(level, column, row))

        width, height = plane.tile_size_px
        return assemble(box, (width // level.reduction, height // level.reduction), tile_at)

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
        index = len(self._planes) - 1
        places = np.argwhere(self._scanned[index])[:, ::-1].tolist()
        return color.white_of_tiles(places, lambda column, row: self._samples(index, column, row, 1))
