"""The U-Net's training images: small patches side by side, since a large one is nearly all background."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mitostroma.papers.jimenez.training.fields import LOOKALIKE_BIT, MITOSIS_BIT
from mitostroma.papers.jimenez.training.masks import derive_masks
from mitostroma.papers.jimenez.training.patches import Patches, tinted
from mitostroma.training.store import Pixels, View

IMAGE_PX = 128


@dataclass(frozen=True, kw_only=True)
class Mosaics:
    across: int  # patches to a side of an image
    shift_px: int = 0  # of a patch that fills the image; smaller ones move in proportion
    turn: bool = False  # by any angle, and mirror
    zoom: float = 0
    focus: float = 0
    color: float = 0

    def cut(self, patches: Patches, random: np.random.Generator) -> Pixels:
        """Return (images, rows, columns, 4), the last channel with a bit per mask."""
        side_px, shift_px = math.ceil(IMAGE_PX / self.across), self.shift_px // self.across
        patches = patches[random.permutation(len(patches))]  # or a place in the image would tell the class
        surroundings = patches.cut(side_px + 2 * shift_px)
        for patch in np.flatnonzero(~patches.is_mitosis):
            _mark_non_mitosis(surroundings[patch], patches.fields[0].mpp)
        pieces = np.array([self._varied(each, side_px, shift_px, random) for each in surroundings])
        grid = pieces.reshape(-1, self.across, self.across, *pieces.shape[1:]).swapaxes(2, 3)
        return grid.reshape(len(grid), -1, self.across * side_px, 4)[:, :IMAGE_PX, :IMAGE_PX]

    def _varied(self, patch: Pixels, side_px: int, shift_px: int, random: np.random.Generator) -> Pixels:
        x_px, y_px = len(patch) / 2 + random.integers(-shift_px, shift_px + 1, 2)
        angle_deg, mirror = (random.uniform(0, 360), random.random() < 0.5) if self.turn else (0, False)
        view = View(x_px, y_px, side_px, math.exp(self.zoom * random.uniform(-1, 1)), angle_deg, mirror)
        piece, sharpening = view.cut(patch), self.focus * random.uniform(-1, 1)
        blurred = cv2.GaussianBlur(piece, (5, 5), 1)
        piece = np.asarray(cv2.addWeighted(piece, 1 + sharpening, blurred, -sharpening, 0))
        piece = tinted(piece, self.color, random)
        piece[..., 3] = view.cut(patch[..., 3], interpolation=cv2.INTER_NEAREST)
        return piece


def _mark_non_mitosis(patch: Pixels, mpp: float) -> None:
    """Give a false candidate a mask as a look-alike has, or the second map learns to stay empty."""
    bits = patch[..., 3]
    if not (bits & LOOKALIKE_BIT).any():
        cell = derive_masks(patch[..., :3], np.full((1, 2), len(patch) / 2), mpp=mpp)
        bits[cell & (bits != MITOSIS_BIT)] = LOOKALIKE_BIT
