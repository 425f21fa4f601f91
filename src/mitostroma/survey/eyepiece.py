"""The field of view in a photograph taken through an eyepiece."""

import cv2
import numpy as np

from mitostroma.slides import GLASS
from mitostroma.survey.overview import Overview

_WIDEST_UM = 25_000  # of a photograph through a 2x objective
_DARK = 0.3  # of the brightest
_LIT = 0.9  # of the brightness further in, where the rim's shadow ends
_WIDEST_RIM = 0.15  # of the field's radius


def find_field(overview: Overview) -> list[tuple[float, float]] | None:
    """Return the outline, in µm, of a lit and convex field that has only darkness around it."""
    if max(overview.rgb.shape) * overview.mpp > _WIDEST_UM or min(overview.rgb.shape[:2]) < 16:
        return None
    brightness = np.maximum.reduce(cv2.split(overview.rgb))
    is_blank = np.minimum.reduce(cv2.split(overview.rgb)) == GLASS  # as pure black is read
    is_dark = brightness < _DARK * np.percentile(brightness, 99)
    if is_dark.mean() < 0.002:
        return None
    count, parts = cv2.connectedComponents((~is_dark).view(np.uint8), connectivity=4)
    is_shown = ~is_dark & (cv2.dilate(is_blank.view(np.uint8), np.ones((3, 3), np.uint8)) == 0)
    if not is_shown.any():
        return None
    is_lit = parts == np.bincount(parts[is_shown], minlength=count).argmax()
    hull = cv2.convexHull(cv2.findNonZero(is_lit.view(np.uint8)))
    inside = cv2.fillConvexPoly(np.zeros(brightness.shape, np.uint8), hull, 1)
    corners = 4 - inside[[0, 0, -1, -1], [0, -1, 0, -1]].sum()
    is_round = len(cv2.approxPolyDP(hull, 0.003 * cv2.arcLength(hull, True), True)) > 7
    if (
        corners < (2 if is_round else 4)  # or it may be a stroke of black ink along an edge
        or is_lit.sum() < 0.9 * inside.sum()
        or (is_shown & (inside == 0)).sum() > 0.02 * is_shown.sum()
    ):
        return None

    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 5).astype(int)
    widest_px = max(round(_WIDEST_RIM * np.sqrt(inside.sum() / np.pi)), 2)
    rings = np.minimum(depth, widest_px + 1).ravel()
    by_depth = (np.bincount(rings, brightness.ravel()) / np.bincount(rings).clip(1))[:-1]
    rim_px = int(np.argmax(by_depth >= _LIT * by_depth.max()))
    kept = cv2.findNonZero((depth > rim_px).view(np.uint8))
    outline = cv2.approxPolyDP(cv2.convexHull(kept), 0.5, True).reshape(-1, 2)
    is_last = outline == np.subtract(brightness.shape[::-1], 1)  # the image's own edges lose nothing
    return ((outline + 0.5 * (outline > 0) + 0.5 * is_last) * overview.mpp).tolist()
