"""What a pixel's color says at low power: glass, stain or ink, and whether the stain is H&E.

Every threshold is a fixed distance from the color of the slide's own glass. None depends on how much of the
image is tissue, so a field without glass and a slide of nearly nothing else are treated alike.
"""

from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb

Levels = NDArray[np.int16]  # one channel, signed so that differences fit

_GREEN, _BLUE = 1, 2
_USUAL_GLASS = (245.0, 245.0, 245.0)

# Differences in 8-bit levels, once glass is white.
_FAINT_TINT = 4
_TEXTURED_TINT = 6
_SMOOTH_TINT = 24
_SHADE = 24
_DEEP_SHADE = 100  # more than uneven lighting makes
_TEXTURE = 10
_GREY_CHROMA = 12
_DEEPEST_HAZE = 80

_GAP_SEARCH_PX = 17  # 68 µm: within that, any tissue has a gap or pale cytoplasm
REACH_PX = _GAP_SEARCH_PX - 1  # how far a pixel's class depends on its neighbours


class Pixel(IntEnum):
    GLASS = 0
    GREY = 1  # dust, a coverslip's edge, or an image without color
    FAINT = 2  # tissue if it touches STAINED
    STAINED = 3
    INK = 4  # if there is enough of it in one place
    UNREADABLE = 5


class Color(IntEnum):
    NONE = 0  # too pale to tell
    BLUE = 1  # hematoxylin without eosin, as in an immunostain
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
        252: Color.PURPLE,
        285: Color.PINK,
    }
    degrees = 2 * np.arange(256)
    return np.array(list(starts.values()), np.uint8)[np.searchsorted(list(starts), degrees, "right") - 1]


_COLOR_BY_HUE = _color_by_hue()
_ABSORBANCE = -np.log(np.arange(1, 257, dtype=np.float32) / 256)
# The normal of the plane of hematoxylin and DAB (stain vectors of Ruifrok and Johnston, 2001), with a
# little less green, so that what lies in the plane comes out below zero.
_EOSIN_BEYOND_IHC = np.array([[-0.381, 0.41, -0.182]])


def glass_candidates(rgb: Rgb) -> NDArray[np.uint8]:
    """Return the (count, 3) pixels that are flat, hardly pink, and among the brightest."""
    red, green, blue = _channels(rgb)
    counts = cv2.calcHist([rgb], [_GREEN], None, [255], [0, 255]).ravel().cumsum()  # without white padding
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
    kinds[_is_haze(balanced, shade, tint)] = Pixel.GLASS

    colors = _colors(balanced, shade, chroma, is_white_known=glass != _USUAL_GLASS)
    if needs_he:
        roughness = cv2.blur(texture, (5, 5)).astype(np.int16)
        is_green = (green - red >= 24) | ((green - red >= 10) & (green >= blue - 8) & is_solid)
        is_black = (most <= 110) & ((chroma <= 14) | ((most <= 70) & (chroma <= 24) & (roughness < 20)))
        is_film = (most <= 130) & (roughness < 8)  # tissue this dark is never smooth
        is_ink = is_green | is_black | is_film | _is_blue_or_red_ink(red, green, blue, roughness)
        kinds[is_ink | _is_under_ink(balanced)] = Pixel.INK
        colors[is_green | is_black | _is_glowing(balanced, least, most, texture)] = Color.FOREIGN
    return kinds, colors


def _is_haze(balanced: Rgb, shade: Levels, tint: Levels) -> NDArray[np.bool_]:
    """Stained mounting or embedding medium is a pale film without the grain that any tissue has."""
    green = cv2.extractChannel(balanced, _GREEN).astype(np.float32)
    grain = cv2.blur(np.abs(green - cv2.blur(green, (3, 3))), (5, 5))
    is_film = (grain < 0.6 + 0.015 * shade) & (tint >= _FAINT_TINT) & (shade <= _DEEPEST_HAZE)
    is_film = cv2.morphologyEx(is_film.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    nearby_shade = cv2.dilate(shade * is_film, np.ones((11, 11), np.uint8))  # its own edge is not flat
    return np.asarray((nearby_shade > 0) & (shade <= nearby_shade + 6))


def _colors(balanced: Rgb, shade: Levels, chroma: Levels, *, is_white_known: bool) -> NDArray[np.uint8]:
    hue = cv2.extractChannel(cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV), 0)  # in steps of 2°
    colors = np.asarray(cv2.LUT(hue, _COLOR_BY_HUE), np.uint8)
    if is_white_known:  # DAB over hematoxylin has the hues of H&E too, but dull, as dim light makes any color
        eosin = cv2.transform(cv2.LUT(balanced, _ABSORBANCE), _EOSIN_BEYOND_IHC)
        colors[((colors == Color.PURPLE) | (colors == Color.PINK)) & (eosin < 0)] = Color.BLUE
    is_dull = 2 * chroma < np.minimum(shade, 255 - shade + chroma)
    colors[(hue < 8) & is_dull] = Color.BROWN  # blood has these hues too, but vivid
    is_cast = (colors == Color.BROWN) & (shade < 60)  # gaps in a field with a warm lamp and no open glass
    colors *= (chroma >= _GREY_CHROMA) & ~is_cast
    return colors


def _is_blue_or_red_ink(red: Levels, green: Levels, blue: Levels, roughness: Levels) -> NDArray[np.bool_]:
    """Nuclei and blood can have these colors too, but ink also dims the contrast of what lies under it."""
    blueness, redness = blue - np.maximum(red, green), red - np.maximum(green, blue)
    is_blue = (blueness >= 50) & (10 * (red - green) <= 3 * (blue - green)) & (2 * roughness < blueness)
    is_red = (redness >= 95) & (4 * (blue - green) <= red - green) & (9 * roughness < 2 * redness)
    return is_blue | is_red


def _is_under_ink(balanced: Rgb) -> NDArray[np.bool_]:
    """Translucent ink mixes with the stain to any color, but it alone also tints the gaps between cells.

    In real H&E the brightest spots have at least as much red as green, 0.8 of their blue, and 85 levels.
    """
    square = np.ones((_GAP_SEARCH_PX, _GAP_SEARCH_PX), np.uint8)
    red, green, blue = _channels(np.asarray(cv2.morphologyEx(balanced, cv2.MORPH_CLOSE, square), np.uint8))
    is_green_or_blue = (red < 160) & ((10 * red < 9 * green) | (5 * red < 3 * blue))
    return is_green_or_blue | (red < 70) | (10 * np.maximum(green, blue) < 3 * red)


def _is_glowing(rgb: Rgb, least: Levels, most: Levels, texture: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """A dye shines in one channel alone. Stains let some of each color through, and show most in green."""
    blue_range = _local_range(rgb, _BLUE)
    return ((least <= 4) & (most >= 90)) | ((blue_range >= 32) & (blue_range // 3 > texture))


def why_not_he(counts: NDArray[np.int64]) -> str | None:
    """Judge what would be analyzed by how many of its pixels have each `Color`."""
    colored = counts[Color.BLUE :].sum()
    if colored < 0.1 * counts.sum():
        return None  # fat, with a few specks
    share = counts / colored
    if share[Color.BROWN] > 0.25 or share[Color.BROWN] > max(0.03, share[Color.PINK]):
        if share[Color.PINK] > 0.1:
            return "it is partly orange or brown, like HES (with saffron), an immunostain or a photograph"
        return "it has brown areas, like an immunostain or a photograph"
    if share[Color.FOREIGN] > 0.4 or share[Color.PURPLE] + share[Color.PINK] < 0.1:
        return "it lacks the purple and pink of hematoxylin and eosin"
    return None


def _channels(rgb: Rgb) -> list[Levels]:
    return [channel.astype(np.int16) for channel in cv2.split(rgb)]


def _local_range(rgb: Rgb, channel: int = _GREEN) -> NDArray[np.uint8]:
    values = cv2.extractChannel(rgb, channel)
    return np.asarray(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), np.uint8)
