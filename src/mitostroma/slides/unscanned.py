"""Areas that a scanner skipped and stored as pure black. They are glass, not dark tissue."""

import cv2
import numpy as np

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides.resample import Reader
from mitostroma.slides.source import GLASS, Patch

_BLACK = 4  # JPEG leaves this much of 0
_SIDE_UM = 16.0  # no nucleus holds a pure black square this large


def read_as_glass(read: Reader, extent: PixelBox, mpp: float, box: PixelBox) -> Patch:
    """Read `box`, with glass wherever a large enough square is all black."""
    rgb, damaged = read(box)
    side_px = max(round(_SIDE_UM / mpp), 4) | 1
    if _may_hold_square(rgb, side_px):
        around = box.grown(side_px).intersection(extent)
        black = cv2.inRange(read(around)[0], (0, 0, 0), (_BLACK,) * 3)
        skipped = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((side_px, side_px), np.uint8))
        rgb = rgb | cv2.cvtColor(skipped[box.relative_to(around).slices] & GLASS, cv2.COLOR_GRAY2RGB)
    return rgb, damaged


def _may_hold_square(rgb: Rgb, side_px: int) -> bool:
    """Whatever part of a square lies in the box meets this lattice, which includes the box's four edges."""
    stride = side_px // 2  # a square may be cut in half by the edge of the slide
    lattice = rgb[::stride, ::stride], rgb[-1:, ::stride], rgb[::stride, -1:], rgb[-1:, -1:]
    return any(((part[..., 0] | part[..., 1] | part[..., 2]) < 2 * _BLACK).any() for part in lattice)
