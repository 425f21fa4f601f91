"""From a level's pixels to a grid at any scale, so that no pixel depends on the box that it is read in.

A level is first averaged over whole blocks, which leaves a factor under 2 for linear interpolation. Both
steps are anchored at the slide's origin.
"""

import math
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides.pyramid import Patch

SLACK = 1.1  # pixels this much coarser than asked still serve: half of 0.2527 µm/px gives 0.5

Reader = Callable[[PixelBox], Patch]

_PIECE_PX = 2048  # the most that is read at a time for averaging
_CELL_PX = 512
_BAND_PX = 256  # rows that are interpolated at a time, which spares copies of the whole box
_LANES = 32  # OpenCV's scalar code for the end of a row may round otherwise than its vector code
_SUBPIXELS = 4096  # positions in such steps are exact in float32 all over a cell, wherever the box starts
_SMOOTH_FROM = 1.25  # linear interpolation alone aliases at larger steps
_SIGMA_PER_STEP = 0.3  # together with the interpolation, as much smoothing as averaging over the step


def resample(read: Reader, extent: PixelBox, step: tuple[float, float], box: PixelBox) -> Patch:
    """Return `box` of a grid whose pixels are `step` (x, y) of those that `read` gives within `extent`."""
    factor = max(math.floor(min(step) * SLACK), 1)
    step_x, step_y = step[0] / factor, step[1] / factor
    coarse = PixelBox(0, 0, -(-extent.width // factor), -(-extent.height // factor))
    drift_px = max(abs(step_x - 1) * coarse.width, abs(step_y - 1) * coarse.height)
    read_coarse = partial(_padded, partial(_averaged, read, extent, factor), coarse)
    if drift_px < 0.01:
        return read_coarse(box)
    rgb, lost = np.empty((box.height, box.width, 3), np.uint8), []
    is_smoothed = max(step_x, step_y) > _SMOOTH_FROM
    for top in range(box.y, box.bottom, _BAND_PX):
        band = PixelBox(box.x, top, box.width, _BAND_PX).intersection(box)
        needed = _scaled(band, step_x, step_y).grown(2 if is_smoothed else 1)
        fine, damaged = read_coarse(needed)
        if is_smoothed:
            fine = np.asarray(cv2.GaussianBlur(fine, (3, 3), _SIGMA_PER_STEP * max(step_x, step_y)), np.uint8)
        rgb[band.relative_to(box).slices] = _interpolated(fine, needed, (step_x, step_y), band)
        lost += [_scaled(part, 1 / step_x, 1 / step_y).intersection(band) for part in damaged]
    return rgb, [part for part in lost if not part.is_empty]


def _padded(read: Reader, extent: PixelBox, box: PixelBox) -> Patch:
    """Read a box that may reach past `extent`, whose last pixels are then repeated."""
    left, top = min(max(box.x, 0), extent.width - 1), min(max(box.y, 0), extent.height - 1)
    right, bottom = max(min(box.right, extent.width), left + 1), max(min(box.bottom, extent.height), top + 1)
    inside = PixelBox(left, top, right - left, bottom - top)
    rgb, damaged = read(inside)
    if inside == box:
        return rgb, damaged
    x, y = min(box.x, left), min(box.y, top)
    margins = top - y, max(box.bottom - bottom, 0), left - x, max(box.right - right, 0)
    padded = np.asarray(cv2.copyMakeBorder(rgb, *margins, cv2.BORDER_REPLICATE), np.uint8)
    return padded[box.y - y : box.bottom - y, box.x - x : box.right - x], damaged


def _averaged(read: Reader, extent: PixelBox, factor: int, box: PixelBox) -> Patch:
    if factor == 1:
        return read(box)
    rgb = np.empty((box.height, box.width, 3), np.uint8)
    lost = []
    for piece in box.pieces(max(_PIECE_PX // factor, 1)):
        fine, damaged = _padded(read, extent, piece.scaled(factor))
        size = piece.width, piece.height
        rgb[piece.relative_to(box).slices] = cv2.resize(fine, size, interpolation=cv2.INTER_AREA)
        lost += [part.scaled(1 / factor) for part in damaged]
    return rgb, lost


def _interpolated(rgb: Rgb, place: PixelBox, step: tuple[float, float], box: PixelBox) -> Rgb:
    """Each cell starts at its exact position, so the rounding of the step never adds up over a slide."""
    left, right = box.x // _LANES * _LANES, -(-box.right // _LANES) * _LANES
    wide = PixelBox(left, box.y, right - left, box.height)
    canvas = np.empty((wide.height, wide.width, 3), np.uint8)
    step_x, step_y = _on_grid(step[0]), _on_grid(step[1])
    matrix = np.array([[step_x, 0, 0], [0, step_y, 0]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for cell in wide.tiles(_CELL_PX):
        part = cell.intersection(wide)
        x = _on_grid((cell.x + 0.5) * step[0] - 0.5) + (part.x - cell.x) * step_x - place.x
        y = _on_grid((cell.y + 0.5) * step[1] - 0.5) + (part.y - cell.y) * step_y - place.y
        column, row = max(math.floor(x), 0), max(math.floor(y), 0)
        matrix[:, 2] = x - column, y - row
        source, target = rgb[row:, column:], canvas[part.relative_to(wide).slices]
        cv2.warpAffine(source, matrix, (part.width, part.height), target, flags, cv2.BORDER_REPLICATE)
    return canvas[box.relative_to(wide).slices]


def _on_grid(position: float) -> float:
    return round(position * _SUBPIXELS) / _SUBPIXELS


def _scaled(box: PixelBox, by_x: float, by_y: float) -> PixelBox:
    return PixelBox.covering((box.x * by_x, box.y * by_y, box.right * by_x, box.bottom * by_y), 1)
