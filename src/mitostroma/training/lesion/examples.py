"""Crops for the lesion network, in which each cell of epithelium carries its image's label."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Lesion
from mitostroma.datasets import LESIONS_OF_LABEL, Sample
from mitostroma.geometry import Points, Rgb
from mitostroma.training.augment import Tones
from mitostroma.training.lesion.network import STRIDE_PX
from mitostroma.training.run import Run
from mitostroma.training.store import ImageStore, Pixels, Stored, View
from mitostroma.training.tissue.wear import worn

SPOTS_PER_IMAGE = 64
LEAST_EPITHELIUM = (
    0.005  # of an image. Fields of stray specks would teach that single tumor cells are benign.
)
# Labs that give only carcinoma give small fields. Other images are cut as small at times, or the mirrored
# edge would tell of the class.
SMALL_FIELD_UM = (260, 460)
SMALL_FIELD_SHARE = 0.3
JOINED_SHARE = 0.15  # of crops show two images side by side, as lesions lie on a slide
LAB_POWER = 0.6  # of its cases: a small lab is seen often, but not learnt by heart
TWO_SIDED_FACTOR = (
    4  # carcinoma from a lab that also gives other lesions teaches most, since only the class differs
)
MOST_HEAD_START = 1.2

Floats = NDArray[np.float32]
# With each cell's weight, and a 1 for each class that it may be followed by its lab's head start.
Example = tuple[Rgb, Floats, Floats]


@dataclass(frozen=True)
class Source:
    sample: Sample
    mpp: float
    pixels: Stored  # red, green, blue, and 255 on epithelium
    spots_px: Points  # on epithelium, to centre crops on


class Examples:
    def __init__(self, run: Run, *, mpp: float, stain_variation: float) -> None:
        self._run, self._mpp, self._stain_variation = run, mpp, stain_variation
        self._store, self._tones = ImageStore(run.scratch), Tones()
        # By label, then by cohort.
        self.sources: dict[str, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))

    def add(self, sample: Sample, rgb: Rgb, mpp: float, epithelium: Pixels) -> None:
        """Keep an image, of which `epithelium` is a map from 0 to 255."""
        width = rgb.shape[1]
        places = np.flatnonzero(epithelium > 127)
        if len(places) <= LEAST_EPITHELIUM * epithelium.size:
            return
        chosen = self._run.random("spots", sample.image.name).choice(places, SPOTS_PER_IMAGE)
        spots_px = np.column_stack([chosen % width, chosen // width]).astype(float)
        self._tones.learn(sample, rgb)
        source = Source(sample, mpp, self._store.add(np.dstack([rgb, epithelium])), spots_px)
        self.sources[sample.label or ""][sample.cohort].append(source)

    def batch(
        self, count: int, side_px: int, shares: dict[str, float], random: np.random.Generator
    ) -> Example:
        odds = self._odds(shares)

        def crop() -> Example:
            label, cohort = list(odds)[
                random.choice(len(odds), p=np.divide([*odds.values()], sum(odds.values())))
            ]
            group = self.sources[label][cohort]
            rgb, weights, allowed = self._crop(group[random.integers(len(group))], side_px, random)
            return rgb, weights, np.dstack([allowed, np.full_like(weights, _head_start(odds, cohort))])

        drawn = [
            _joined(crop(), crop(), random) if random.random() < JOINED_SHARE else crop()
            for _ in range(count)
        ]
        rgb, weights, allowed = map(np.stack, zip(*drawn, strict=True))
        return rgb, weights, allowed

    def _odds(self, shares: dict[str, float]) -> dict[tuple[str, str], float]:
        """Return them by label and cohort."""
        two_sided = {
            cohort for label in self.sources if not _may_invade(label) for cohort in self.sources[label]
        }
        odds: dict[tuple[str, str], float] = {}
        for label, cohorts in self.sources.items():
            sizes = {
                cohort: len({source.sample.case for source in group}) ** LAB_POWER
                * (TWO_SIDED_FACTOR if cohort in two_sided else 1)
                for cohort, group in cohorts.items()
            }
            odds |= {
                (label, cohort): shares[label] * size / sum(sizes.values()) for cohort, size in sizes.items()
            }
        return odds

    def _crop(self, source: Source, side_px: int, random: np.random.Generator) -> Example:
        zoom_out = self._mpp / source.mpp * float(np.exp(random.uniform(-0.25, 0.25)))
        pixels = self._store.read(source.pixels)
        centre_px = source.spots_px[random.integers(SPOTS_PER_IMAGE)]
        centre_px = centre_px + random.uniform(-0.3, 0.3, 2) * side_px * zoom_out
        size_px = np.array(pixels.shape[1::-1])
        if random.random() < SMALL_FIELD_SHARE:
            field_px = np.minimum(random.uniform(*SMALL_FIELD_UM, 2) / source.mpp, size_px).astype(int)
            left, top = (centre_px - field_px / 2).clip(0, size_px - field_px).astype(int)
            pixels = pixels[top : top + field_px[1], left : left + field_px[0]]
            centre_px, size_px = centre_px - (left, top), field_px
        inset_px = np.minimum(0.4 * side_px * zoom_out, size_px / 2)
        x, y = centre_px.clip(inset_px, size_px - inset_px)
        view = View(x, y, side_px, zoom_out, random.uniform(0, 360), random.random() < 0.5)
        cut = view.cut(pixels, interpolation=cv2.INTER_LINEAR)
        rgb = np.asarray(cv2.cvtColor(cut, cv2.COLOR_RGBA2RGB), np.uint8)
        rgb = worn(
            rgb, self._tones.densities(source.sample, random), random, self._stain_variation, self._mpp
        )
        cells = (side_px // STRIDE_PX,) * 2
        weights = cv2.resize(cut[..., 3], cells, interpolation=cv2.INTER_AREA) / np.float32(255)
        weights /= np.sqrt(
            max(weights.mean(), 0.01)
        )  # so that a few small ducts count beside a sheet of tumor
        may_be = [kind in LESIONS_OF_LABEL[source.sample.label or ""] for kind in Lesion.rows()]
        allowed = np.broadcast_to(np.array(may_be, np.float32), (*cells, len(may_be)))
        return rgb, weights, allowed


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


def _joined(left: Example, right: Example, random: np.random.Generator) -> Example:
    cells = len(left[1])
    seam = int(random.integers(cells // 3, cells - cells // 3 + 1))
    rgb, weights, allowed = right
    kept_rgb, kept_weights, kept_allowed = left
    return (
        np.hstack([kept_rgb[:, : seam * STRIDE_PX], rgb[:, seam * STRIDE_PX :]]),
        np.hstack([kept_weights[:, :seam], weights[:, seam:]]),
        np.hstack([kept_allowed[:, :seam], allowed[:, seam:]]),
    )
