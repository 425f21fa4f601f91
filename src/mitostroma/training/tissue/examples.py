"""Crops for the tissue network, labelled by masks, whole-tile classes, mitoses and guesses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.datasets import (
    LOOKALIKE,
    MITOSIS,
    TISSUE_OF_LABEL,
    Sample,
    read_image,
    read_mask,
    read_points,
)
from mitostroma.geometry import Points, Rgb
from mitostroma.training.augment import Tones, rescan, restain
from mitostroma.training.run import Run
from mitostroma.training.store import ImageStore, Pixels, Stored, View
from mitostroma.training.tissue.network import STRIDE_PX
from mitostroma.training.tissue.wear import worn

CROP_PX = 128
DISC_RADIUS_UM = 15  # around a mitosis, taken as epithelium
EMPTY_FROM_UM = 22  # a clear space this wide is a fat cell, a lumen or glass
SPOTS_PER_IMAGE = 96
BLENDED_SHARE = 0.1  # of whole crops get a part of another, or a seam would tell of a tile's classes
ONE_HOT = np.array([[255 * (value == row) for row in Tissue.rows()] for value in Tissue], np.uint8)

Kind = Literal["mask", "tile", "disc", "patch", "guess"]
KINDS: tuple[Kind, ...] = ("mask", "tile", "disc", "patch", "guess")  # the surest first
SMALL: tuple[Kind, ...] = ("tile", "patch")
Example = tuple[Rgb, Pixels]  # with each output cell's share of each class in 0–255; all 0 if unlabelled
Item = TypeVar("Item")


@dataclass(frozen=True)
class Source:
    sample: Sample
    kind: Kind
    mpp: float
    rgb: Stored
    targets: Stored  # as in an `Example`, at half of the image's size
    spots_px: Points  # labelled places to centre crops on
    labelled_um2: float

    @property
    def area_um2(self) -> float:
        return self.rgb.width_px * self.rgb.height_px * self.mpp**2


def kind_of(sample: Sample) -> Kind | None:
    if sample.mask:
        return "mask"
    if sample.label in TISSUE_OF_LABEL:
        return "tile"
    if sample.label in (MITOSIS, LOOKALIKE):
        return "patch" if sample.label == MITOSIS else None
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


def _pick(items: Sequence[Item], random: np.random.Generator, odds: Sequence[float] | None = None) -> Item:
    return items[random.choice(len(items), p=None if odds is None else np.divide(odds, sum(odds)))]


def _blended(below: Example, above: Example, random: np.random.Generator) -> Example:
    """Join two crops along a winding border. On collages of squares, a network learns straight borders."""
    noise = cv2.resize(random.standard_normal((4, 4)), (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC)
    opacity = (10 * (noise + 0.4)).clip(0, 1).astype(np.float32)
    cells = cv2.resize(opacity, below[1].shape[:2], interpolation=cv2.INTER_AREA)
    rgb, targets = (
        np.asarray(cv2.blendLinear(first, second, 1 - share, share), np.uint8)
        for first, second, share in zip(below, above, (opacity, cells), strict=True)
    )
    return rgb, targets


class Examples:
    def __init__(self, run: Run, *, mpp: float, stain_variation: float) -> None:
        """Images are kept at `mpp`, unless they are coarser."""
        self._run, self._mpp, self._stain_variation = run, mpp, stain_variation
        self.wears = True  # a teacher only ever labels the images as they are, and is spared this
        self.store = ImageStore(run.scratch)
        self._tones = Tones()
        self.fields: list[Source] = []  # whose unlabelled parts a network may guess
        # By kind, then by cohort or a tile's class, then by case, so that no large one dominates.
        self.sources: dict[Kind, dict[str, dict[str, list[Source]]]] = {kind: {} for kind in KINDS}
        self._labelled_um2: dict[tuple[Kind, str], float] = defaultdict(float)

    def add(self, rows: Sequence[Sample], kind: Kind) -> None:
        """Take all the rows of one image. Where their labels overlap, the first counts."""
        sample = rows[0]
        mpp = max(sample.mpp, self._mpp)
        rgb = read_image(sample, mpp)
        self._tones.learn(sample, rgb)
        labels = np.zeros(rgb.shape[:2], np.uint8)
        for row in rows:
            labels = np.where(labels, labels, read_labels(row, rgb.shape, mpp))
        spots_px, labelled_um2 = self._spots(sample, labels), np.count_nonzero(labels) * mpp**2
        if kind not in SMALL:  # masks leave clear spaces unlabelled, which a network fills with stroma
            labels[_find_empty(rgb, mpp) & (labels == 0)] = Tissue.OTHER
        half = max(rgb.shape[1] // 2, 1), max(rgb.shape[0] // 2, 1)
        targets = self.store.add(np.asarray(cv2.resize(ONE_HOT[labels], half, interpolation=cv2.INTER_AREA)))
        source = Source(sample, kind, mpp, self.store.add(rgb), targets, spots_px, labelled_um2)
        if kind not in SMALL:
            self.fields.append(source)
        if labelled_um2:
            self._file(source)

    def add_guess(self, source: Source, probabilities: NDArray[np.float32]) -> None:
        """Fill what a field's labels leave open, and draw crops from all of it."""
        known = self.store.read(source.targets)
        left = (255 - known.sum(axis=2, keepdims=True, dtype=np.float32)).clip(0)
        guess = cv2.resize(probabilities, known.shape[1::-1], interpolation=cv2.INTER_AREA)
        filled = replace(source, targets=self.store.add((known + left * guess).astype(np.uint8)))
        if source.labelled_um2:
            same_case = self.sources[source.kind][source.sample.cohort][source.sample.case]
            same_case[[other.rgb for other in same_case].index(source.rgb)] = filled
        spots_px = self._spots(source.sample, probabilities.argmax(axis=2) + 1)
        self._file(replace(filled, kind="guess", spots_px=spots_px, labelled_um2=source.area_um2))

    def favor_whole_masks(self, factor: float) -> None:
        """Draw the cohorts whose masks cover most of their images so many times more often."""
        for cohort, cases in self.sources["mask"].items():
            sources = [source for same_case in cases.values() for source in same_case]
            if 2 * sum(source.labelled_um2 for source in sources) > sum(
                source.area_um2 for source in sources
            ):
                self._labelled_um2["mask", cohort] *= factor**2

    def batch(
        self, count: int, mpp: float, shares: dict[Kind, float], random: np.random.Generator
    ) -> Example:
        """Return stacked crops. Tiles and patches, too small to stand alone, are set into fields."""
        kinds = [kind for kind in KINDS if self.sources[kind]]
        whole = [kind for kind in kinds if kind in ("mask", "guess")] or kinds

        def draw() -> Example:
            kind = _pick(kinds, random, [shares[kind] for kind in kinds])
            crop = self._crop(kind, mpp, random)
            if kind not in SMALL and random.random() > BLENDED_SHARE:
                return crop
            return _blended(self._crop(_pick(whole, random), mpp, random), crop, random)

        rgb, targets = zip(*(draw() for _ in range(count)), strict=True)
        return np.stack(rgb), np.stack(targets)

    def _spots(self, sample: Sample, labels: NDArray[np.integer]) -> Points:
        """By the square root of each class's area, so that thin cords and small foci of necrosis are seen."""
        areas = np.bincount(labels.ravel())[labels.ravel()]
        odds = (labels.ravel() > 0) / np.sqrt(areas)
        if not odds.any():
            return np.zeros((0, 2))
        random = self._run.random("spots", sample.image.name)
        rows, columns = np.divmod(
            random.choice(len(odds), SPOTS_PER_IMAGE, p=odds / odds.sum()), labels.shape[1]
        )
        return np.column_stack([columns, rows]).astype(float)

    def _file(self, source: Source) -> None:
        sample = source.sample
        group = str(sample.label) if source.kind == "tile" else sample.cohort
        self.sources[source.kind].setdefault(group, {}).setdefault(sample.case, []).append(source)
        self._labelled_um2[source.kind, group] += source.labelled_um2

    def _crop(self, kind: Kind, mpp: float, random: np.random.Generator) -> Example:
        groups = list(self.sources[kind])
        group = _pick(groups, random, [self._labelled_um2[kind, group] ** 0.5 for group in groups])
        cases = list(self.sources[kind][group].values())
        same_case = _pick(cases, random, [len(case) ** 0.5 for case in cases])
        source = _pick(same_case, random)
        mpp *= float(np.exp(random.uniform(-0.25, 0.25)))
        side_px = min(source.rgb.width_px, source.rgb.height_px) * source.mpp / mpp
        across = 1 if side_px > 0.75 * CROP_PX else 2 if side_px > 0.3 * CROP_PX else 4
        pieces = [source, *(_pick(same_case, random) for _ in range(across**2 - 1))]
        rgb, targets = (
            np.vstack([np.hstack(cuts[row * across : (row + 1) * across]) for row in range(across)])
            for cuts in zip(
                *(self._cut(piece, CROP_PX // across, mpp, random) for piece in pieces), strict=True
            )
        )
        densities = self._tones.densities(source.sample, random)
        if self.wears:
            return worn(rgb, densities, random, self._stain_variation, mpp), targets
        return rescan(
            restain(rgb, densities, random, self._stain_variation), random, max_blur_px=0.9
        ), targets

    def _cut(self, source: Source, side_px: int, mpp: float, random: np.random.Generator) -> Example:
        zoom_out, size_px = mpp / source.mpp, np.array([source.rgb.width_px, source.rgb.height_px])
        inset_px = np.minimum(side_px * zoom_out / 4, size_px / 2)
        spot_px = source.spots_px[random.integers(len(source.spots_px))] + random.uniform(-inset_px, inset_px)
        x, y = spot_px.clip(inset_px, size_px - inset_px)
        view = View(x, y, side_px, zoom_out, random.uniform(0, 360), random.random() < 0.5)
        cells = replace(
            view, x_px=x / 2, y_px=y / 2, side_px=side_px // STRIDE_PX, zoom_out=zoom_out * STRIDE_PX / 2
        )
        targets = self.store.crop(source.targets, cells, interpolation=cv2.INTER_LINEAR)
        return self.store.crop(source.rgb, view), targets
