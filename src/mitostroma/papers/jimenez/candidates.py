"""The blue ratio, and the candidates for mitosis that it gives."""

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mitostroma.geometry import Points, Rgb
from mitostroma.papers.jimenez.color import checked_rgb
from mitostroma.strict import Strict

THRESHOLD = 30.0
OPENING_RADIUS_PX = 1
PAPER_MPP = 0.25
PEAK_BLUR_UM = 1.5  # joins the chromosomes of one mitosis
PEAK_SPACING_UM = 3.0


class CandidateRule(Strict):
    """The paper's T and R, as settings and cards name them."""

    blue_ratio_threshold: float = Field(THRESHOLD, gt=0)
    opening_radius_px: int = Field(OPENING_RADIUS_PX, ge=0, le=16)

    def candidates(self, rgb: Rgb, mpp: float) -> tuple[Points, NDArray[np.float32]]:
        threshold, radius_px = self.blue_ratio_threshold, self.opening_radius_px
        return find_candidates(rgb, mpp=mpp, threshold=threshold, radius_px=radius_px)


def blue_ratio(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return 100·B / (1 + R + G) × 256 / (1 + R + G + B), which is high on hematoxylin and 17 on glass."""
    rgb = checked_rgb(rgb)
    blue = rgb[..., 2].astype(np.float32)
    others = rgb[..., 0] + np.float32(1) + rgb[..., 1]
    return np.asarray(100 * 256 * blue / (others * (others + blue)))


def candidate_mask(
    ratio: NDArray[np.float32], *, threshold: float = THRESHOLD, radius_px: int = OPENING_RADIUS_PX
) -> NDArray[np.bool_]:
    """Return where the blue ratio is above `threshold`, opened with a disc."""
    y, x = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    disc = (x**2 + y**2 <= radius_px**2).astype(np.uint8)
    return np.asarray(cv2.morphologyEx((ratio > threshold).astype(np.uint8), cv2.MORPH_OPEN, disc), bool)


def find_candidates(
    rgb: Rgb, *, mpp: float = PAPER_MPP, threshold: float = THRESHOLD, radius_px: int = OPENING_RADIUS_PX
) -> tuple[Points, NDArray[np.float32]]:
    """Return the candidates in a normalized image: (x, y) in pixels, and the mean blue ratio around each.

    In a tumor one region of the mask joins many nuclei, and its centroid lies on none of them. So a region
    gives a candidate at each peak of its smoothed blue ratio.
    """
    ratio = blue_ratio(checked_rgb(rgb, is_image=True))
    ratio *= candidate_mask(ratio, threshold=threshold, radius_px=radius_px)
    even = np.pad(ratio, [(0, side % 2) for side in ratio.shape], mode="edge")
    half = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    smooth = np.asarray(cv2.GaussianBlur(half, (0, 0), PEAK_BLUR_UM / (2 * mpp)), np.float32)
    around = np.ones((2 * round(PEAK_SPACING_UM / (2 * mpp)) + 1,) * 2, np.uint8)
    is_peak = (smooth >= cv2.dilate(smooth, around)) & (smooth > threshold)
    # A region of one flat color is one peak.
    centres = cv2.connectedComponentsWithStats(is_peak.astype(np.uint8))[3][1:]
    columns, rows = np.rint(centres).astype(int).T
    points_px = np.minimum(2 * centres + 1, np.subtract(ratio.shape[::-1], 0.5))
    return points_px, smooth[rows, columns]
