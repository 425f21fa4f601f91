"""Areas that a scanner skipped and stored as pure black. They are glass, not dark tissue."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides.pyramid import GLASS, Patch
from mitostroma.slides.resample import Reader

_SIDE_UM = 16.0  # no nucleus holds a pure black square this large
_BLACK = 4
_RINGING = 48  # what JPEG makes of black within a block of a bright edge
_RINGING_PX = 18
_ZEROS_BYTES = 4096


def ends_in_zeros(path: Path, padding_bytes: int) -> bool:
    """A copy that reserved its space and never finished does. Uncompressed, its rest reads as black."""
    if not path.is_file() or (size := path.stat().st_size) < _ZEROS_BYTES:
        return False
    with path.open("rb") as file:
        file.seek(_ZEROS_BYTES)
        if not padding_bytes and not any(file.read(_ZEROS_BYTES)):
            return False  # an untiled picture that also begins in black has a black surround
        for end in (size, max(size - max(size // 100, padding_bytes), _ZEROS_BYTES)):
            file.seek(end - _ZEROS_BYTES)
            if any(file.read(_ZEROS_BYTES)):
                return False
    return True


def read_as_glass(read: Reader, extent: PixelBox, mpp: float, box: PixelBox, *, is_lost: bool) -> Patch:
    """Read `box`, with glass wherever a large enough square is all black. If `is_lost`, that is damage."""
    rgb, damaged = read(box)
    side_px = max(round(_SIDE_UM / mpp), 4) | 1
    if _may_hold_square(rgb, side_px):
        around = box.grown(side_px + _RINGING_PX).intersection(extent)
        wider = read(around)[0]
        black = _squares(wider, _BLACK, side_px)
        if black.any():
            near = cv2.dilate(black, np.ones((2 * _RINGING_PX + 1,) * 2, np.uint8))
            skipped = (near & _squares(wider, _RINGING, side_px))[box.relative_to(around).slices]
            rgb = np.maximum(rgb, cv2.cvtColor(skipped & GLASS, cv2.COLOR_GRAY2RGB))
            if is_lost:
                parts = cv2.connectedComponentsWithStats(np.ascontiguousarray(skipped))[2][1:, :4].tolist()
                damaged += [PixelBox(box.x + x, box.y + y, width, height) for x, y, width, height in parts]
    return rgb, damaged


def _squares(rgb: Rgb, brightest: int, side_px: int) -> NDArray:
    dark = cv2.inRange(rgb, (0, 0, 0), (brightest,) * 3)
    return cv2.morphologyEx(dark, cv2.MORPH_OPEN, np.ones((side_px, side_px), np.uint8))


def _may_hold_square(rgb: Rgb, side_px: int) -> bool:
    """A square holds two by two points of this lattice, which goes along the box's edges and just outside."""
    rows, columns = (np.append(np.arange(0, side, side_px // 2), side - 1) for side in rgb.shape[:2])
    dark = cv2.inRange(rgb.take(rows, axis=0).take(columns, axis=1), (0, 0, 0), (_RINGING,) * 3)
    is_dark = cv2.copyMakeBorder(dark, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=255) > 0
    return bool((is_dark[1:, 1:] & is_dark[1:, :-1] & is_dark[:-1, 1:] & is_dark[:-1, :-1]).any())
