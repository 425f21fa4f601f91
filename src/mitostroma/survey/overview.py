"""A whole slide in one small picture, which tells where to look closer."""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.raster import LABEL_MPP
from mitostroma.slides import GLASS, Slide

_USUAL_PX, _MOST_PX = 1024, 4096  # a side
_USUAL_MPP = 16.0
_PIECE_PX = 512
_CLOSE_UP_UM = 128
_FLAT = 2  # 8-bit levels


@dataclass(frozen=True)
class Overview:
    slide: Slide
    rgb: Rgb
    mpp: float
    damaged: list[PixelBox]  # the pieces that hold unreadable pixels

    @classmethod
    def of(cls, slide: Slide) -> Self:
        side_um = max(slide.width_px, slide.height_px) * slide.mpp
        least_mpp = max(LABEL_MPP, min(side_um / _USUAL_PX, _USUAL_MPP), side_um / _MOST_PX)
        mpp = 2.0 ** math.ceil(math.log2(least_mpp))
        extent = slide.extent(mpp)
        rgb, damaged = np.empty((extent.height, extent.width, 3), np.uint8), []
        for piece in map(extent.intersection, extent.tiles(_PIECE_PX)):
            rgb[piece.slices], unreadable = slide.read_marked(piece, mpp)
            damaged += [] if unreadable is None else [piece]
        return cls(slide, rgb, mpp, damaged)

    @property
    def extent(self) -> PixelBox:
        return PixelBox(0, 0, self.rgb.shape[1], self.rgb.shape[0])

    def reduced(self, most_px: int) -> Self:
        by = min(math.ceil(max(self.rgb.shape[:2]) / most_px), *self.rgb.shape[:2])
        rgb = cv2.resize(self.rgb, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA)
        return replace(self, rgb=np.asarray(rgb, np.uint8), mpp=self.mpp * by)

    def close_ups(self, where: NDArray[np.bool_], mpp: float, *, count: int) -> list[Rgb]:
        """Return squares of the slide from all over a mask, which spans the slide on a grid of its own."""
        width_um, height_um = self.slide.width_px * self.slide.mpp, self.slide.height_px * self.slide.mpp
        size = [max(int(side / _CLOSE_UP_UM), 1) for side in (width_um, height_um)]
        share = cv2.resize(where.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
        places = np.argwhere(share > 0.8 * share.max()) * (height_um / size[1], width_um / size[0])
        chosen = np.random.default_rng(0).permutation(places)[:count]
        whole = PixelBox(0, 0, max(int(width_um / mpp), 1), max(int(height_um / mpp), 1))
        side_px = round(_CLOSE_UP_UM / mpp)
        boxes = (PixelBox(round(x / mpp), round(y / mpp), side_px, side_px) for y, x in chosen.tolist())
        patches = (self.slide.read_marked(box.intersection(whole), mpp)[0] for box in boxes)
        return [patch for patch in patches if patch.size and patch.min() < GLASS]


def flat_pixels(rgb: Rgb) -> NDArray[np.bool_]:
    """Return which pixels lie amid five by five without detail. A slope is none."""
    green = cv2.blur(cv2.extractChannel(rgb, 1), (2, 2))
    detail = cv2.absdiff(green, cv2.blur(green, (5, 5)))
    return np.asarray(cv2.dilate(detail, np.ones((5, 5), np.uint8)) <= _FLAT)
