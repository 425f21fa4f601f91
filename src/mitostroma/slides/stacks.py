"""Comparing the images of one file: which show the same tissue, and which of those is in focus."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox
from mitostroma.slides.pyramid import Level, Pyramid

_WINDOW_PX = 256
_LATTICES = (5, 20)  # windows a side: the second is for sparse tissue
_ENOUGH_WINDOWS = 16
_CELLS = 16  # a side of a window: coarse enough to be the same out of focus
_FLAT = 1.5  # the standard deviation of glass
_ALIKE = 0.6  # a correlation
_OVERVIEW_PIXELS = 20_000_000


def show_the_same(larger: Pyramid, smaller: Pyramid, downsample: float) -> bool:
    """Tell another plane or level from another scene. `downsample` is from `larger`'s full resolution."""
    level = larger.stored_levels[-1]
    ratio = downsample / level.downsample
    width = min(int(level.width_px / ratio), smaller.levels[0].width_px)
    height = min(int(level.height_px / ratio), smaller.levels[0].height_px)
    window_px = max(round(_WINDOW_PX / ratio), 2 * _CELLS)
    votes: list[bool] = []
    for box in dict.fromkeys(box for count in _LATTICES for box in _lattice(width, height, window_px, count)):
        if len(votes) == _ENOUGH_WINDOWS:
            break
        same_box = box.scaled(ratio).intersection(level.extent)
        first, second = (
            cv2.resize(green, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA).ravel()
            for green in (_green(larger, level, same_box), _green(smaller, smaller.levels[0], box))
        )
        if max(spreads := (first.std(), second.std())) > 2 * _FLAT:
            votes.append(min(spreads) > _FLAT / 4 and np.corrcoef(first, second)[0, 1] > _ALIKE)
    return sum(votes) >= 0.7 * len(votes)


def sharpest(planes: Sequence[Pyramid]) -> int:
    """Return the index of the plane with the most fine detail, at places where there is tissue."""
    boxes = _on_tissue(planes[len(planes) // 2])

    def detail(plane: Pyramid) -> float:
        # The blur keeps noise from passing for detail.
        greens = (cv2.GaussianBlur(_green(plane, plane.levels[0], box), (0, 0), 1) for box in boxes)
        return sum(float(np.abs(cv2.Laplacian(green, -1)).mean()) for green in greens)

    return int(np.argmax([detail(plane) for plane in planes]))


def _on_tissue(pyramid: Pyramid) -> list[PixelBox]:
    full, coarsest = pyramid.levels[0], pyramid.levels[-1]
    anywhere = _lattice(full.width_px, full.height_px, _WINDOW_PX, 8)
    if coarsest.width_px * coarsest.height_px > _OVERVIEW_PIXELS:
        return anywhere
    size = [max(side // _WINDOW_PX, 1) for side in (full.width_px, full.height_px)]
    green = cv2.resize(_green(pyramid, coarsest, coarsest.extent), size, interpolation=cv2.INTER_AREA)
    places = np.argwhere((green > 30) & (green < np.percentile(green, 90) - 20))  # black was not scanned
    return [
        PixelBox(column * _WINDOW_PX, row * _WINDOW_PX, _WINDOW_PX, _WINDOW_PX).intersection(full.extent)
        for row, column in places[:: len(places) // _ENOUGH_WINDOWS + 1].tolist()
    ] or anywhere


def _lattice(width_px: int, height_px: int, window_px: int, count: int) -> list[PixelBox]:
    width, height = (max(min(window_px, side), 1) for side in (width_px, height_px))
    shares = (np.arange(count) + 0.5) / count
    return [
        PixelBox(int(x * (width_px - width)), int(y * (height_px - height)), width, height)
        for y in shares
        for x in shares
    ]


def _green(pyramid: Pyramid, level: Level, box: PixelBox) -> NDArray[np.float32]:
    return pyramid.read(level, box)[0][..., 1].astype(np.float32)
