"""The color of a slide's glass, which is that of its light. Glass is flat, and nothing near is brighter."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mitostroma.geometry import PixelBox
from mitostroma.slides import GLASS
from mitostroma.survey.facts import Levels
from mitostroma.survey.filters import BRIGHTEST, FLAT_PX, Mask, flat_pixels, grown, within
from mitostroma.survey.overview import LowPower

LEAST_GLASS_PX = 16  # Fewer flat pixels than this say nothing of the glass.
LEAST_BESIDE_PADDING = 0.02  # Pure white is padding if there is this share as much darker glass.
_LEAST_GLASS = 0.003  # The light is corrected only if this share of the image is glass.
_USUAL_LEAST, _USUAL_SPREAD = 224, 12  # Even glass this bright, with colors this close, is left as it is.
_DARKEST_GLASS = 60  # Anything darker is ink or a shadow, however flat it is.
_DEEPEST_TINT = 0.6  # A lamp's weakest color has at least this share of its strongest.
_BRIGHTER = 1.1  # What is this many times as bright as the glass speaks for ink, or a pool of eosin.
_MOST_BRIGHTER, _MOST_BRIGHTER_UNEVEN = 0.02, 0.1  # Only such a share may be, or more under uneven light.

# Uneven light is a quadratic surface through the brightest flat pixel of each cell of the image.
_CELLS, _LATTICE = 24, 9  # The image has so many cells a side, and the surface is stored at so many points.
_TOLERANCES = np.geomspace(0.2, 0.025, 8)  # Each refit drops the cells that lie this share below the last.
_STIFFNESS = 1e-3  # This penalty keeps the surface level where no glass shows otherwise.
_LEAST_CELLS, _UNEVEN = 30, 1.06  # The surface counts if so many cells fit it, and it varies by this factor.
_FITTING, _MOST_MISFIT = 75, 0.12  # This percentage of them must lie within this share of that variation.
_AROUND = 0.6  # If glass encloses this share of the image, the surface may rise under the tissue.
_LOWEST, _HIGHEST = 0.9, 1.4  # It stays within these factors of the darkest and the brightest glass.
_CLEAREST = 90  # The cells around this percentile give the brightness of even light, and the tint of any.
_SAME_TINT = 0.01  # Their share of green may be this much less.

# Pink glass may be the lamp's color, smooth stroma or a haze. Pinkness is its green over its red and blue.
_PINK, _PINKEST_LIGHT = 0.96, 0.84  # Below the first it is looked at closely, and below the second is tissue.
_CLOSE_MPP, _CLOSE_UPS = 1.0, 8  # The close look is at this scale, in so many squares.
_GRAIN_PX, _GRAIN_AREA_PX = (2, 6), 15  # Grain is the detail between these sizes, averaged over this width.
_GRAIN_LEVELS, _SMOOTHEST = 0.6, 25  # Tissue has more than this, even at this percentile of each square.
_GAPS, _WHITER_GAPS = 99.7, 1.05  # The pink is a haze if this percentile of the tissue is this much greener.
_WITH_GAPS = 75  # This percentile of the squares counts for that, since dense ones show no gap.


def find_white(overview: LowPower) -> list[list[Levels]] | None:
    """Return the color of the glass, or None if it is as usual or the image shows none."""
    rgb = overview.reduced()
    is_padding = grown(within(rgb, GLASS, GLASS), FLAT_PX)
    smooth = cv2.blur(rgb, (3, 3))
    brightness, dullest = np.maximum.reduce(cv2.split(smooth)), np.minimum.reduce(cv2.split(smooth))
    is_clear = flat_pixels(rgb) & ~is_padding & (brightness >= _DARKEST_GLASS)
    is_clear &= dullest >= _DEEPEST_TINT * brightness
    least_px = max(_LEAST_GLASS * (~is_padding).sum(), LEAST_BESIDE_PADDING * is_padding.sum())
    if is_clear.sum() < max(least_px, LEAST_GLASS_PX):
        return None

    y, x = _brightest_of_each_cell(np.where(is_clear, brightness.astype(np.int16) + smooth[..., 1], 0))
    places = (np.column_stack([x, y]) + 0.5) / rgb.shape[1::-1]
    surface, is_glass = _upper_surface(places, brightness[y, x].astype(float))
    is_even = len(surface) == 1
    zoom = np.divide(rgb.shape[:2], _LATTICE)
    lit = surface if is_even else ndimage.zoom(surface, zoom, order=1, mode="nearest")
    brighter = (brightness > _BRIGHTER * lit)[~is_padding].mean()
    if brighter > (_MOST_BRIGHTER if is_even else _MOST_BRIGHTER_UNEVEN):
        return None

    colors = smooth[y, x][is_glass] / brightness[y, x][is_glass, None]
    tint = np.median(colors[colors[:, 1] >= np.percentile(colors[:, 1], _CLEAREST) - _SAME_TINT], axis=0)
    if (pinkness := tint[1] / tint[[0, 2]].mean()) < _PINK:
        if pinkness < _PINKEST_LIGHT or _has_grain(overview, is_clear):
            return None  # hyaline stroma, mucin or colloid
        if (of_gaps := _green_of_gaps(overview, ~is_clear) / _WHITER_GAPS / surface.max()) > tint[1]:
            tint = np.full(3, max(of_gaps, 1))
    white = surface[..., None] * tint
    is_usual = is_even and white.min() >= _USUAL_LEAST and np.ptp(white) <= _USUAL_SPREAD
    return None if is_usual else white.round(1).tolist()


def _brightest_of_each_cell(values: NDArray) -> NDArray[np.intp]:
    found = []
    for cell in PixelBox(0, 0, *values.shape[::-1]).tiles(max(values.shape) // _CELLS + 1):
        if (part := values[cell.slices]).any():
            found.append(np.add(np.unravel_index(part.argmax(), part.shape), (cell.y, cell.x)))
    return np.transpose(found)


def _upper_surface(places: NDArray, brightness: NDArray) -> tuple[NDArray[np.float64], Mask]:
    """Return the light on the lattice, and which places are glass. Ink and pale tissue lie below it."""
    terms, is_glass = _terms(*places.T), np.ones(len(places), bool)
    stiffness = np.diag([0, 1, 1, 1, 1, 1]) * _STIFFNESS
    for tolerance in _TOLERANCES:
        kept = terms[is_glass]
        weights = np.linalg.solve(kept.T @ kept + stiffness, kept.T @ brightness[is_glass])
        is_glass = brightness >= (1 - tolerance) * (terms @ weights)
    least, most = np.percentile(terms[is_glass] @ weights, [100 - BRIGHTEST, BRIGHTEST])
    misfit = np.percentile(np.abs(brightness - terms @ weights)[is_glass], _FITTING)
    if is_glass.sum() < _LEAST_CELLS or most < _UNEVEN * least or misfit > _MOST_MISFIT * (most - least):
        is_glass = brightness >= (1 - tolerance) * np.percentile(brightness, _CLEAREST, method="higher")
        return np.full((1, 1), np.median(brightness[is_glass])), is_glass
    is_around = cv2.contourArea(cv2.convexHull(places[is_glass].astype(np.float32))) > _AROUND
    steps = np.linspace(0, 1, _LATTICE)
    lattice = _terms(*np.meshgrid(steps, steps)) @ weights
    return lattice.clip(_LOWEST * least, min(_HIGHEST * most, GLASS) if is_around else most), is_glass


def _terms(x: NDArray, y: NDArray) -> NDArray[np.float64]:
    x, y = 2 * x - 1, 2 * y - 1
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)


def _has_grain(overview: LowPower, is_clear: Mask) -> bool:
    grains = []
    for patch in overview.close_ups(is_clear, _CLOSE_MPP, count=_CLOSE_UPS):
        fine, coarse = (cv2.blur(patch[..., 1].astype(np.float32), (side, side)) for side in _GRAIN_PX)
        grains.append(np.percentile(cv2.blur(np.abs(fine - coarse), (_GRAIN_AREA_PX,) * 2), _SMOOTHEST))
    return bool(min(grains, default=0) > _GRAIN_LEVELS)


def _green_of_gaps(overview: LowPower, is_tissue: Mask) -> float:
    patches = overview.close_ups(is_tissue, _CLOSE_MPP, count=_CLOSE_UPS)
    tops = [np.percentile(patch[..., 1][patch.min(axis=2) < GLASS], _GAPS) for patch in patches]
    return float(np.percentile(tops or [0], _WITH_GAPS))
