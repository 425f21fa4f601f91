"""The slide as it looks in its own white, which `glass` finds."""

from functools import partial

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.measure.outlines import Stencil
from mitostroma.slides import GLASS, Slide
from mitostroma.survey.facts import Facts
from mitostroma.survey.fading import deepened
from mitostroma.survey.filters import USUAL_WHITE

_BAND_ROWS = 64  # So many rows are corrected at a time, which stay in the processor's cache.


def seen(slide: Slide, facts: Facts, *, by_detector: bool = False) -> Slide:
    """Return a view of the slide under even, white light, not faded, and with glass around its field."""
    if by_detector:
        facts = facts.model_copy(update={"deepening": facts.detector_deepening})
    if not (facts.white or facts.field_um or facts.deepening):
        return slide
    return slide.corrected(partial(correct, slide, facts))


def correct(slide: Slide, facts: Facts, rgb: Rgb, box: PixelBox, mpp: float) -> Rgb:
    """Return the pixels of `box` as `seen` shows them. None depends on the box that it is read in."""
    white = np.array(facts.white or np.full((1, 1, 3), USUAL_WHITE), np.float32)
    gains = max(USUAL_WHITE, white.max()) / white  # none under 1, so that what was not scanned stays white
    table = np.rint(np.arange(256)[:, None] * gains[0, 0]).clip(0, 255).astype(np.uint8)[None]
    y, x = ((axis.ravel() + 0.5) * mpp / slide.mpp for axis in np.ogrid[box.slices])
    by_column = np.ascontiguousarray(_between(gains.swapaxes(0, 1), x / slide.width_px).swapaxes(0, 1))
    shown = np.empty(rgb.shape, np.uint8)
    for band in (slice(top, top + _BAND_ROWS) for top in range(0, len(rgb), _BAND_ROWS)):
        if len(gains) > 1:
            lit = cv2.multiply(rgb[band], _between(by_column, y[band] / slide.height_px), dtype=cv2.CV_8U)
        else:
            lit = cv2.LUT(rgb[band], table) if facts.white else rgb[band]
        shown[band] = deepened(np.asarray(lit, np.uint8), facts.deepening) if facts.deepening else lit
    if facts.field_um:
        shown[~Stencil(shapely.multipoints(facts.field_um).convex_hull, mpp).mask(box)] = GLASS
    return shown


def _between(values: NDArray, shares: NDArray) -> NDArray:
    """Interpolate along the first axis, over which `shares` run from 0 to 1."""
    rest, before = np.modf(shares.clip(0, 1) * (len(values) - 1))
    slopes, at = np.diff(values, axis=0, append=values[-1:]), before.astype(int)
    return values[at] + rest.astype(np.float32)[:, None, None] * slopes[at]
