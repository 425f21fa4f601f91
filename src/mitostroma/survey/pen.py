"""Translucent pen, which mixes with the stain to any color.

Seen closely, any tissue has gaps that let nearly all light through. Under ink they have the ink's color.
"""

from concurrent.futures import Executor
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.survey.filters import BRIGHTEST, Mask, flat_pixels, grown, parts_with, square, within
from mitostroma.survey.overview import LowPower
from mitostroma.survey.stain import GAP_SEARCH_UM, LEAST_MARK_UM2

_CLOSE_MPP, _MOST_ZOOM = 1.0, 32  # Gaps are looked for at this scale, or this many times the overview's.
_PIECE_UM = 512  # Only the squares of this width that hold suspect pixels are read so closely.
_FULL_LIGHT = 1.08  # An image without glass may be dim, so full light is this many times its brightest gaps.

# A row holds the most red, green and blue that one kind of ink lets through, as shares of full light.
_SURE = np.array([[0.62, np.inf, np.inf], [np.inf, 0.4, 0.47]])  # No gap of real H&E is this dark.
_BY_SCAN_MPP = (1, 4), (1, 0.72)  # A coarse scan blurs the gaps, so between these scales the shares fall.
_PALEST = np.array([[0.85, np.inf, np.inf], [np.inf, np.inf, 0.72]])  # A stroke on bare glass may be so pale.
_BARE = 0.92  # Bare glass lets this share of each color through.
_EDGE_UM, _EDGE_PX = 20, 11  # Such a stroke starts within the sum of these from it, across its blurred edge.
_MOST_PENS = 6  # Only so many of the largest strokes are followed over the tissue.
_SAME_PEN, _NOISE_LEVELS = 1.07, 4  # Gaps under a stroke are at most so many times as bright, plus so much.


def find_pen(overview: LowPower, glass: tuple[float, ...], pool: Executor) -> Mask:
    """Return the ink on the overview's grid."""
    search_px = round(GAP_SEARCH_UM / overview.mpp) | 1
    gaps_of = partial(cv2.morphologyEx, op=cv2.MORPH_CLOSE, kernel=square(search_px))
    gaps = gaps_of(overview.rgb)
    brightest = np.clip(_FULL_LIGHT * np.percentile(gaps[::2, ::2].max(axis=2), BRIGHTEST), 1, 255)
    light = np.multiply(glass, brightest / max(glass))
    sure = light * _SURE * np.interp(overview.slide.mpp, *_BY_SCAN_MPP)
    pens = _pens_on_glass(overview, np.minimum(light, glass))

    suspect = _under(gaps, np.array([*sure, *(limit for limit, _ in pens)]))
    near, close = grown(suspect, search_px), overview.rgb.copy()
    pieces = overview.extent.pieces(max(round(_PIECE_UM / overview.mpp), 1))
    if not (wanted := [piece for piece in pieces if near[piece.slices].any()]):
        return suspect
    for piece, values in zip(wanted, pool.map(partial(_brightest, overview), wanted), strict=True):
        close[piece.slices] = values
    gaps = gaps_of(close)
    ink = _under(gaps, sure)
    for limit, stroke in pens:
        ink |= parts_with(within(gaps, 0, limit), stroke)
    return ink & suspect


def _under(rgb: NDArray, limits: NDArray) -> Mask:
    return np.logical_or.reduce([within(rgb, 0, limit) for limit in limits])


def _pens_on_glass(overview: LowPower, white: NDArray) -> list[tuple[NDArray, Mask]]:
    """Return the palest that tissue can be under each pen, and where that pen lies on bare glass."""
    rgb, is_flat = overview.rgb, flat_pixels(overview.rgb)
    if not (is_film := is_flat & _under(rgb, white * _PALEST)).any():
        return []
    reach_px = round(_EDGE_UM / overview.mpp + _EDGE_PX)
    by_glass = grown(is_flat & within(rgb, _BARE * white, 255), 2 * reach_px + 1)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(parts_with(is_film, by_glass).view(np.uint8))
    areas_um2 = stats[1:, cv2.CC_STAT_AREA] * overview.mpp**2
    strokes = [parts == at + 1 for at in areas_um2.argsort()[-_MOST_PENS:] if areas_um2[at] >= LEAST_MARK_UM2]
    return [(_SAME_PEN * np.median(rgb[stroke], axis=0) + _NOISE_LEVELS, stroke) for stroke in strokes]


def _brightest(overview: LowPower, piece: PixelBox) -> Rgb:
    """Return the most light that a close look finds within each of the overview's pixels."""
    by = round(min(overview.mpp / _CLOSE_MPP, _MOST_ZOOM))
    rgb = overview.slide.read_marked(piece.scaled(by), overview.mpp / by)[0]
    return np.asarray(cv2.dilate(rgb, square(by), anchor=(0, 0))[::by, ::by], np.uint8)
