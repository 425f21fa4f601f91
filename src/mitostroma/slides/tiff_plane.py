"""The tiles or strips of one TIFF page, decoded one at a time."""

import threading
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from mitostroma.errors import InputError
from mitostroma.slides import jpeg, limits
from mitostroma.slides.tiff_pages import Page, tags_of
from mitostroma.slides.tiles import DamagedTile

_RAW_TILE_PX = 512


class SharedFile:
    """A file that many threads read from."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)

    def close(self) -> None:
        self._file.close()


class TiffPlane:
    def __init__(self, file: SharedFile, page: Page) -> None:
        self._file = file
        self.page = key = tags_of(page)
        self._offsets = np.array(page.dataoffsets, np.int64)
        self._counts = np.array(page.databytecounts, np.int64)
        if key.is_tiled:
            self.tile_size_px = key.tilewidth, key.tilelength
        else:
            self.tile_size_px = key.imagewidth, min(key.rowsperstrip or key.imagelength, key.imagelength)
        self._planes = key.samplesperpixel if key.planarconfig == tifffile.PLANARCONFIG.SEPARATE else 1
        if len(self._offsets) < self._planes * self.rows * self.columns or self._ends_early():
            raise InputError(f"{file.path}: the file is truncated: its pixels end early. Copy it again.")
        # Uncompressed pixels in one run can be cut anywhere, though many programs write them as one strip.
        self._is_raw = not key.is_tiled and key.is_final and key.photometric != PHOTOMETRIC.YCBCR
        if self._is_raw:
            if self._offsets[0] + key.nbytes > file.size:
                raise InputError(f"{file.path}: the file is truncated: its pixels end early. Copy it again.")
            self.tile_size_px = _RAW_TILE_PX, _RAW_TILE_PX
        limits.check_untiled_pixels(file.path, *self.tile_size_px, bytes_per_sample=_depth_bytes(key))
        self._decode_jpeg = None
        if _is_plain_jpeg(key):
            is_rgb = key.photometric == PHOTOMETRIC.RGB
            self._decode_jpeg = jpeg.TileDecoder(
                self.tile_size_px, key.jpegtables, is_rgb=is_rgb, trusts_tiff=key.is_svs
            )
        self._decode = key.decode

    @property
    def columns(self) -> int:
        return -(-self.page.imagewidth // self.tile_size_px[0])

    @property
    def rows(self) -> int:
        return -(-self.page.imagelength // self.tile_size_px[1])

    @property
    def decodes_to_rgb(self) -> bool:
        return self._decode_jpeg is not None

    @property
    def reductions(self) -> list[int]:
        """The fractions of their size at which tiles can be decoded."""
        if not self.decodes_to_rgb or not self.page.is_tiled:
            return [1]
        return [by for by in jpeg.REDUCTIONS if all(side % by == 0 for side in self.tile_size_px)]

    def scanned(self) -> NDArray[np.bool_]:
        """Return which tiles hold pixels, by row and column."""
        if self._is_raw:
            return np.ones((self.rows, self.columns), bool)
        stored = (self._counts > 0) & (self._offsets > 0)
        return stored[: self.rows * self.columns].reshape(self.rows, self.columns)

    def address(self, column: int, row: int) -> tuple[int, ...]:
        """Return what tells a tile's pixels apart. Some writers store one blank tile for all the glass."""
        if self._is_raw:
            return self._offsets.item(0), column, row
        return (self._offsets.item(row * self.columns + column),)

    def samples(self, column: int, row: int, reduction: int) -> NDArray:
        """Return a tile as (height, width, samples)."""
        if self._is_raw:
            return self._raw_samples(column, row)
        indices = [(plane * self.rows + row) * self.columns + column for plane in range(self._planes)]
        stored = [self._file.read(self._offsets.item(i), self._counts.item(i)) for i in indices]
        try:
            if self._decode_jpeg:
                samples = self._decode_jpeg(stored[0], reduction)
            else:
                planes = [
                    self._decode_plane(data, index) for data, index in zip(stored, indices, strict=True)
                ]
                samples = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        except (ValueError, RuntimeError, IndexError, tifffile.TiffFileError) as error:
            raise DamagedTile(error) from error
        width, height = self.tile_size_px
        width = min(width, self.page.imagewidth - column * width)
        height = min(height, self.page.imagelength - row * height)
        if samples.shape[0] * reduction < height or samples.shape[1] * reduction < width:
            raise DamagedTile("too few pixels")
        return samples

    def _decode_plane(self, data: bytes, index: int) -> NDArray:
        return np.asarray(self._decode(data, index, jpegtables=self.page.jpegtables)[0])[0]

    def _raw_samples(self, column: int, row: int) -> NDArray:
        """Only the tile's rows are mapped, and anew each time, so that they do not stay in the process."""
        planes, _, height, width, samples = self.page.shaped
        dtype = np.dtype(self.page.dtype).newbyteorder(self.page.parent.byteorder)
        left, top = column * _RAW_TILE_PX, row * _RAW_TILE_PX
        shape = min(_RAW_TILE_PX, height - top), width, samples
        starts = self._offsets[0] + (np.arange(planes) * height + top) * width * samples * dtype.itemsize
        bands = (np.memmap(self._file.path, dtype, "r", start, shape) for start in starts.tolist())
        return np.dstack([np.array(band[:, left : left + _RAW_TILE_PX], self.page.dtype) for band in bands])

    def _ends_early(self) -> bool:
        return bool(((self._offsets + self._counts)[self._counts > 0] > self._file.size).any())


def _depth_bytes(page: tifffile.TiffPage) -> int:
    return np.dtype(page.dtype).itemsize


def _is_plain_jpeg(page: tifffile.TiffPage) -> bool:
    return (
        page.compression == COMPRESSION.JPEG
        and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        and (page.samplesperpixel, page.bitspersample) == (3, 8)
        and page.planarconfig == tifffile.PLANARCONFIG.CONTIG
    )
