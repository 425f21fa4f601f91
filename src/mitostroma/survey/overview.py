"""A whole slide in one small picture, which tells where to look closer."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.raster import LABEL_MPP
from mitostroma.slides import GLASS, Slide
from mitostroma.survey.filters import Mask, shrunk

_USUAL_PX = 1024  # The picture's longer side has about this many pixels, which is enough to judge the light.
_USUAL_MPP, _MOST_PX = 16.0, 4096  # A large slide gets more, up to a limit, so that strokes of pen show.
_PIECE_PX = 512  # It is read in pieces this wide, and damage is noted for each.
_CLOSE_UP_UM = 128  # A close-up is a square this wide.
_LEAST_COVER = 0.8  # It is taken where the mask covers this share of the most that it covers anywhere.


@dataclass(frozen=True)
class LowPower:
    slide: Slide
    rgb: Rgb
    mpp: float
    extent: PixelBox
    damaged: list[PixelBox]  # the pieces that hold unreadable pixels

    @classmethod
    def of(cls, slide: Slide) -> Self:
        side_um = max(slide.width_px, slide.height_px) * slide.mpp
        least_mpp = max(LABEL_MPP, min(side_um / _USUAL_PX, _USUAL_MPP), side_um / _MOST_PX)
        mpp = 2.0 ** math.ceil(math.log2(least_mpp))
        extent = slide.extent(mpp)
        rgb, damaged = np.empty((extent.height, extent.width, 3), np.uint8), []
        for piece in extent.pieces(_PIECE_PX):
            rgb[piece.slices], unreadable = slide.read_marked(piece, mpp)
            damaged += [] if unreadable is None else [piece]
        return cls(slide, rgb, mpp, extent, damaged)

    def reduced(self) -> Rgb:
        return shrunk(self.rgb, min(math.ceil(max(self.rgb.shape[:2]) / _USUAL_PX), *self.rgb.shape[:2]))

    def close_ups(self, where: Mask, mpp: float, *, count: int) -> list[Rgb]:
        """Return squares of the slide from all over a mask, which spans the slide on a grid of its own."""
        width_um, height_um = self.slide.width_px * self.slide.mpp, self.slide.height_px * self.slide.mpp
        size = [max(int(side / _CLOSE_UP_UM), 1) for side in (width_um, height_um)]
        share = cv2.resize(where.view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
        places = np.argwhere(share > _LEAST_COVER * share.max()) * (height_um / size[1], width_um / size[0])
        chosen = np.random.default_rng(0).permutation(places)[:count]
        whole = PixelBox(0, 0, max(int(width_um / mpp), 1), max(int(height_um / mpp), 1))
        side_px = round(_CLOSE_UP_UM / mpp)
        boxes = (PixelBox(round(x / mpp), round(y / mpp), side_px, side_px) for y, x in chosen.tolist())
        patches = (self.slide.read_marked(box.intersection(whole), mpp)[0] for box in boxes)
        return [patch for patch in patches if patch.size and patch.min() < GLASS]
