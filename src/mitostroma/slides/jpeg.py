"""JPEG decoding that notices damage, can reduce the size as it goes, and does not hold the GIL."""

import re
from typing import cast

import simplejpeg

from mitostroma.geometry import Rgb

REDUCTIONS = (1, 2, 4, 8)

_START, _END, _JFIF = b"\xff\xd8", b"\xff\xd9", b"\xff\xe0"
_ADOBE_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # its last byte follows: 0 RGB, 1 YCbCr
# Of libjpeg's warnings, those that mean lost pixels. A few spare bytes are only a camera's padding.
_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST|\d{3,} extraneous", re.IGNORECASE)


class TileDecoder:
    """Turns the tiles of one TIFF level, which may share their tables and omit their color space, into RGB.

    The color space is the TIFF's, unless a tile names its own: Bio-Formats writes YCbCr into files that say
    RGB. `trusts_tiff` is for SVS, where OpenSlide goes by the TIFF alone.
    """

    def __init__(
        self, size_px: tuple[int, int], tables: bytes | None, *, is_rgb: bool, trusts_tiff: bool
    ) -> None:
        shared = (tables or b"").removeprefix(_START).removesuffix(_END)
        self._header = _START + _ADOBE_SEGMENT + bytes([not is_rgb]) + shared
        self._size_px = size_px
        self._overrules_jfif = is_rgb and trusts_tiff

    def __call__(self, tile: bytes, reduction: int) -> Rgb:
        """Raise ValueError for any damage, even if libjpeg could go on."""
        if not tile.startswith(_START):
            raise ValueError("not a JPEG stream")
        body = tile[len(_START) :]
        stream = self._header + body
        height, width, _, subsampling = cast(tuple[int, int, str, str], simplejpeg.decode_jpeg_header(stream))
        if width > self._size_px[0] or height > self._size_px[1]:
            raise ValueError("larger than a tile")
        if (
            self._overrules_jfif and body.startswith(_JFIF) and subsampling == "444"
        ):  # RGB is never subsampled
            stream = self._header + body[len(_JFIF) + int.from_bytes(body[2:4]) :]
        height, width = -(-height // reduction), -(-width // reduction)
        rgb = simplejpeg.decode_jpeg(stream, min_height=height, min_width=width, min_factor=reduction)
        if rgb.shape[:2] != (height, width):
            raise ValueError("decoded at another size than was asked for")
        return rgb


def decode_file(data: bytes) -> Rgb | None:
    """Return None for a file that is unusual but may be sound. Raise ValueError for one that is damaged."""
    try:
        return simplejpeg.decode_jpeg(data)
    except ValueError as error:
        if _DAMAGE.search(str(error)):
            raise
        return None
