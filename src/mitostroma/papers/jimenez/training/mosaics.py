"""The U-Net's training images: small patches side by side, since a large one is nearly all background."""

import math

import cv2
import numpy as np
from pydantic import Field

from mitostroma.papers.jimenez.training.fields import LOOKALIKE_BIT, MITOSIS_BIT
from mitostroma.papers.jimenez.training.masks import derive_masks
from mitostroma.papers.jimenez.training.patches import Patches, tinted
from mitostroma.strict import Strict
from mitostroma.training.store import Pixels, View, side_by_side

IMAGE_PX = 128


class Mosaics(Strict):
    """The U-Net's settings that say how its images are made."""

    mosaic: int = Field(4, ge=1, le=4)  # patches to a side of an image; `shift_px` is divided by it
    shift_px: int = Field(24, ge=0, le=56)  # without it the network learns that the mitosis is in the middle
    mirror: bool = True  # with turns by any angle
    color_jitter: float = Field(0.05, ge=0, le=0.2)
    zoom_jitter: float = Field(0.2, ge=0, le=0.5)
    focus_jitter: float = Field(0.7, ge=0, le=1)

    def only_shifted(self) -> "Mosaics":
        unvaried = dict.fromkeys(("mirror", "color_jitter", "zoom_jitter", "focus_jitter"), False)
        return self.model_copy(update=unvaried)

    def cut(self, patches: Patches, random: np.random.Generator) -> Pixels:
        """Return (images, rows, columns, 4), the last channel with a bit per mask."""
        side_px, shift_px = math.ceil(IMAGE_PX / self.mosaic), self.shift_px // self.mosaic
        patches = patches[random.permutation(len(patches))]  # or a place in the image would tell the class
        surroundings = patches.cut(side_px + 2 * shift_px)
        for patch in np.flatnonzero(~patches.is_mitosis):
            _mark_non_mitosis(surroundings[patch], patches.fields[0].mpp)
        pieces = np.array([self._varied(each, side_px, shift_px, random) for each in surroundings])
        return side_by_side(pieces, self.mosaic)[:, :IMAGE_PX, :IMAGE_PX]

    def _varied(self, patch: Pixels, side_px: int, shift_px: int, random: np.random.Generator) -> Pixels:
        x_px, y_px = len(patch) / 2 + random.integers(-shift_px, shift_px + 1, 2)
        angle_deg, mirror = (random.uniform(0, 360), random.random() < 0.5) if self.mirror else (0, False)
        zoom_out = math.exp(self.zoom_jitter * random.uniform(-1, 1))
        view = View(x_px, y_px, side_px, zoom_out, angle_deg, mirror)
        piece, sharpening = view.cut(patch), self.focus_jitter * random.uniform(-1, 1)
        blurred = cv2.GaussianBlur(piece, (5, 5), 1)
        piece = np.asarray(cv2.addWeighted(piece, 1 + sharpening, blurred, -sharpening, 0))
        piece = tinted(piece, self.color_jitter, random)
        piece[..., 3] = view.cut(patch[..., 3], interpolation=cv2.INTER_NEAREST)
        return piece


def _mark_non_mitosis(patch: Pixels, mpp: float) -> None:
    """Give a false candidate a mask as a look-alike has, or the second map learns to stay empty."""
    bits = patch[..., 3]
    if not (bits & LOOKALIKE_BIT).any():
        cell = derive_masks(patch[..., :3], np.full((1, 2), len(patch) / 2), mpp=mpp)
        bits[cell & (bits != MITOSIS_BIT)] = LOOKALIKE_BIT
