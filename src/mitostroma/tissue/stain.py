"""What a pixel's color says at low power: glass, stain or ink, and whether the stain is H&E.

Every threshold is a fixed distance from the color of the slide's own glass. None depends on how much of the
image is tissue, so a field without glass and a slide of nearly nothing else are treated alike.
"""

from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb

_USUAL_GLASS = (245.0, 245.0, 245.0)

# Differences in 8-bit levels, once glass is white.
_FAINT_TINT = 4
_TEXTURED_TINT = 6
_SMOOTH_TINT = 24
_SHADE = 24
_DEEP_SHADE = 100  # more than uneven lighting makes
_TEXTURE = 10
_INK_TEXTURE = 20  # ink dims the contrast of whatever lies under it
_GREY_CHROMA = 12


class Pixel(IntEnum):
    GLASS = 0
    GREY = 1  # dust, a coverslip's edge, or an image without color
    FAINT = 2  # tissue if it touches STAINED
    STAINED = 3
    INK = 4  # if there is enough of it in one place
    UNREADABLE = 5


class Color(IntEnum):
    NONE = 0  # too pale to tell
    BLUE = 1  # hematoxylin alone, as in an immunostain's counterstain
    PURPLE = 2
    PINK = 3
    BROWN = 4
    FOREIGN = 5


def _color_by_hue() -> NDArray[np.uint8]:
    """Real H&E lies between 250° and 360°; DAB, skin and wood between 15° and 45°."""
    starts = {
        0: Color.PINK,
        16: Color.BROWN,
        70: Color.FOREIGN,
        224: Color.BLUE,
        244: Color.PURPLE,
        285: Color.PINK,
    }
    degrees = 2 * np.arange(256)
    return np.array(list(starts.values()), np.uint8)[np.searchsorted(list(starts), degrees, "right") - 1]


_COLOR_BY_HUE = _color_by_hue()


def glass_candidates(rgb: Rgb) -> NDArray[np.uint8]:
    """Return the (count, 3) pixels that are flat, hardly pink, and among the brightest."""
    red, green, blue = _channels(rgb)
    counts = cv2.calcHist([rgb], [1], None, [255], [0, 255]).ravel().cumsum()  # without white padding
    brightest = np.searchsorted(counts, 0.99 * counts[-1])
    is_clear = (
        (green >= max(brightest - 25, 130)) & (red + blue - 2 * green <= 28) & (np.abs(red - blue) <= 50)
    )
    is_clear &= (2 * green - red - blue <= 40) & (_local_range(rgb) <= 5)
    return rgb.reshape(-1, 3)[np.flatnonzero(is_clear)[:: int(is_clear.sum()) // 2000 + 1]]


def glass_color(candidates: NDArray[np.uint8]) -> tuple[float, ...]:
    """Return the color of the brightest common kind of candidate."""
    scanned = candidates[candidates.min(axis=1) < 255]  # pure white may be padding around darker glass
    if len(scanned) > len(candidates) // 50:
        candidates = scanned
    if len(candidates) < 16:
        return _USUAL_GLASS
    brightness = candidates.mean(axis=1)
    return tuple(np.median(candidates[brightness >= np.percentile(brightness, 80) - 8], axis=0).tolist())


def is_blank(darkest: NDArray[np.uint8], glass: tuple[float, ...]) -> bool:
    """Tell from the least red, green and blue in an area that it is only glass."""
    return all(value > clear - _FAINT_TINT for value, clear in zip(darkest.tolist(), glass, strict=True))


def classify(
    rgb: Rgb, glass: tuple[float, ...], *, needs_he: bool
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return a `Pixel` and a `Color` for each pixel."""
    balanced = np.asarray(cv2.transform(rgb, np.diag(255 / np.array(glass))), np.uint8)
    red, green, blue = _channels(balanced)
    least, most = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    shade, chroma, texture = 255 - least, most - least, _local_range(balanced)
    tint = np.maximum(red + blue - 2 * green, blue - red) >> 1  # eosin absorbs green, hematoxylin red too
    is_textured = texture >= _TEXTURE
    is_solid = ((shade >= _SHADE) & is_textured) | (shade >= _DEEP_SHADE)
    is_stained = (tint >= _SMOOTH_TINT) | ((tint >= _TEXTURED_TINT) & is_textured)
    if not needs_he:
        is_stained |= is_solid
    is_faint = (tint >= _FAINT_TINT) | (is_solid & (chroma >= _GREY_CHROMA))
    kinds = np.maximum(is_solid.view(np.uint8), is_faint * np.uint8(Pixel.FAINT))
    kinds = np.maximum(kinds, is_stained * np.uint8(Pixel.STAINED))
    # JPEG and averaging smear dark tissue a pixel or two onto the glass.
    kinds *= 4 * shade >= cv2.dilate(shade, np.ones((5, 5), np.uint8))

    colors = cv2.LUT(cv2.extractChannel(cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV), 0), _COLOR_BY_HUE)
    is_cast = (colors == Color.BROWN) & (shade < 60)  # gaps in a field with a warm lamp and no open glass
    colors *= (chroma >= _GREY_CHROMA) & ~is_cast
    if needs_he:
        is_flat = texture < _INK_TEXTURE
        is_green = (green - red >= 24) | ((green - red >= 10) & (green >= blue - 8) & is_solid)
        is_blue = (blue - np.maximum(red, green) >= 85) & (4 * (red - green) <= blue - green) & is_flat
        is_red = (red - blue >= 120) & (blue - green <= 20) & is_flat
        is_black = (most <= 110) & ((chroma <= 14) | ((most <= 70) & (chroma <= 24) & is_flat))
        kinds[is_green | is_blue | is_red | is_black] = Pixel.INK
        # Fluorescence is dark in whole channels, but some light of every color gets through a section.
        is_glowing = ((least <= 4) & (most >= 90)) | (3 * np.maximum(red, green) < blue)
        colors[is_green | is_black | is_glowing] = Color.FOREIGN
    return kinds, np.asarray(colors, np.uint8)


def why_not_he(counts: NDArray[np.int64]) -> str | None:
    """Judge what would be analyzed by how many of its pixels have each `Color`."""
    colored = counts[Color.BLUE :].sum()
    if colored < 0.1 * counts.sum():
        return None  # fat, with a few specks
    share = counts / colored
    if share[Color.BROWN] > 0.25 or share[Color.BROWN] > max(0.03, share[Color.PINK]):
        return "it has brown areas, like an immunostain or a photograph"
    if share[Color.FOREIGN] > 0.4 or share[Color.PURPLE] + share[Color.PINK] < 0.1:
        return "it lacks the purple and pink of hematoxylin and eosin"
    return None


def _channels(rgb: Rgb) -> list[NDArray[np.int16]]:
    return [channel.astype(np.int16) for channel in cv2.split(rgb)]


def _local_range(rgb: Rgb) -> NDArray[np.uint8]:
    green = cv2.extractChannel(rgb, 1)
    return np.asarray(cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), np.uint8)
