"""Crops for the tissue network, labelled by masks, whole-tile classes and the cells around mitoses."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.datasets import MITOSIS, TISSUE_OF_LABEL, Sample, read_image, read_mask, read_points
from mitostroma.geometry import Points, Rgb
from mitostroma.training.augment import Tones, rescan, restain
from mitostroma.training.run import Run
from mitostroma.training.store import ImageStore, Pixels, Stored, View
from mitostroma.training.tissue.network import STRIDE_PX

CROP_PX = 128
DISC_RADIUS_UM = 15  # around a mitosis, taken as epithelium
EMPTY_FROM_UM = 22  # a clear space this wide is a fat cell, a lumen or glass
SPOTS_PER_IMAGE = 64

Kind = Literal["mask", "tile", "disc", "patch", "guess"]
Example = tuple[Rgb, Pixels]  # with a `Tissue` value per output cell
Item = TypeVar("Item")


@dataclass(frozen=True)
class Source:
    sample: Sample
    mpp: float
    rgb: Stored
    labels: Stored
    spots_px: Points  # labelled places to centre crops on


def kind_of(sample: Sample) -> Kind | None:
    if sample.mask:
        return "mask"
    if sample.label:
        return "tile" if sample.label in TISSUE_OF_LABEL else "patch" if sample.label == MITOSIS else None
    return "disc" if sample.points else "guess"


def read_labels(sample: Sample, shape: tuple[int, ...], mpp: float) -> Pixels:
    """Return a `Tissue` value for each pixel of the sample's image, resampled to `shape` at `mpp`."""
    height, width = shape[:2]
    if sample.mask:
        return np.asarray(
            cv2.resize(read_mask(sample), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        )
    labels = np.full((height, width), TISSUE_OF_LABEL.get(sample.label or "", Tissue.NONE), np.uint8)
    centres_px = read_points(sample)[0] * sample.mpp / mpp if sample.points else np.zeros((0, 2))
    for x, y in [(width / 2, height / 2)] if sample.label == MITOSIS else centres_px:
        cv2.circle(labels, (int(x), int(y)), round(DISC_RADIUS_UM / mpp), int(Tissue.EPITHELIUM), cv2.FILLED)
    return labels


def _find_empty(rgb: Rgb, mpp: float) -> NDArray[np.bool_]:
    darkest = rgb.min(axis=2)
    clear = darkest > max(np.percentile(darkest[::4, ::4], 99.5) - 20, 200)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(EMPTY_FROM_UM / mpp) | 1,) * 2)
    return np.asarray(cv2.morphologyEx(clear.astype(np.uint8), cv2.MORPH_OPEN, disc), bool)


def _pick(items: Sequence[Item], random: np.random.Generator) -> Item:
    return items[int(random.integers(len(items)))]


def _two_by_two(draw: Callable[[], Example]) -> Example:
    rgb, labels = (
        np.vstack([np.hstack(four[:2]), np.hstack(four[2:])])
        for four in zip(*(draw() for _ in range(4)), strict=True)
    )
    return rgb, labels


class Examples:
    def __init__(self, run: Run, *, mpp: float, stain_variation: float) -> None:
        self._run, self._mpp, self._stain_variation = run, mpp, stain_variation
        self.store = ImageStore(run.scratch)
        self._tones = Tones()
        self.unmasked: list[Source] = []  # fields that a network may label by itself
        # By kind, then by class (tiles) or case, so that neither a large class nor a large case dominates.
        self.sources: dict[Kind, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))

    def add(self, sample: Sample, kind: Kind) -> None:
        mpp = max(sample.mpp, 0.8 * self._mpp)  # a little finer, so that turning it loses no detail
        rgb = read_image(sample, mpp)
        self._tones.learn(sample, rgb)
        stored = self.store.add(rgb)
        source = Source(sample, mpp, stored, stored, np.zeros((0, 2)))
        if kind in ("disc", "guess"):
            self.unmasked.append(source)
        self.label(source, kind, read_labels(sample, rgb.shape, mpp))

    def label(self, source: Source, kind: Kind, labels: Pixels) -> None:
        places = np.flatnonzero(labels)
        if len(places) == 0:
            return
        height, width = labels.shape
        spots_px = np.array([[width / 2, height / 2]])
        if kind not in ("tile", "patch") or min(height, width) * source.mpp > CROP_PX * self._mpp:
            chosen = self._run.random("spots", source.sample.image.name).choice(places, SPOTS_PER_IMAGE)
            spots_px = np.column_stack([chosen % width, chosen // width]).astype(float)
        if kind in (
            "mask",
            "guess",
        ):  # masks leave clear spaces unlabelled, which a network fills with stroma
            empty = _find_empty(self.store.read(source.rgb), source.mpp)
            labels = np.where(empty & ((labels == 0) | (kind == "guess")), np.uint8(Tissue.OTHER), labels)
        group = source.sample.label if kind == "tile" else source.sample.case
        self.sources[kind][group or ""].append(
            replace(source, labels=self.store.add(labels), spots_px=spots_px)
        )

    def batch(self, count: int, shares: dict[Kind, float], random: np.random.Generator) -> Example:
        """Return stacked crops: whole ones from large images, and collages of small or sparsely labelled."""
        shares = {kind: share for kind, share in shares.items() if self.sources[kind]}
        small: dict[Kind, float] = {
            kind: share for kind, share in shares.items() if kind not in ("mask", "guess")
        }
        # Masks join the collages too, or their seams would tell of the class.
        small["mask"] = shares.get("mask", 0) / 8

        def choose(among: dict[Kind, float]) -> Kind:
            odds = np.array(list(among.values()))
            return list(among)[random.choice(len(odds), p=odds / odds.sum())]

        def draw() -> Example:
            kind = choose(shares)
            if kind in ("mask", "guess"):
                return self._piece(kind, CROP_PX, random)
            return _two_by_two(lambda: self._piece(choose(small), CROP_PX // 2, random))

        rgb, labels = zip(*(draw() for _ in range(count)), strict=True)
        return np.stack(rgb), np.stack(labels)

    def _piece(self, kind: Kind, side_px: int, random: np.random.Generator) -> Example:
        group = _pick(list(self.sources[kind].values()), random)
        source = _pick(group, random)
        zoom_out = float(np.exp(random.uniform(-0.25, 0.25)))
        if kind == "patch":  # too small to fill a piece alone
            rgb, labels = _two_by_two(lambda: self._cut(_pick(group, random), side_px // 2, zoom_out, random))
        elif side_px < CROP_PX and random.random() < 0.25:
            rgb, labels = _two_by_two(lambda: self._cut(source, side_px // 2, zoom_out, random))
        else:
            rgb, labels = self._cut(source, side_px, zoom_out, random)
        rgb = restain(rgb, self._tones.densities(source.sample, random), random, self._stain_variation)
        return rescan(rgb, random, max_blur_px=0.9), labels

    def _cut(self, source: Source, side_px: int, zoom_out: float, random: np.random.Generator) -> Example:
        zoom_out *= self._mpp / source.mpp
        reach_px = min(side_px * zoom_out, source.rgb.width_px / 2, source.rgb.height_px / 2) / 4
        x, y = source.spots_px[random.integers(len(source.spots_px))] + random.uniform(-reach_px, reach_px, 2)
        view = View(x, y, side_px, zoom_out, random.uniform(0, 360), random.random() < 0.5)
        cells = replace(view, side_px=side_px // STRIDE_PX, zoom_out=zoom_out * STRIDE_PX)
        labels = self.store.crop(source.labels, cells, interpolation=cv2.INTER_NEAREST)
        return self.store.crop(source.rgb, view), labels
