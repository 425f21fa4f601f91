"""Ordinary images (PNG, JPEG, BMP, WebP), decoded whole when they are first read."""

import threading
import warnings
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.source import Level, Patch, StatedScale

_FORMATS = ("PNG", "JPEG", "BMP", "WEBP")
_BAND_PIXELS = 1 << 20  # converted at a time, so that no second copy of a large image is made
_PNG_DEPTH_OFFSET = 24

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `limits` decides


class ImageSource:
    origin_px = (0, 0)
    scale: StatedScale | None = None  # their dpi fields hold a size for printing, never the microscope's

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rgb: Rgb | None = None
        self._lock = threading.Lock()
        if (size := path.stat().st_size) > limits.MAX_UNTILED_BYTES:
            raise InputError(
                f"{path}: too large: {size:,} bytes, and the limit for an untiled image is "
                f"{limits.MAX_UNTILED_BYTES:,}. {limits.RETILE}"
            )
        with self._open() as image:
            self.format = "jpeg" if image.format == "MPO" else str(image.format).lower()
            self._is_deep = self.format == "png" and _png_depth(path) == 16
            limits.check_untiled_pixels(path, *image.size, bytes_per_sample=2 if self._is_deep else 1)
            self._orientation = _orientation(image)
            width, height = image.size[::-1] if self._orientation > 4 else image.size
        self.levels: Sequence[Level] = [Level(0, width, height)]
        self.notes: tuple[str, ...] = ()
        if self._orientation > 1:
            self.notes = ("turned upright as its EXIF tag asks; coordinates are those of the upright image",)

    def read(self, level: Level, box: PixelBox) -> Patch:
        with self._lock:
            if self._rgb is None:
                try:
                    self._rgb = _upright(self._decode(), self._orientation)
                except (OSError, SyntaxError, ValueError, EOFError, cv2.error) as error:
                    raise InputError(
                        f"{self._path}: the image is damaged or truncated ({error}). Copy or export it again."
                    ) from error
            rgb = self._rgb
        return rgb[box.slices].copy(), []

    def close(self) -> None:
        self._rgb = None

    def _open(self) -> Image.Image:
        try:
            return Image.open(self._path, formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise InputError(
                f"{self._path}: too large: the limit for an untiled image is {limits.MAX_UNTILED_PIXELS:,} "
                f"pixels. {limits.RETILE}"
            ) from error

    def _decode(self) -> Rgb:
        with self._open() as image:
            to_srgb = color.srgb_converter(image.info.get("icc_profile"))
            deep = self._deep_samples() if self._is_deep else None
            white = 255 if deep is None else color.white_level(deep[..., : 3 if deep.shape[2] > 2 else 1])
            mode = "RGBA" if image.has_transparency_data else "RGB"
            rgb = np.empty((image.height, image.width, 3), np.uint8)
            rows = max(_BAND_PIXELS // image.width, 1)
            for top in range(0, image.height, rows):
                bottom = min(top + rows, image.height)
                if deep is None:
                    band = color.on_glass(np.asarray(image.crop((0, top, image.width, bottom)).convert(mode)))
                else:
                    band = color.on_glass(color.to_bytes(deep[top:bottom], white))
                rgb[top:bottom] = to_srgb(band) if to_srgb else band
        return rgb

    def _deep_samples(self) -> NDArray:
        """Pillow keeps only the high byte of 16-bit color, which leaves a 12-bit camera's image black."""
        import imagecodecs

        try:
            return np.atleast_3d(imagecodecs.png_decode(self._path.read_bytes()))
        except imagecodecs.PngError as error:
            raise ValueError(error) from error


def _png_depth(path: Path) -> int:
    with path.open("rb") as file:
        return file.read(_PNG_DEPTH_OFFSET + 1)[-1]


def _orientation(image: Image.Image) -> int:
    exif = Image.Exif()  # not `getexif`, which decodes a whole PNG to look behind its pixels
    try:
        exif.load(image.info.get("exif", b""))
    except (SyntaxError, ValueError):
        return 1
    orientation = exif.get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in range(1, 9) else 1  # type: ignore[arg-type]


def _upright(rgb: Rgb, orientation: int) -> Rgb:
    """Return a view of the image as EXIF orientation 1 to 8 says to show it."""
    if orientation > 4:
        rgb = rgb.transpose(1, 0, 2)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return rgb[::rows, ::columns]
