"""The field of view in a photograph taken through an eyepiece."""

import cv2
import numpy as np

from mitostroma.slides import GLASS
from mitostroma.survey.filters import BRIGHTEST, Mask, grown, parts_with, within
from mitostroma.survey.overview import LowPower

_WIDEST_UM = 25_000  # No photograph shows more than this, even through a 2x objective.
_LEAST_PX = 16  # A narrower overview is too small to show a shape.
_DARK = 0.3  # The surround has less than this share of the brightest light.
_LEAST_FILLED = 0.9  # The lit part fills this share of its convex hull, and ink or folds may darken the rest.
_MOST_OUTSIDE = 0.01  # No more than this share of what is lit may lie outside that hull.
_ROUND_SIDES, _SIDE_ERROR = 8, 0.003  # A round hull needs so many sides, to fit within this of its length.
_SHADOW = 0.6  # The rim is at most this bright, beside the field. Tissue on pure white glass is brighter.
_LIT = 0.9  # The rim's shadow ends where it reaches this share of the brightness further in.
_WIDEST_RIM = 0.15  # It is looked for within this share of the field's radius.
_MARGIN_PX = 2  # The search starts this far outside the hull, where it is surely dark.
_CORNERS = [0, 0, -1, -1], [0, -1, 0, -1]


def find_field(overview: LowPower) -> list[tuple[float, float]] | None:
    """Return the outline, in µm, of a lit and convex field that has only darkness around it."""
    if max(overview.rgb.shape) * overview.mpp > _WIDEST_UM or min(overview.rgb.shape[:2]) < _LEAST_PX:
        return None
    brightness = np.maximum.reduce(cv2.split(overview.rgb))
    is_blank = grown(within(overview.rgb, GLASS, GLASS), 3)  # as pure black is read, with its edge
    is_corner = np.zeros_like(is_blank)
    is_corner[_CORNERS] = True
    is_void = (brightness < _DARK * np.percentile(brightness, BRIGHTEST)) | parts_with(is_blank, is_corner)
    is_shown = ~is_void & ~is_blank
    if not (is_void[_CORNERS].any() and is_shown.any()):
        return None
    parts = cv2.connectedComponents((~is_void).view(np.uint8), connectivity=4)[1]
    is_lit = parts == np.bincount(parts[is_shown]).argmax()
    hull = cv2.convexHull(cv2.findNonZero(is_lit.view(np.uint8)))
    inside = cv2.fillConvexPoly(np.zeros(brightness.shape, np.uint8), hull, 1).view(bool)
    is_round = len(cv2.approxPolyDP(hull, _SIDE_ERROR * cv2.arcLength(hull, True), True)) >= _ROUND_SIDES
    # A round field cuts off two corners, and any other all four. Less may be black ink along an edge.
    if (
        np.count_nonzero(~inside[_CORNERS]) < (2 if is_round else 4)
        or is_lit.sum() < _LEAST_FILLED * inside.sum()
        or (is_shown & ~inside).sum() > _MOST_OUTSIDE * is_shown.sum()
    ):
        return None
    return _without_rim(inside, brightness, overview.mpp)


def _without_rim(inside: Mask, brightness: np.ndarray, mpp: float) -> list[tuple[float, float]] | None:
    searched = grown(inside, 2 * _MARGIN_PX + 1)
    depth = cv2.distanceTransform(searched.view(np.uint8), cv2.DIST_L2, 5).astype(int)
    widest_px = round(_WIDEST_RIM * np.sqrt(inside.sum() / np.pi)) + 2 * _MARGIN_PX
    rings = np.minimum(depth, widest_px + 1).ravel()
    by_depth = (np.bincount(rings, brightness.ravel()) / np.bincount(rings).clip(1))[1:-1]
    rim = by_depth[by_depth.argmin() :]
    if rim[0] > _SHADOW * rim.max():
        return None
    rim_px = 1 + by_depth.argmin() + np.argmax(rim >= _LIT * rim.max())
    outline = cv2.convexHull(cv2.findNonZero((depth > rim_px).view(np.uint8))).reshape(-1, 2)
    is_last = outline == np.subtract(brightness.shape[::-1], 1)  # the image's own edges lose nothing
    return ((outline + 0.5 * (outline > 0) + 0.5 * is_last) * mpp).tolist()
