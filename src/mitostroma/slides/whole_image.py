"""Ordinary images (PNG, JPEG, BMP, WebP), decoded whole when they are first read."""

import re
import struct
import threading
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image

from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.pyramid import Level, Patch, Pyramid

_FORMATS = ("PNG", "JPEG", "BMP", "WEBP")
_BAND_PIXELS = 1 << 20  # converted at a time, so that no second copy of a large image is made
# Of libjpeg's warnings, those that mean lost pixels. A few spare bytes are only a camera's padding.
_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST|\d{3,} extraneous", re.IGNORECASE)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `limits` decides


class WholeImage(Pyramid):
    """It has no scale: these formats' dpi fields hold a size for printing, never the microscope's."""

    def __init__(self, path: Path, resources: ExitStack) -> None:
        resources.callback(setattr, self, "_rgb", None)
        self._path = path
        self._rgb: Rgb | None = None
        self._lock = threading.Lock()
        limits.check(path.stat().st_size, limits.MAX_UNTILED_BYTES, "bytes without tiles", limits.RETILE)
        with Image.open(self._path, formats=_FORMATS) as image:
            self.format = "jpeg" if image.format == "MPO" else str(image.format).lower()
            self._is_deep = self.format == "png" and ";16" in str(image.tile)  # in Pillow's raw mode
            limits.check_untiled_pixels(image.width * image.height, 2 if self._is_deep else 1)
            self.orientation = _orientation(image)
            self.levels = [Level(0, *image.size)]

    def read(self, level: Level, box: PixelBox) -> Patch:
        with self._lock:
            if self._rgb is None:
                try:
                    self._rgb = self._decode()
                except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
                    raise InputError(
                        f"{self._path}: the image is damaged or truncated ({error}). Copy or export it again."
                    ) from error
            rgb = self._rgb
        return rgb[box.slices].copy(), []

    def _decode(self) -> Rgb:
        with Image.open(self._path, formats=_FORMATS) as image:
            to_srgb = color.srgb_converter(image.info.get("icc_profile"))
            samples = self._samples_without_pillow(image)
            if samples is not None and not self._is_deep and not to_srgb:
                return samples
            white = 255 if samples is None else color.white_level([samples])
            mode = "RGBA" if image.has_transparency_data else "RGB"
            rgb = np.empty((image.height, image.width, 3), np.uint8)
            rows = max(_BAND_PIXELS // image.width, 1)
            for top in range(0, image.height, rows):
                bottom = min(top + rows, image.height)
                if samples is None:
                    band = color.on_glass(np.asarray(image.crop((0, top, image.width, bottom)).convert(mode)))
                else:
                    band = color.on_glass(color.to_bytes(samples[top:bottom], white))
                rgb[top:bottom] = to_srgb(band) if to_srgb else band
        return rgb

    def _samples_without_pillow(self, image: Image.Image) -> NDArray | None:
        """Pillow hides damage in a JPEG, and leaves a 12-bit camera's 16-bit PNG black."""
        if self.format == "jpeg" and image.mode != "CMYK":
            try:
                return simplejpeg.decode_jpeg(self._path.read_bytes())
            except ValueError as error:
                if _DAMAGE.search(str(error)):  # otherwise the file is unusual, but may be sound
                    raise
        if self._is_deep:
            return np.atleast_3d(imagecodecs.png_decode(self._path.read_bytes()))
        return None


def _orientation(image: Image.Image) -> int:
    exif = Image.Exif()  # not `getexif`, which decodes a whole PNG to look behind its pixels
    with suppress(SyntaxError, ValueError, TypeError, struct.error):
        exif.load(image.info.get("exif", b""))
        return int(exif.get(ExifTags.Base.Orientation, 1))
    return 1
