"""What a pixel's color says at low power: glass, stain or ink, and whether the stain is H&E.

Every threshold is a fixed distance from the color of the slide's own glass. None depends on how much of the
image is tissue, so a field without glass and a slide of nearly nothing else are treated alike.

Once glass is white, and in 8-bit levels, a pixel's shade is how far its darkest channel lies below white, and
its chroma how far below its brightest. Its tint is the green that eosin takes, or the red that hematoxylin
takes. Its texture is the range of green among its neighbours. Sizes are in pixels of LABEL_MPP.
"""

from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb
from mitostroma.raster import LABEL_MPP
from mitostroma.slides import GLASS
from mitostroma.survey.filters import BRIGHTEST, Mask, absorbance, square
from mitostroma.survey.glass import LEAST_BESIDE_PADDING, LEAST_GLASS_PX

Channel = NDArray[np.int16]  # signed, so that differences fit

_USUAL_GLASS = (245.0, 245.0, 245.0)  # This stands in for the glass of an image that shows none.
_GLASS_DEPTH, _DARKEST_GLASS = 25, 130  # Glass is this near the brightest green, and brighter than this.
_GLASS_TINT, _GLASS_TEXTURE = 14, 5  # It has no more tint and texture than this.

_FAINT_TINT = 4  # This much tint is tissue where it touches stained pixels.
_TEXTURED_TINT, _SMOOTH_TINT = 6, 24  # A pixel is stained from the first if textured, else from the second.
_TEXTURE = 10  # From this texture on, a pixel is textured.
_SHADE, _DEEP_SHADE = 24, 100  # Something lies on the glass from the first if textured, else from the second.
_GREY_CHROMA = 12  # Less chroma than this is no color.
_SMEAR_PX, _SMEAR = 5, 4  # JPEG smears: a pixel is glass if a square this wide holds so many times its shade.

# Stained mounting or embedding medium is a pale film, without the grain that any tissue has.
_DEEPEST_HAZE, _LEAST_HAZE_PX = 80, 7  # It has at most this shade, and is at least this wide.
_HAZE_GRAIN, _GRAIN_PER_SHADE = 0.6, 0.015  # Its grain is under this many levels, plus this share of shade.
_HAZE_EDGE_PX, _HAZE_EDGE_SHADE = 11, 6  # Its edge, within a square this wide, may be this much darker.
_GRAIN_PX = 5  # Grain, and the roughness that is mean texture, are taken over a square this wide.

LEAST_MARK_UM2 = 4800  # A smaller spot of ink's color may be blood, pigment or a clump of nuclei.
GAP_SEARCH_UM = 68  # Within this width, any tissue has a gap or pale cytoplasm.
REACH_PX = round(GAP_SEARCH_UM / LABEL_MPP) - 1  # A pixel's class depends on its neighbours this far.
# Opaque ink is told pixel by pixel, so a thin line too. It hides the roughness that nuclei and blood have.
_GREEN_INK = 24  # Green ink has this much more green than red.
_BLACK_INK, _BLACK_CHROMA = 110, 14  # Black ink is this dark in all channels, with no more chroma than this.
_DEEP_INK, _DEEP_CHROMA, _DEEP_ROUGHNESS = 70, 24, 20  # Darker ink may have more chroma, if it is smooth.
# Blue ink leads both other channels by the first. Of that lead, its violet and roughness stay under the rest.
_BLUE_INK, _BLUE_VIOLET, _BLUE_ROUGHNESS = 50, 0.3, 0.5
_RED_INK, _RED_VIOLET, _RED_ROUGHNESS = 95, 0.25, 0.22  # The same holds for red ink.
# Gaps are under green or blue ink if their red is under this level, and this share of their green or blue.
_INKED_RED, _RED_OF_GREEN, _RED_OF_BLUE = 160, 0.9, 0.6

# The normal of the plane of hematoxylin and DAB (stain vectors of Ruifrok and Johnston, 2001), with a
# little less green, so that what lies in the plane comes out below zero.
_EOSIN_BEYOND_IHC = np.array([[-0.381, 0.41, -0.182]])
_BROWN_FROM_DEG, _DULL = 16, 0.5  # A redder hue is brown too if its saturation is under this. Blood is vivid.
_CAST_SHADE = 60  # Paler brown is no color, but the gaps of a field with a warm lamp and no open glass.
_LEAST_COLORED = 0.1  # With a smaller share of colored pixels, the tissue is fat and is not judged.
_MOST_BROWN, _BROWN_SPECKS = 0.25, 0.03  # Of those, H&E has less brown than the first, and than its pink.
_MOST_FOREIGN, _LEAST_STAIN = 0.4, 0.1  # It has at most this of other colors, and this of purple and pink.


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


# Each color ends at this hue. Real H&E lies between 250° and 360°; DAB, skin and wood between 15° and 45°.
_HUE_ENDS_DEG = _BROWN_FROM_DEG, 70, 224, 252, 285
_HUE_COLORS = Color.PINK, Color.BROWN, Color.FOREIGN, Color.BLUE, Color.PURPLE, Color.PINK
_HUES_DEG = 2 * np.arange(256)  # OpenCV counts in steps of 2°
_COLOR_BY_HUE = np.array(_HUE_COLORS, np.uint8)[np.digitize(_HUES_DEG, _HUE_ENDS_DEG)]


def glass_color(rgb: Rgb) -> tuple[float, ...]:
    """Return what is left of the glass's color once the light is corrected. A few small gaps are enough."""
    red, green, blue = _channels(rgb)
    brightest = np.percentile(green[green < GLASS], BRIGHTEST) if green.min() < GLASS else 0
    is_clear = (green >= max(brightest - _GLASS_DEPTH, _DARKEST_GLASS)) & (_texture(rgb) <= _GLASS_TEXTURE)
    is_clear &= np.abs(red + blue - 2 * green) <= 2 * _GLASS_TINT
    is_scanned = is_clear & (red + green + blue < 3 * GLASS)
    clear = rgb[is_scanned if is_scanned.sum() > LEAST_BESIDE_PADDING * is_clear.sum() else is_clear]
    return tuple(np.median(clear, axis=0).tolist()) if len(clear) >= LEAST_GLASS_PX else _USUAL_GLASS


def is_blank(rgb: Rgb, glass: tuple[float, ...]) -> bool:
    return bool((rgb.min(axis=0).min(axis=0) > np.subtract(glass, _FAINT_TINT)).all())


def classify(rgb: Rgb, glass: tuple[float, ...], *, needs_he: bool) -> list[NDArray[np.uint8]]:
    """Return a `Pixel` and a `Color` for each pixel."""
    balanced = np.asarray(cv2.transform(rgb, np.diag(255 / np.array(glass))), np.uint8)
    red, green, blue = _channels(balanced)
    least, most = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    shade, chroma, texture = 255 - least, most - least, _texture(balanced)
    tint = np.maximum(red + blue - 2 * green, blue - red) >> 1
    is_textured = texture >= _TEXTURE
    is_solid = ((shade >= _SHADE) & is_textured) | (shade >= _DEEP_SHADE)
    is_stained = (tint >= _SMOOTH_TINT) | ((tint >= _TEXTURED_TINT) & is_textured)
    if not needs_he:
        is_stained |= is_solid
    is_faint = (tint >= _FAINT_TINT) | (is_solid & (chroma >= _GREY_CHROMA))
    kinds = np.maximum(is_solid.view(np.uint8), is_faint * np.uint8(Pixel.FAINT))
    kinds = np.maximum(kinds, is_stained * np.uint8(Pixel.STAINED))
    kinds *= _SMEAR * shade >= cv2.dilate(shade, square(_SMEAR_PX))
    kinds[_is_haze(green.astype(np.float32), shade, tint)] = Pixel.GLASS

    colors = _colors(balanced, shade, chroma, is_white_known=glass != _USUAL_GLASS)
    if needs_he:
        roughness = cv2.blur(texture, (_GRAIN_PX, _GRAIN_PX))
        is_foreign = (green - red >= _GREEN_INK) | ((most <= _BLACK_INK) & (chroma <= _BLACK_CHROMA))
        is_foreign |= (most <= _DEEP_INK) & (chroma <= _DEEP_CHROMA) & (roughness < _DEEP_ROUGHNESS)
        is_blue = _is_ink(blue, red, green, roughness, (_BLUE_INK, _BLUE_VIOLET, _BLUE_ROUGHNESS))
        is_red = _is_ink(red, blue, green, roughness, (_RED_INK, _RED_VIOLET, _RED_ROUGHNESS))
        kinds[is_foreign | is_blue | is_red | _is_under_ink(balanced)] = Pixel.INK
        colors[is_foreign] = Color.FOREIGN
    return [kinds, colors]


def _is_haze(green: NDArray[np.float32], shade: Channel, tint: Channel) -> Mask:
    grain = cv2.blur(np.abs(green - cv2.blur(green, (3, 3))), (_GRAIN_PX, _GRAIN_PX))
    is_smooth = grain < _HAZE_GRAIN + _GRAIN_PER_SHADE * shade
    is_film = is_smooth & (tint >= _FAINT_TINT) & (shade <= _DEEPEST_HAZE)
    is_film = cv2.morphologyEx(is_film.view(np.uint8), cv2.MORPH_OPEN, square(_LEAST_HAZE_PX))
    nearby_shade = cv2.dilate(shade * is_film, square(_HAZE_EDGE_PX))
    return np.asarray((nearby_shade > 0) & (shade <= nearby_shade + _HAZE_EDGE_SHADE))


def _colors(balanced: Rgb, shade: Channel, chroma: Channel, *, is_white_known: bool) -> NDArray[np.uint8]:
    hue = cv2.extractChannel(cv2.cvtColor(balanced, cv2.COLOR_RGB2HSV), 0)
    colors = np.asarray(cv2.LUT(hue, _COLOR_BY_HUE), np.uint8)
    if is_white_known:  # DAB over hematoxylin has the hues of H&E too, but dull, as dim light makes any color
        eosin = cv2.transform(absorbance(balanced, (GLASS,) * 3), _EOSIN_BEYOND_IHC)
        colors[((colors == Color.PURPLE) | (colors == Color.PINK)) & (eosin < 0)] = Color.BLUE
    is_dull = chroma < _DULL * np.minimum(shade, 255 - shade + chroma)
    colors[(hue < _BROWN_FROM_DEG // 2) & is_dull] = Color.BROWN
    colors *= (chroma >= _GREY_CHROMA) & ((colors != Color.BROWN) | (shade >= _CAST_SHADE))
    return colors


def _is_ink(
    own: Channel, other: Channel, green: Channel, roughness: NDArray, limits: tuple[float, ...]
) -> Mask:
    lead, (least_lead, most_violet, most_roughness) = own - np.maximum(other, green), limits
    is_pure = other - green <= np.float32(most_violet) * (own - green)
    return (lead >= least_lead) & is_pure & (roughness < np.float32(most_roughness) * lead)


def _is_under_ink(balanced: Rgb) -> Mask:
    """No stain makes the gaps between cells green or blue, so this needs no close look as `pen` does."""
    red, green, blue = cv2.split(cv2.morphologyEx(balanced, cv2.MORPH_CLOSE, square(REACH_PX + 1)))
    return (red < _INKED_RED) & ((red < _RED_OF_GREEN * green) | (red < _RED_OF_BLUE * blue))


def why_not_he(counts: NDArray[np.int64]) -> str | None:
    """Judge what would be analyzed by how many of its pixels have each `Color`."""
    colored = counts[Color.BLUE :].sum()
    if colored < _LEAST_COLORED * counts.sum():
        return None
    share = counts / colored
    if share[Color.BROWN] > np.clip(share[Color.PINK], _BROWN_SPECKS, _MOST_BROWN):
        if share[Color.PINK] > _LEAST_STAIN:
            return "it is partly orange or brown, like HES (with saffron), an immunostain or a photograph"
        return "it has brown areas, like an immunostain or a photograph"
    if share[Color.FOREIGN] > _MOST_FOREIGN or share[Color.PURPLE] + share[Color.PINK] < _LEAST_STAIN:
        return "it lacks the purple and pink of hematoxylin and eosin"
    return None


def _channels(rgb: Rgb) -> list[Channel]:
    return [channel.astype(np.int16) for channel in cv2.split(rgb)]


def _texture(rgb: Rgb) -> NDArray:
    return cv2.morphologyEx(cv2.extractChannel(rgb, 1), cv2.MORPH_GRADIENT, square(3))
