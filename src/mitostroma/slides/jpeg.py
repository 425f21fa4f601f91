"""JPEG tiles of a TIFF, decoded at full, half, quarter or eighth size without holding the GIL."""

from typing import cast

import simplejpeg

from mitostroma.geometry import Rgb

REDUCTIONS = (1, 2, 4, 8)

_START, _END = b"\xff\xd8", b"\xff\xd9"
_ADOBE_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # its last byte follows: 0 RGB, 1 YCbCr


def stream_header(tables: bytes | None, *, is_rgb: bool) -> bytes:
    """Return what turns each tile of a level into a whole JPEG file: its color space and shared tables.

    The color space is the TIFF's. A tile with a JFIF or Adobe marker of its own overrules it in libjpeg, as
    it must: Bio-Formats writes YCbCr tiles into files that say RGB.
    """
    shared = (tables or b"").removeprefix(_START).removesuffix(_END)
    return _START + _ADOBE_SEGMENT + bytes([not is_rgb]) + shared


def decode_tile(header: bytes, tile: bytes, size_px: tuple[int, int], reduction: int) -> Rgb:
    """Decode a tile of at most `size_px`. Raise ValueError for any damage, even if libjpeg could go on."""
    if not tile.startswith(_START):
        raise ValueError("not a JPEG stream")
    stream = header + tile[len(_START) :]
    height, width = cast(tuple[int, int], simplejpeg.decode_jpeg_header(stream)[:2])
    if width > size_px[0] or height > size_px[1]:
        raise ValueError("larger than a tile")
    height, width = -(-height // reduction), -(-width // reduction)
    rgb = simplejpeg.decode_jpeg(
        stream, min_height=height, min_width=width, min_factor=reduction, strict=True
    )
    if rgb.shape[:2] != (height, width):
        raise ValueError("decoded at another size than was asked for")
    return rgb
