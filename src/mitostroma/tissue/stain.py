"""What a pixel's color says at low power: glass, stain or ink, and whether the stain is H&E."""

from dataclasses import dataclass, field
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb

USUAL_GLASS = (245.0, 245.0, 245.0)

_NEIGHBOURS = np.ones((3, 3), np.uint8)
# Differences in 8-bit levels, once glass is white.
_FAINT_TINT = 4
_CLEAR_TINT = 12
_SHADE = 24
_TEXTURE = 10
_GREY_CHROMA = 8

# Hues in degrees. Hematoxylin lies near 250 and eosin near 330; DAB and skin lie between 15 and 45.
_HE_HUES = (232, 372)
_BROWN_HUES = (14, 70)


class Pixel(IntEnum):
    GLASS = 0
    FAINT = 1  # tissue if it touches STAINED, else dirt or shadow
    STAINED = 2
    INK = 3  # if there is enough of it in one place
    UNREADABLE = 4


def glass_candidates(rgb: Rgb) -> NDArray[np.uint8]:
    """Return the (count, 3) pixels that are bright, flat and not pink."""
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(rgb))
    darkest = np.minimum(np.minimum(red, green), blue)
    is_clear = (darkest >= 150) & (red + blue - 2 * green <= 20) & (np.abs(red - blue) <= 50)
    return rgb[is_clear & (_local_range(rgb) <= 5)]


def glass_color(candidates: NDArray[np.uint8]) -> tuple[float, ...]:
    """Return the color of the brightest common kind of candidate."""
    scanned = candidates[candidates.min(axis=1) < 255]  # pure white may be padding around darker glass
    if len(scanned) > len(candidates) // 50:
        candidates = scanned
    if len(candidates) < 4:
        return USUAL_GLASS
    brightness = candidates.mean(axis=1)
    return tuple(np.median(candidates[brightness >= np.percentile(brightness, 80) - 8], axis=0).tolist())


def white_balanced(rgb: Rgb, glass: tuple[float, ...]) -> Rgb:
    return np.asarray(cv2.transform(rgb, np.diag(255 / np.array(glass))), np.uint8)


def is_blank(balanced: Rgb) -> bool:
    return bool(balanced.min() >= 255 - _FAINT_TINT)


def classify(balanced: Rgb, *, needs_he: bool) -> NDArray[np.uint8]:
    """Return a `Pixel` for each pixel. No threshold depends on how much of the image is tissue."""
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(balanced))
    tint = np.maximum((red + blue) // 2 - green, (blue - red) // 2)  # both stains absorb green; one, red too
    is_textured = _local_range(balanced) >= _TEXTURE
    is_dark = np.minimum(np.minimum(red, green), blue) <= 255 - _SHADE
    is_faint = (tint >= _FAINT_TINT) | (is_dark & is_textured)
    is_stained = (tint >= 2 * _CLEAR_TINT) | ((tint >= _CLEAR_TINT // 2) & is_textured)
    if not needs_he:
        is_stained |= is_dark
    kinds = np.where(is_stained, np.uint8(Pixel.STAINED), is_faint.astype(np.uint8))
    if needs_he:
        kinds[_is_ink_colored(red, green, blue)] = Pixel.INK
    return kinds


def _is_ink_colored(red: NDArray, green: NDArray, blue: NDArray) -> NDArray[np.bool_]:
    brightest = np.maximum(np.maximum(red, green), blue)
    is_green_or_blue = green - red >= 22
    is_deep_blue = blue - np.maximum(red, green) >= 110
    is_black = (brightest <= 110) & (brightest - np.minimum(np.minimum(red, green), blue) <= 14)
    is_red = (red - blue >= 120) & (blue - green <= 20)
    return is_green_or_blue | is_deep_blue | is_black | is_red


def _local_range(rgb: Rgb) -> NDArray[np.uint8]:
    return np.asarray(cv2.morphologyEx(cv2.extractChannel(rgb, 1), cv2.MORPH_GRADIENT, _NEIGHBOURS), np.uint8)


@dataclass
class Palette:
    """Counts of the colors of whatever has structure, gathered piece by piece."""

    hues: NDArray[np.int64] = field(default_factory=lambda: np.zeros(180, np.int64))  # in steps of 2°
    grey: int = 0
    ink: int = 0

    def add(self, balanced: Rgb, kinds: NDArray[np.uint8]) -> None:
        hue, saturation, value = cv2.split(cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV))
        is_tinted = cv2.multiply(saturation, value, scale=1 / 255) >= _GREY_CHROMA
        is_matter = (kinds == Pixel.FAINT) | (kinds == Pixel.STAINED)
        self.hues += np.bincount(hue[is_matter & is_tinted], minlength=180)
        self.grey += int((is_matter & ~is_tinted & (value <= 255 - _SHADE)).sum())
        self.ink += int((kinds == Pixel.INK).sum())

    @property
    def total(self) -> int:
        return int(self.hues.sum()) + self.grey + self.ink

    def count(self, hues: tuple[int, int]) -> int:
        return int(self.hues.take(range(hues[0] // 2, hues[1] // 2), mode="wrap").sum())

    def why_not_he(self) -> str | None:
        he, brown = self.count(_HE_HUES), self.count(_BROWN_HUES)
        unmarked = self.total - self.ink
        if self.grey > unmarked / 2:
            return "it is grey"
        if brown > unmarked / 5:
            return "it is brown, like an immunostain or a photograph"
        if he < unmarked / 2:
            return "it lacks the purple and pink of hematoxylin and eosin"
        return None
