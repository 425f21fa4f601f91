"""The tiles or strips of one TIFF page, decoded one at a time."""

import math
from functools import cached_property
from typing import cast

import numpy as np
import simplejpeg
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from mitostroma.geometry import Rgb
from mitostroma.slides import limits
from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.tiff_pages import Page, tags_of
from mitostroma.slides.tiles import DamagedTile

_RAW_TILE_PX = 512
_JPEG_REDUCTIONS = (1, 2, 4, 8)
_START, _END, _JFIF = b"\xff\xd8", b"\xff\xd9", b"\xff\xe0"
_ADOBE_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # its last byte follows: 0 RGB, 1 YCbCr


class TiffPlane:
    def __init__(self, page: Page) -> None:
        self.page = key = tags_of(page)
        self._file = key.parent.filehandle
        self._offsets = np.array(page.dataoffsets, np.int64)
        self._counts = np.array(page.databytecounts, np.int64)
        self._planes = key.shaped[0]  # those of samples that are stored apart
        strip_px = key.imagewidth, min(key.rowsperstrip or key.imagelength, key.imagelength)
        stored_px = (key.tilewidth, key.tilelength) if key.is_tiled else strip_px
        # Uncompressed pixels in one run can be cut anywhere, though many programs write them as one strip.
        self._is_raw = not key.is_tiled and key.is_final and key.photometric != PHOTOMETRIC.YCBCR
        self.tile_size_px = width, height = (_RAW_TILE_PX, _RAW_TILE_PX) if self._is_raw else stored_px
        self._columns, self._rows = -(-key.imagewidth // width), -(-key.imagelength // height)
        if self._is_raw:
            count, ends = 1, self._offsets[:1] + key.nbytes
        else:
            count = self._planes * self._rows * self._columns
            ends = (self._offsets + self._counts)[self._counts > 0]
        if len(self._offsets) < count or (ends > self._file.size).any():
            raise Unsuitable("the file is truncated: its pixels end early. Copy it again.")
        limits.check_untiled_pixels(width * height, np.dtype(key.dtype).itemsize)
        self._decode, self.decodes_to_rgb = key.decode, _is_plain_jpeg(key)
        tables = (key.jpegtables or b"").removeprefix(_START).removesuffix(_END)
        self._jpeg_header = _START + _ADOBE_SEGMENT + bytes([key.photometric != PHOTOMETRIC.RGB]) + tables
        self._overrules_jfif = key.photometric == PHOTOMETRIC.RGB and key.is_svs
        # The fractions of their size at which tiles can be decoded.
        reductions = _JPEG_REDUCTIONS if self.decodes_to_rgb and key.is_tiled else (1,)
        self.reductions = [by for by in reductions if math.gcd(width, height) % by == 0]

    @cached_property
    def scanned(self) -> NDArray[np.bool_]:
        """Which tiles hold pixels, by row and column."""
        if self._is_raw:
            return np.ones((self._rows, self._columns), bool)
        stored = (self._counts > 0) & (self._offsets > 0)
        return stored[: self._rows * self._columns].reshape(self._rows, self._columns)

    def address(self, column: int, row: int) -> tuple[int, ...]:
        """Return what tells a tile's pixels apart. Some writers store one blank tile for all the glass."""
        if self._is_raw:
            return self._offsets.item(0), column, row
        return (self._offsets.item(row * self._columns + column),)

    def samples(self, column: int, row: int, reduction: int) -> NDArray:
        """Return a tile as (height, width, samples)."""
        if self._is_raw:
            return self._raw_samples(column, row)
        indices = [(plane * self._rows + row) * self._columns + column for plane in range(self._planes)]
        stored = {index: self._read(index) for index in indices}
        try:
            if self.decodes_to_rgb:
                samples = self._decode_jpeg(stored[indices[0]], reduction)
            else:
                tables = self.page.jpegtables
                decoded = (self._decode(data, at, jpegtables=tables) for at, data in stored.items())
                samples = np.dstack([np.asarray(plane)[0] for plane, _, _ in decoded])
        except (ValueError, RuntimeError, IndexError, tifffile.TiffFileError) as error:
            raise DamagedTile(error) from error
        width, height = self.tile_size_px
        width = min(width, self.page.imagewidth - column * width)
        height = min(height, self.page.imagelength - row * height)
        if samples.shape[0] * reduction < height or samples.shape[1] * reduction < width:
            raise DamagedTile("too few pixels")
        return samples

    def _decode_jpeg(self, tile: bytes, reduction: int) -> Rgb:
        """Decode without holding the GIL. Raise ValueError for any damage, even if libjpeg could go on.

        Tiles may share their tables and omit their color space. It is the TIFF's, unless a tile names its
        own: Bio-Formats writes YCbCr into files that say RGB. In SVS, OpenSlide goes by the TIFF alone.
        """
        if not tile.startswith(_START):
            raise ValueError("not a JPEG stream")
        body = tile[len(_START) :]
        stream = self._jpeg_header + body
        height, width, _, subsampling = cast(tuple[int, int, str, str], simplejpeg.decode_jpeg_header(stream))
        if width > self.tile_size_px[0] or height > self.tile_size_px[1]:
            raise ValueError("larger than a tile")
        # RGB is never subsampled.
        if self._overrules_jfif and body.startswith(_JFIF) and subsampling == "444":
            stream = self._jpeg_header + body[len(_JFIF) + int.from_bytes(body[2:4]) :]
        height, width = -(-height // reduction), -(-width // reduction)
        rgb = simplejpeg.decode_jpeg(stream, min_height=height, min_width=width, min_factor=reduction)
        if rgb.shape[:2] != (height, width):
            raise ValueError("decoded at another size than was asked for")
        return rgb

    def _read(self, index: int) -> bytes:
        with self._file.lock:
            self._file.seek(self._offsets.item(index))
            return self._file.read(self._counts.item(index))

    def _raw_samples(self, column: int, row: int) -> NDArray:
        """Only the tile's rows are mapped, and anew each time, so that they do not stay in the process."""
        planes, _, height, width, samples = self.page.shaped
        dtype = np.dtype(self.page.dtype).newbyteorder(self.page.parent.byteorder)
        left, top = column * _RAW_TILE_PX, row * _RAW_TILE_PX
        shape = min(_RAW_TILE_PX, height - top), width, samples
        starts = self._offsets[0] + (np.arange(planes) * height + top) * width * samples * dtype.itemsize
        bands = (np.memmap(self._file.path, dtype, "r", start, shape) for start in starts.tolist())
        return np.dstack([np.array(band[:, left : left + _RAW_TILE_PX], self.page.dtype) for band in bands])


def _is_plain_jpeg(page: tifffile.TiffPage) -> bool:
    return (
        page.compression == COMPRESSION.JPEG
        and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        and (page.samplesperpixel, page.bitspersample) == (3, 8)
        and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
    )
