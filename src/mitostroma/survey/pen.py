"""Translucent pen of the stain's own colors: violet, red or grey.

Seen closely, any tissue has gaps that let nearly all light through. Under ink they have the ink's color.
"""

from collections.abc import Callable, Iterable
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.survey.overview import Overview, flat_pixels

Mask = NDArray[np.bool_]
Map = Callable[[Callable[[PixelBox], Rgb], list[PixelBox]], Iterable[tuple[PixelBox, Rgb]]]

_CLOSE_MPP = 1.0
_GAP_SEARCH_UM = 68
_PIECE_UM = 512
_MARK_UM2 = 5000
_MOST_PENS = 6

# The most red, green and blue that gaps have under ink, as shares of full light. Real H&E has more of one.
_SURE = np.array([[0.62, 1, 1], [1, 0.4, 0.47]])
_COARSE_SCAN = 0.72  # of those, in a scan at 4 µm/px, which blurs the gaps
_PALEST = np.array([[0.85, 1, 1], [1, 1, 0.72]])  # of a stroke that is followed from the glass
_SAME_PEN = 1.07


def find_pen(overview: Overview, glass: tuple[float, ...], side_by_side: Map) -> Mask:
    """Return the ink on the overview's grid."""
    size = round(_GAP_SEARCH_UM / overview.mpp) | 1
    gaps_of = partial(cv2.morphologyEx, op=cv2.MORPH_CLOSE, kernel=np.ones((size, size), np.uint8))
    gaps = gaps_of(overview.rgb)
    # An image without glass may be dim all over.
    brightest = min(1.08 * np.percentile(gaps[::2, ::2].max(axis=2), 99), 255)
    white = np.multiply(glass, min(brightest / max(glass), 1))
    shares = _SURE * np.interp(overview.slide.mpp, (1, 4), (1, _COARSE_SCAN))
    sure = white * brightest / white.max() * np.where(_SURE < 1, shares, 2)
    pens = _pens_on_glass(overview, white)

    suspect = _within(gaps, [*sure, *(limit for limit, _ in pens)])
    extent, piece_px = overview.extent, max(round(_PIECE_UM / overview.mpp), 1)
    near = cv2.dilate(suspect.view(np.uint8), np.ones((size, size), np.uint8))
    pieces = [box for box in map(extent.intersection, extent.tiles(piece_px)) if near[box.slices].any()]
    if not pieces:
        return suspect
    close = overview.rgb.copy()
    for piece, values in side_by_side(partial(_brightest, overview), pieces):
        close[piece.slices] = values
    gaps = gaps_of(close)
    ink = _within(gaps, sure)
    for limit, stroke in pens:
        parts = cv2.connectedComponents(_within(gaps, [limit]).view(np.uint8))[1]
        ink |= np.isin(parts, np.unique(parts[stroke])) & (parts > 0)
    return ink & suspect


def _within(rgb: NDArray, limits: Iterable[NDArray]) -> Mask:
    masks = [cv2.inRange(rgb, (0, 0, 0), tuple(limit.clip(0, 255).tolist())) for limit in limits]
    return np.asarray(np.maximum.reduce(masks) > 0)


def _pens_on_glass(overview: Overview, white: NDArray) -> list[tuple[NDArray, Mask]]:
    """Return the palest that tissue can be under each pen, and where that pen lies on bare glass."""
    rgb = overview.rgb
    is_flat = flat_pixels(rgb)
    is_film = is_flat & _within(rgb, white * np.where(_PALEST < 1, _PALEST, 2))
    if not is_film.any():
        return []
    reach_px = 2 * round(20 / overview.mpp + 11) + 1  # across the stroke's edge, where nothing is flat
    is_glass = is_flat & (cv2.inRange(rgb, tuple((0.92 * white).tolist()), (255, 255, 255)) > 0)
    by_glass = cv2.dilate(is_glass.view(np.uint8), np.ones((reach_px, reach_px), np.uint8)) > 0
    _, parts, stats, _ = cv2.connectedComponentsWithStats(is_film.view(np.uint8))
    areas_um2 = {
        part: stats[part, cv2.CC_STAT_AREA] * overview.mpp**2 for part in np.unique(parts[is_film & by_glass])
    }
    largest = sorted(areas_um2, key=areas_um2.__getitem__)[-_MOST_PENS:]
    strokes = [parts == part for part in largest if areas_um2[part] >= _MARK_UM2]
    return [(_SAME_PEN * np.median(rgb[stroke], axis=0) + 4, stroke) for stroke in strokes]


def _brightest(overview: Overview, piece: PixelBox) -> Rgb:
    """Return the most light that a close look finds within each of the overview's pixels."""
    by = round(min(overview.mpp / _CLOSE_MPP, 32))
    rgb = overview.slide.read_marked(PixelBox.covering(piece.bounds_um(by), 1), overview.mpp / by)[0]
    return np.asarray(cv2.dilate(rgb, np.ones((by, by), np.uint8), anchor=(0, 0))[::by, ::by], np.uint8)
