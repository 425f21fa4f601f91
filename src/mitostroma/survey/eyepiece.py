"""The field of view in a photograph taken through an eyepiece."""

import cv2
import numpy as np

from mitostroma.slides import GLASS
from mitostroma.survey.overview import Overview

_WIDEST_UM = 25_000  # of a photograph through a 2x objective
_DARK = 0.3  # of the brightest
_SHADOW = 0.6
_LIT = 0.9  # of the brightness further in, where the rim's shadow ends
_CORNERS = [0, 0, -1, -1], [0, -1, 0, -1]
_WIDEST_RIM = 0.15  # of the field's radius


def find_field(overview: Overview) -> list[tuple[float, float]] | None:
    """Return the outline, in µm, of a lit and convex field that has only darkness around it."""
    if max(overview.rgb.shape) * overview.mpp > _WIDEST_UM or min(overview.rgb.shape[:2]) < 16:
        return None
    brightness = np.maximum.reduce(cv2.split(overview.rgb))
    is_void = brightness < _DARK * np.percentile(brightness, 99)
    is_blank = cv2.inRange(overview.rgb, (GLASS,) * 3, (GLASS,) * 3)  # as pure black is read
    if not (is_void | (is_blank > 0))[_CORNERS].any():
        return None
    blanks = cv2.connectedComponents(cv2.dilate(is_blank, np.ones((3, 3), np.uint8)))[1]
    is_void |= np.isin(blanks, blanks[_CORNERS]) & (blanks > 0)
    is_shown = ~is_void & (blanks == 0)
    if not is_shown.any():
        return None
    parts = cv2.connectedComponents((~is_void).view(np.uint8), connectivity=4)[1]
    is_lit = parts == np.bincount(parts[is_shown]).argmax()
    hull = cv2.convexHull(cv2.findNonZero(is_lit.view(np.uint8)))
    inside = cv2.fillConvexPoly(np.zeros(brightness.shape, np.uint8), hull, 1)
    corners = 4 - inside[_CORNERS].sum()
    is_round = len(cv2.approxPolyDP(hull, 0.003 * cv2.arcLength(hull, True), True)) > 7
    if (
        corners < (2 if is_round else 4)  # or it may be a stroke of black ink along an edge
        or is_lit.sum() < 0.9 * inside.sum()
        or (is_shown & (inside == 0)).sum() > 0.01 * is_shown.sum()
    ):
        return None

    depth = cv2.distanceTransform(cv2.dilate(inside, np.ones((5, 5), np.uint8)), cv2.DIST_L2, 5).astype(int)
    widest_px = round(_WIDEST_RIM * np.sqrt(inside.sum() / np.pi)) + 4
    rings = np.minimum(depth, widest_px + 1).ravel()
    by_depth = (np.bincount(rings, brightness.ravel()) / np.bincount(rings).clip(1))[1:-1]
    rim = by_depth[by_depth.argmin() :] if len(by_depth) else None
    if rim is None or rim[0] > _SHADOW * rim.max():
        return None  # a round piece of tissue on glass that is pure white
    rim_px = 1 + by_depth.argmin() + np.argmax(rim >= _LIT * rim.max())
    kept = cv2.findNonZero((depth > rim_px).view(np.uint8))
    outline = cv2.approxPolyDP(cv2.convexHull(kept), 0.5, True).reshape(-1, 2)
    is_last = outline == np.subtract(brightness.shape[::-1], 1)  # the image's own edges lose nothing
    return ((outline + 0.5 * (outline > 0) + 0.5 * is_last) * overview.mpp).tolist()
