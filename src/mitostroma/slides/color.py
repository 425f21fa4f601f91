"""Stored samples of any depth and layout as 8-bit RGB."""

import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from mitostroma.geometry import Rgb
from mitostroma.slides.pyramid import GLASS
from mitostroma.slides.tiles import DamagedTile

_FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)
_LEAST_USE = 0.7  # of a full scale, by the brightest pixels of an image that was exposed for it
_BRIGHTEST = 0.98  # of white, where those pixels are put otherwise
_WHITE_TILES = 64
_PRIMARIES = {"red": "ff0000", "green": "00ff00", "blue": "0000ff"}


def white_level(parts: Sequence[NDArray]) -> float:
    """Return the value that means white. Cameras use any share of 16 bits, and seldom say which.

    Neither a few hot pixels nor a scale bar burnt in at full scale count.
    """
    if not parts or parts[0].dtype in (np.uint8, np.bool_):
        return 1 if parts and parts[0].dtype == np.bool_ else 255
    spread = (part[:: len(part) // 200 + 1, :: part.shape[1] // 200 + 1] for part in parts)
    colors = (part[..., : 3 if part.shape[2] > 2 else 1] for part in spread)
    values = np.concatenate([np.nan_to_num(part).max(axis=2).ravel() for part in colors])
    top = float(values.max())
    lit = values[(values > 0) & ((values < top) | (top not in _FULL_SCALES))]
    brightest = float(np.percentile(lit, 99.5)) if len(lit) else max(top, 1)
    fitting = (full for full in _FULL_SCALES if _LEAST_USE * full <= brightest <= full)
    return next(fitting, brightest / _BRIGHTEST)


def white_of_tiles(places: Sequence[Sequence[int]], samples_at: Callable[[int, int], NDArray]) -> float:
    """Return the white level from tiles spread over `places` (column, row)."""
    parts = []
    for column, row in places[:: len(places) // _WHITE_TILES + 1]:
        with suppress(DamagedTile):
            samples = samples_at(column, row)
            parts.append(samples[:: len(samples) // 256 + 1, :: samples.shape[1] // 256 + 1].copy())
    return white_level(parts)


def rgb_order(names: Sequence[object], hex_colors: Sequence[object]) -> list[int] | None:
    """Return where red, green and blue are among three channels, by their names or else their colors."""
    words = [set(re.findall("[a-z]+", str(name).lower())) for name in names]
    by_name = [[at for at, own in enumerate(words) if own & {name, name[0]}] for name in _PRIMARIES]
    shown = [str(each).lower().lstrip("#")[:6] for each in hex_colors]
    by_color = [[at for at, own in enumerate(shown) if own == primary] for primary in _PRIMARIES.values()]
    for places in (by_name, by_color):
        if sorted(places) == [[0], [1], [2]]:
            return None if places == sorted(places) else [at for (at,) in places]
    return None


def to_bytes(samples: NDArray, white: float) -> NDArray[np.uint8]:
    if samples.dtype == np.uint8:
        return samples
    scaled = np.nan_to_num(samples.astype(np.float32) * np.float32(255 / white))
    return np.rint(scaled).clip(0, 255).astype(np.uint8)


def on_glass(samples: NDArray[np.uint8]) -> Rgb:
    """Return (height, width, 1 to 4) grey or RGB samples as RGB, with glass behind what is transparent."""
    channels = samples.shape[2]
    if channels == 3:
        return samples
    if channels < 3:
        rgb = cv2.cvtColor(samples[..., 0], cv2.COLOR_GRAY2RGB)
    else:
        rgb = cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB)
    if channels == 1 or samples[..., -1].min() == 255:
        return np.asarray(rgb, np.uint8)
    alpha = samples[..., -1:].astype(np.uint16)
    return ((rgb * alpha + GLASS * (255 - alpha) + 127) // 255).astype(np.uint8)


def srgb_converter(icc_profile: bytes | None) -> Callable[[Rgb], Rgb] | None:
    """Return the conversion from an RGB profile to sRGB, or None if there is nothing to convert."""
    if not icc_profile:
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if ImageCms.getProfileDescription(profile).startswith("sRGB"):
            return None
        transform = ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None  # a damaged profile, or one for grey or CMYK: every viewer then shows the stored values
    return lambda rgb: np.asarray(transform.apply(Image.fromarray(rgb)))
