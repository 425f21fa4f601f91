"""A slide's own white, taken from its glass, and the slide as it looks in that white."""

from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import GLASS, Slide
from mitostroma.survey.facts import Facts, Levels
from mitostroma.survey.fading import deepened
from mitostroma.survey.overview import Overview, flat_pixels

USUAL_WHITE = 242  # of scanners' glass, and so of the images that models learn from

_USUAL_LEAST, _USUAL_SPREAD = 224, 12  # glass within these levels is left as it is
_DARKEST_GLASS = 60
_DEEPEST_TINT = 0.6  # a lamp's weakest color over its strongest
_PINK, _PINKEST_LIGHT = 0.96, 0.84  # green over red and blue
_GRAIN = 0.6  # 8-bit levels
_LEAST_GLASS = 0.003  # of the image
_CELLS = 24  # a side of the image: each gives its brightest flat pixel
_LATTICE = 9
_TOLERANCE = 0.025  # of glass around the fit
_UNEVEN = 1.06
_BAND_ROWS = 64


def seen(slide: Slide, facts: Facts) -> Slide:
    """Return a view of the slide under even, white light, not faded, and with glass around its field."""
    if not (facts.white or facts.field_um or facts.deepening):
        return slide
    return slide.corrected(partial(correct, slide, facts))


def correct(slide: Slide, facts: Facts, rgb: Rgb, box: PixelBox, mpp: float) -> Rgb:
    """Return the pixels of `box` as `seen` shows them. None depends on the box that it is read in."""
    x_um, y_um = (np.arange(box.x, box.right) + 0.5) * mpp, (np.arange(box.y, box.bottom) + 0.5) * mpp
    if facts.white:
        white = np.array(facts.white, np.float32)
        gains = (
            max(USUAL_WHITE, white.max()) / white
        )  # none under 1, so that what was not scanned stays white
        if len(gains) == 1:
            table = np.rint(np.arange(256)[:, None] * gains[0]).clip(0, 255).astype(np.uint8)
            rgb = np.asarray(cv2.LUT(rgb, table[None]), np.uint8)
        else:
            rgb = _multiplied(
                rgb, gains, x_um / slide.mpp / slide.width_px, y_um / slide.mpp / slide.height_px
            )
    if facts.deepening:
        rgb = deepened(rgb, facts.deepening)
    if facts.field_um:
        left_um, right_um = _span(np.array(facts.field_um), y_um)
        rgb = rgb.copy()
        rgb[(x_um < left_um[:, None]) | (x_um > right_um[:, None])] = GLASS
    return rgb


def find_white(overview: Overview) -> list[list[Levels]] | None:
    """Return the color of the glass, or None if it is as usual or the image shows none.

    Glass is flat, and nothing around it is brighter. Uneven light is a quadratic surface through it.
    """
    rgb = overview.reduced(1024).rgb
    is_padding = cv2.dilate(cv2.inRange(rgb, (GLASS,) * 3, (GLASS,) * 3), np.ones((5, 5), np.uint8)) > 0
    smooth = cv2.blur(rgb, (3, 3))
    brightness, dullest = np.maximum.reduce(cv2.split(smooth)), np.minimum.reduce(cv2.split(smooth))
    is_clear = flat_pixels(rgb) & ~is_padding & (brightness >= _DARKEST_GLASS)
    is_clear &= dullest >= _DEEPEST_TINT * brightness
    if is_clear.sum() < max(16, _LEAST_GLASS * (~is_padding).sum(), is_padding.sum() / 50):
        return None

    rows, columns = _brightest_of_each_cell(
        np.where(is_clear, brightness.astype(np.int16) + smooth[..., 1], 0)
    )
    places = (np.column_stack([columns, rows]) + 0.5) / rgb.shape[1::-1]
    surface, is_glass = _upper_surface(places, brightness[rows, columns].astype(float))
    x, y = (np.linspace(0, 1, side) for side in rgb.shape[1::-1])
    lit = (
        _between(_between(surface.T[..., None], x).swapaxes(0, 1), y)[..., 0] if len(surface) > 1 else surface
    )
    if (brightness > 1.1 * lit)[~is_padding].mean() > (0.02 if len(surface) == 1 else 0.1):
        return None  # it is ink, or a pool of eosin

    colors = smooth[rows, columns][is_glass] / brightness[rows, columns][is_glass, None]
    tint = np.median(colors[colors[:, 1] >= np.percentile(colors[:, 1], 90) - 0.01], axis=0)
    if (pinkness := tint[1] / tint[[0, 2]].mean()) < _PINK:
        if pinkness < _PINKEST_LIGHT or _has_grain(overview, is_clear):
            return None  # hyaline stroma, mucin or colloid
        if (gaps := _green_of_gaps(overview, ~is_clear)) > 1.05 * tint[1] * surface.max():
            # Gaps in the tissue are whiter, so the pink is a haze and not the light's.
            tint = np.full(3, max(gaps / 1.05 / surface.max(), 1))
    white = surface[..., None] * tint
    if white.min() >= _USUAL_LEAST and np.ptp(white, axis=2).max() <= _USUAL_SPREAD and len(white) == 1:
        return None
    return white.round(1).tolist()


def _brightest_of_each_cell(values: NDArray) -> NDArray[np.intp]:
    extent = PixelBox(0, 0, *values.shape[::-1])
    found = []
    for cell in extent.tiles(max(values.shape) // _CELLS + 1):
        if (part := values[cell.slices]).any():
            found.append(np.add(np.unravel_index(part.argmax(), part.shape), (cell.y, cell.x)))
    return np.transpose(found)


def _upper_surface(places: NDArray, brightness: NDArray) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the light on the lattice, and which places are glass. Ink and pale tissue lie below it."""
    terms, is_glass = _terms(places), np.ones(len(places), bool)
    for tolerance in np.geomspace(8 * _TOLERANCE, _TOLERANCE, 8):
        kept = terms[is_glass]
        stiffness = np.diag([0, 1, 1, 1, 1, 1]) * 1e-3  # what the glass does not show stays level
        weights = np.linalg.solve(kept.T @ kept + stiffness, kept.T @ brightness[is_glass])
        is_glass = brightness >= (1 - tolerance) * (terms @ weights)
    least, most = np.percentile((terms @ weights)[is_glass], [1, 99])
    misfit = np.percentile(np.abs(brightness - terms @ weights)[is_glass], 75)
    if is_glass.sum() < 30 or most < _UNEVEN * least or misfit > 0.12 * (most - least):
        is_glass = brightness >= (1 - _TOLERANCE) * np.percentile(brightness, 90, method="higher")
        return np.full((1, 1), np.median(brightness[is_glass])), is_glass
    # Only where glass surrounds the tissue can the fit be trusted to rise in between.
    is_around = cv2.contourArea(cv2.convexHull(places[is_glass].astype(np.float32))) > 0.6
    steps = np.linspace(0, 1, _LATTICE)
    lattice = _terms(np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)) @ weights
    return lattice.reshape(_LATTICE, -1).clip(
        0.9 * least, min(1.4 * most, 255) if is_around else most
    ), is_glass


def _terms(places: NDArray) -> NDArray[np.float64]:
    x, y = 2 * places.T - 1
    return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])


def _has_grain(overview: Overview, is_clear: NDArray[np.bool_]) -> bool:
    """Tell by the smoothest quarter of each close-up, in detail that is coarser than a camera's noise."""
    greens = (patch[..., 1].astype(np.float32) for patch in overview.close_ups(is_clear, 1.0, count=8))
    details = (np.abs(cv2.blur(green, (2, 2)) - cv2.blur(green, (6, 6))) for green in greens)
    grains = [np.percentile(cv2.blur(detail, (15, 15)), 25) for detail in details]
    return bool(grains and min(grains) > _GRAIN)


def _green_of_gaps(overview: Overview, is_tissue: NDArray[np.bool_]) -> float:
    patches = overview.close_ups(is_tissue, 1.0, count=8)
    tops = [np.percentile(patch[..., 1][patch.min(axis=2) < GLASS], 99.7) for patch in patches]
    return float(np.percentile(tops or [0], 75))


def _multiplied(rgb: Rgb, gains: NDArray, x: NDArray, y: NDArray) -> Rgb:
    """`x` and `y` run from 0 to 1 over the lattice of `gains`."""
    by_column = np.ascontiguousarray(_between(gains.swapaxes(0, 1), x).swapaxes(0, 1))
    lit = np.empty(rgb.shape, np.uint8)
    for top in range(0, len(rgb), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        lit[band] = cv2.multiply(rgb[band], _between(by_column, y[band]), dtype=cv2.CV_8U)
    return lit


def _between(values: NDArray, shares: NDArray) -> NDArray:
    positions = shares.clip(0, 1) * (len(values) - 1)
    before = np.minimum(positions.astype(int), len(values) - 2)
    return (
        values[before]
        + (positions - before).astype(np.float32)[:, None, None] * np.diff(values, axis=0)[before]
    )


def _span(outline: NDArray[np.float64], y: NDArray) -> tuple[NDArray, NDArray]:
    """Return where each row enters and leaves a convex outline."""
    (x0, y0), (x1, y1) = outline.T[..., None], np.roll(outline, 1, axis=0).T[..., None]
    crosses = (y0 <= y) != (y1 <= y)
    x = x0 + (y - y0) * (x1 - x0) / np.where(y1 == y0, 1, y1 - y0)
    return np.where(crosses, x, np.inf).min(axis=0), np.where(crosses, x, -np.inf).max(axis=0)
