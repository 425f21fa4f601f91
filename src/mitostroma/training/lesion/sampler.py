"""Crops for the lesion network, in which each cell of epithelium carries its image's label."""

from collections import defaultdict
from functools import cached_property

import cv2
import numpy as np

from mitostroma.classes import Lesion
from mitostroma.datasets import LESIONS_OF_LABEL, Sample
from mitostroma.geometry import Rgb
from mitostroma.training.dense import DenseSampler, Example, Shares, StoredImage, pick
from mitostroma.training.lesion.network import STRIDE_PX
from mitostroma.training.run import Run
from mitostroma.training.store import Pixels, View

SPOTS_PER_IMAGE = 64
# The share of an image. Fields of stray specks would teach that single tumor cells are benign.
LEAST_EPITHELIUM = 0.005
# Labs that give only carcinoma give small fields. Other images are cut as small at times, or the mirrored
# edge would tell of the class.
SMALL_FIELD_UM = (260, 460)
SMALL_FIELD_SHARE = 0.3
JOINED_SHARE = 0.15  # of crops show two images side by side, as lesions lie on a slide
LAB_POWER = 0.6  # of its cases: a small lab is seen often, but not learnt by heart
# Carcinoma from a lab that also gives other lesions teaches most, since only the class differs.
TWO_SIDED_FACTOR = 4
MOST_HEAD_START = 1.2


class LesionSampler(DenseSampler):
    """A cell's targets are its weight, its lab's head start, and a 1 for each class that it may be."""

    def __init__(self, run: Run, shares: Shares, *, mpp: float, stain_variation: float) -> None:
        super().__init__(run, shares, mpp=mpp, stain_variation=stain_variation)
        # By label, then by cohort.
        self.images: dict[str, dict[str, list[StoredImage]]] = defaultdict(lambda: defaultdict(list))

    def add(self, sample: Sample, rgb: Rgb, epithelium: Pixels) -> None:
        """Keep an image, with the map `epithelium`, from 0 to 255, as its fourth channel."""
        places_px = np.argwhere(epithelium > 127)[:, ::-1].astype(float)
        if len(places_px) <= LEAST_EPITHELIUM * epithelium.size:
            return
        spots_px = self._run.random("spots", sample.image.name).choice(places_px, SPOTS_PER_IMAGE)
        self._tones.learn(sample, rgb)
        image = StoredImage(sample, self._mpp, self.store.add(np.dstack([rgb, epithelium])), spots_px)
        self.images[sample.label or ""][sample.cohort].append(image)

    def _draw(self, side_px: int, mpp: float, random: np.random.Generator) -> Example:
        if random.random() >= JOINED_SHARE:
            return self._crop(side_px, mpp, random)
        left, right = (self._crop(side_px, mpp, random) for _ in range(2))
        cells = side_px // STRIDE_PX
        seam = random.integers(cells // 3, cells - cells // 3 + 1)
        for own, other, end in zip(right, left, (seam * STRIDE_PX, seam), strict=True):
            own[:, :end] = other[:, :end]
        return right

    @cached_property
    def _odds(self) -> dict[tuple[str, str], float]:
        """By label and cohort."""
        two_sided = {lab for label, labs in self.images.items() if not _may_invade(label) for lab in labs}
        odds = {}
        for label, cohorts in self.images.items():
            sizes = {
                cohort: len({image.sample.case for image in group}) ** LAB_POWER
                * (TWO_SIDED_FACTOR if cohort in two_sided else 1)
                for cohort, group in cohorts.items()
            }
            for cohort, size in sizes.items():
                odds[label, cohort] = self.shares[label] * size / sum(sizes.values())
        return odds

    def _crop(self, side_px: int, mpp: float, random: np.random.Generator) -> Example:
        label, cohort = pick(list(self._odds), random, list(self._odds.values()))
        image = pick(self.images[label][cohort], random)
        zoom_out = mpp / image.mpp * float(np.exp(random.uniform(-0.25, 0.25)))
        pixels = self.store.read(image.pixels)
        centre_px = image.spots_px[random.integers(SPOTS_PER_IMAGE)]
        centre_px = centre_px + random.uniform(-0.3, 0.3, 2) * side_px * zoom_out
        size_px = image.pixels.size_px
        if random.random() < SMALL_FIELD_SHARE:
            field_px = np.minimum(random.uniform(*SMALL_FIELD_UM, 2) / image.mpp, size_px).astype(int)
            left, top = (centre_px - field_px / 2).clip(0, size_px - field_px).astype(int)
            pixels = pixels[top : top + field_px[1], left : left + field_px[0]]
            centre_px, size_px = centre_px - (left, top), field_px
        inset_px = np.minimum(0.4 * side_px * zoom_out, size_px / 2)
        x, y = centre_px.clip(inset_px, size_px - inset_px)
        view = View(x, y, side_px, zoom_out, random.uniform(0, 360), random.random() < 0.5)
        cut = view.cut(pixels, interpolation=cv2.INTER_LINEAR)
        rgb = self._worn(np.ascontiguousarray(cut[..., :3]), image.sample, mpp, random)
        cells = (side_px // STRIDE_PX,) * 2
        weights = cv2.resize(cut[..., 3], cells, interpolation=cv2.INTER_AREA) / np.float32(255)
        weights /= np.sqrt(max(weights.mean(), 0.01))  # so that a few small ducts count beside a sheet
        may_be = (kind in LESIONS_OF_LABEL[label] for kind in Lesion.rows())
        of_image = [_head_start(self._odds, cohort), *may_be]
        return rgb, np.dstack([weights, np.full((*cells, len(of_image)), of_image, np.float32)])


def _may_invade(label: str) -> bool:
    return Lesion.INVASIVE in LESIONS_OF_LABEL[label]


def _head_start(odds: dict[tuple[str, str], float], cohort: str) -> float:
    """Return the log odds that a crop of this lab is invasive.

    They are added to the network's logit while it learns, so that it gains less from knowing a lab's look.
    """
    invasive, other = (
        sum(value for (label, lab), value in odds.items() if lab == cohort and _may_invade(label) == side)
        for side in (True, False)
    )
    return float(np.clip(np.log((invasive + 1e-9) / (other + 1e-9)), -MOST_HEAD_START, MOST_HEAD_START))
