"""Crops for the tissue network, labelled by masks, marked nuclei, whole-tile classes, mitoses and guesses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Cell, Tissue
from mitostroma.datasets import LOOKALIKE, MITOSIS, NO_EPITHELIUM, TISSUE_OF_LABEL, Sample, read_image
from mitostroma.geometry import Points
from mitostroma.training.dense import DenseSampler, Example, Shares, StoredImage, pick
from mitostroma.training.run import Run
from mitostroma.training.store import Stored, View, side_by_side
from mitostroma.training.tissue.network import CELL_STRIDE_PX
from mitostroma.training.tissue.targets import (
    MAP_PLANES,
    NOT_EPITHELIUM,
    ONE_HOT,
    find_empty,
    read_labels,
    read_peaks,
)

SPOTS_PER_IMAGE = 96
BLENDED_SHARE = 0.1  # of whole crops get a part of another, or a seam would tell of a tile's classes
SCATTERED_SHARE = 0.2  # of crops with marked nuclei give only some of their cells to another crop
ENLARGEMENT, ENLARGED_SHARE = 1.5, 0.17  # of the same crops: see `_as_tumor_cells`
# Some crops shrink and half of those darken, or small-celled tumors pass for lymphocytes.
SHRUNK_SHARE, SHRINKING, DARKENING = 0.3, (1.15, 1.45), (1.1, 1.7)
WHOLE_MASKS_FACTOR = 8  # in the finish, since their borders are finer than any guess's
SCATTERED_RADIUS_UM = 7  # of each such cell
ZOOM_RANGE = 0.18  # as a logarithm. A wider one hides that a nucleus's size tells its class.
COHORT_POWER = 0.35  # of its labelled area: a small lab is seen often, but not learnt by heart
EASY_ODDS = 0.01  # of a place without epithelium where a teacher sees none, against 1 where it does

CropKind = Literal["mask", "cells", "tile", "no_epithelium", "disc", "patch", "guess"]
KINDS: tuple[CropKind, ...] = get_args(CropKind)  # surest first
SMALL: tuple[CropKind, ...] = ("tile", "patch")


@dataclass(frozen=True)
class TissueImage(StoredImage):
    kind: CropKind
    targets: Sequence[Stored]  # the map's planes and the cells', at half of the image's size
    labelled_um2: float
    odds: float = 1  # against the other images of its case

    @property
    def area_um2(self) -> float:
        return self.pixels.width_px * self.pixels.height_px * self.mpp**2


def crop_kind(sample: Sample) -> CropKind | None:
    if sample.mask:
        return "mask"
    if sample.cells:
        return "cells"
    if sample.label == NO_EPITHELIUM:
        return "no_epithelium"
    if sample.label in TISSUE_OF_LABEL:
        return "tile"
    if sample.label in (MITOSIS, LOOKALIKE):
        return "patch" if sample.label == MITOSIS else None
    return "disc" if sample.points else "guess"


def _blended(below: Example, above: Example, random: np.random.Generator) -> Example:
    """Join two crops along a winding border. On collages of squares, a network learns straight borders."""
    noise = cv2.resize(random.standard_normal((4, 4)), below[0].shape[:2], interpolation=cv2.INTER_CUBIC)
    return _laid_over(below, above, (10 * (noise + 0.4)).clip(0, 1).astype(np.float32))


def _scattered(below: Example, above: Example, mpp: float, random: np.random.Generator) -> Example:
    """Set single cells of any class into other tissue, so that a tumor cell is known without its nest."""
    peaks = np.ascontiguousarray(above[1][..., MAP_PLANES:-1].max(axis=2))
    centres = np.argwhere((peaks > 127) & (peaks >= cv2.dilate(peaks, np.ones((3, 3), np.uint8))))
    opacity = np.zeros(below[0].shape[:2], np.float32)
    chosen = random.permutation(centres)[: random.integers(5, 40)]
    for row, column in (CELL_STRIDE_PX * (chosen + 0.5)).astype(int):
        radius_px = round(SCATTERED_RADIUS_UM * random.uniform(0.8, 1.2) / mpp)
        cv2.circle(opacity, (int(column), int(row)), radius_px, 1, cv2.FILLED)
    return _laid_over(below, above, np.asarray(cv2.GaussianBlur(opacity, (0, 0), 1 / mpp), np.float32))


def _in_stain_of(below: Example, above: Example) -> Example:
    own, new = (
        np.percentile(rgb[::2, ::2], (2, 70), axis=(0, 1)).astype(np.float32) for rgb, _ in (above, below)
    )
    contrast = ((new[1] - new[0]) / (own[1] - own[0] + 1)).clip(0.6, 1.6)
    return (new[1] + contrast * (above[0] - own[1])).clip(0, 255).astype(np.uint8), above[1]


def _as_tumor_cells(enlarged: Example) -> Example:
    """Call enlarged lymphocytes epithelial. Lobular carcinoma looks so, and hardly any labels show it."""
    rgb, old = enlarged
    targets = np.zeros_like(old)
    targets[..., MAP_PLANES] = 255 * (old[..., MAP_PLANES + Cell.LYMPHOCYTE - 1] / 255) ** ENLARGEMENT**2
    targets[..., [0, -1]] = 255
    return rgb, targets


def _laid_over(below: Example, above: Example, opacity: NDArray[np.float32]) -> Example:
    cells = cv2.resize(opacity, below[1].shape[:2], interpolation=cv2.INTER_AREA)
    rgb, targets = (
        np.asarray(cv2.blendLinear(first, second, 1 - share, share), np.uint8)
        for first, second, share in zip(below, above, (opacity, cells), strict=True)
    )
    return rgb, targets


def _by_class(labels: NDArray[np.integer]) -> NDArray[np.float64]:
    """Return odds by the square root of each class's area, so that thin cords and small foci are seen."""
    return (labels > 0) / np.sqrt(np.bincount(labels.ravel()).clip(1))[labels]


class TissueSampler(DenseSampler):
    """Its targets have the planes that `targets` describes, all 0 where nothing is labelled."""

    def __init__(self, run: Run, shares: Shares, *, mpp: float, stain_variation: float) -> None:
        super().__init__(run, shares, mpp=mpp, stain_variation=stain_variation)
        self.fields: list[TissueImage] = []  # whose unlabelled parts a network may guess
        # By kind, then by cohort or a tile's class, then by case, so that no large one dominates.
        self.images: dict[CropKind, dict[str, dict[str, list[TissueImage]]]] = {kind: {} for kind in KINDS}
        self._labelled_um2: dict[tuple[CropKind, str], float] = defaultdict(float)

    def add(self, rows: Sequence[Sample], kind: CropKind) -> None:
        """Take all the rows of one image. Where their labels overlap, the first counts."""
        sample = rows[0]
        mpp = max(sample.mpp, self._mpp)
        rgb = read_image(sample, mpp)
        self._tones.learn(sample, rgb)
        labels = np.zeros(rgb.shape[:2], np.uint8)
        for row in rows:
            labels = np.where(labels, labels, read_labels(row, rgb.shape, mpp))
        spots_px, labelled_um2 = self._spots(sample, _by_class(labels)), np.count_nonzero(labels) * mpp**2
        is_empty = find_empty(rgb, mpp)
        if kind not in SMALL:  # masks leave clear spaces unlabelled, which a network fills with stroma
            labels[is_empty & np.isin(labels, (Tissue.NONE, NOT_EPITHELIUM))] = Tissue.OTHER
        half = max(rgb.shape[1] // 2, 1), max(rgb.shape[0] // 2, 1)
        tissue = np.asarray(cv2.resize(ONE_HOT[labels], half, interpolation=cv2.INTER_AREA), np.uint8)
        marked = next((row for row in rows if row.cells), None)
        peaks = read_peaks(marked, tissue.shape, mpp * len(rgb) / len(tissue)) if marked else 0 * tissue
        peaks[cv2.resize(is_empty.view(np.uint8), half) > 0, -1] = 255  # dust there is no nucleus
        targets = self.store.add(tissue), self.store.add(peaks)
        image = TissueImage(sample, mpp, self.store.add(rgb), spots_px, kind, targets, labelled_um2)
        if kind not in SMALL:
            self.fields.append(image)
        if labelled_um2:
            self._file(image)

    def add_guess(self, image: TissueImage, tissue: NDArray[np.float32], cells: NDArray[np.float32]) -> None:
        """Fill what a field's labels leave open, and draw crops from all of it.

        `tissue` has each class's probability, or zeros. `cells` has that of a centre, then each class's.
        Both have half of the image's size.
        """
        known, marked = (self.store.read(planes) / np.float32(255) for planes in image.targets)
        mistaken = tissue[..., 0] * known[..., -1]
        left = (1 - known.sum(axis=2, keepdims=True)).clip(0)
        settled = known[..., -1:] * tissue[..., 1:]  # which of the other classes it is
        known[..., :-1] += left * tissue
        known[..., 1:-1] += settled
        classes = cells[..., 1:] + 1e-4
        classes[..., 0] *= 1 - known[..., -1]
        known[..., -1] -= settled.sum(axis=2)
        peaks = cells[..., :1] * classes / classes.sum(axis=2, keepdims=True)
        marked += (1 - marked[..., -1:]) * np.dstack([peaks, np.ones_like(mistaken)])
        planes = (np.rint(255 * each.clip(0, 1)).astype(np.uint8) for each in (known, marked))
        filled = replace(image, targets=[self.store.add(each) for each in planes])
        if image.kind == "no_epithelium":  # most of such a slide is easy, so seek what misled the teacher
            odds = (mistaken + EASY_ODDS) * (left[..., 0] < 0.5)
            spots_px = 2 * self._spots(image.sample, odds)
            filled = replace(filled, spots_px=spots_px, odds=float(odds.mean()) + 1e-6)
        if image.labelled_um2:
            same_case = self.images[image.kind][image.sample.cohort][image.sample.case]
            same_case[[other.pixels for other in same_case].index(image.pixels)] = filled
        if image.kind != "no_epithelium":
            spots_px = 2 * self._spots(image.sample, _by_class(tissue.argmax(axis=2) + 1))
            self._file(replace(filled, kind="guess", spots_px=spots_px, labelled_um2=image.area_um2))

    def favor_whole_masks(self) -> None:
        for cohort, cases in self.images["mask"].items():
            images = [image for same_case in cases.values() for image in same_case]
            if 2 * sum(image.labelled_um2 for image in images) > sum(image.area_um2 for image in images):
                self._labelled_um2["mask", cohort] *= WHOLE_MASKS_FACTOR ** (1 / COHORT_POWER)

    def _draw(self, side_px: int, mpp: float, random: np.random.Generator) -> Example:
        """Tiles and patches, too small to stand alone, are set into fields."""
        kinds = [kind for kind in KINDS if self.images[kind]]
        whole = [kind for kind in kinds if kind in ("mask", "cells", "guess")] or kinds
        kind = pick(kinds, random, [self.shares[kind] for kind in kinds])
        crop = self._crop(kind, side_px, mpp, random)
        if kind == "cells" and (chance := random.random()) < SCATTERED_SHARE + ENLARGED_SHARE:
            if chance >= SCATTERED_SHARE:
                tries = (self._crop(kind, side_px, mpp / ENLARGEMENT, random) for _ in range(4))
                crop = max(map(_as_tumor_cells, tries), key=lambda each: each[1][..., MAP_PLANES].sum())
            ground = "no_epithelium" if "no_epithelium" in kinds else pick(whole, random)
            below = self._crop(ground, side_px, mpp, random)
            # Enlarged cells must differ from the other scattered ones by their size alone.
            return _scattered(below, _in_stain_of(below, crop), mpp, random)
        if kind not in SMALL and random.random() > BLENDED_SHARE:
            return crop
        return _blended(self._crop(pick(whole, random), side_px, mpp, random), crop, random)

    def _spots(self, sample: Sample, odds: NDArray[np.floating]) -> Points:
        if not odds.any():
            return np.zeros((0, 2))
        random, shares = self._run.random("spots", sample.image.name), odds.ravel().astype(float)
        chosen = random.choice(odds.size, SPOTS_PER_IMAGE, p=shares / shares.sum())
        return np.column_stack(np.unravel_index(chosen, odds.shape)[::-1]).astype(float)

    def _file(self, image: TissueImage) -> None:
        sample = image.sample
        group = str(sample.label) if image.kind == "tile" else sample.cohort
        self.images[image.kind].setdefault(group, {}).setdefault(sample.case, []).append(image)
        self._labelled_um2[image.kind, group] += image.labelled_um2

    def _crop(self, kind: CropKind, side_px: int, mpp: float, random: np.random.Generator) -> Example:
        groups = list(self.images[kind])
        group = pick(groups, random, [self._labelled_um2[kind, group] ** COHORT_POWER for group in groups])
        cases = list(self.images[kind][group].values())
        same_case = pick(cases, random, [sum(image.odds for image in case) ** 0.5 for case in cases])
        image = pick(same_case, random, [image.odds for image in same_case])
        may_shrink = kind not in ("tile", "no_epithelium") and mpp >= self._mpp
        if is_shrunk := may_shrink and random.random() < SHRUNK_SHARE:
            mpp *= random.uniform(*SHRINKING)
        mpp *= float(np.exp(random.uniform(-ZOOM_RANGE, ZOOM_RANGE)))
        share = min(image.pixels.width_px, image.pixels.height_px) * image.mpp / mpp / side_px
        across = 1 if share > 0.75 else 2 if share > 0.22 else 4
        pieces = [image, *(pick(same_case, random) for _ in range(across**2 - 1))]
        cuts = [self._cut(piece, side_px // across, mpp, random) for piece in pieces]
        rgb, targets = (side_by_side(np.array(planes), across)[0] for planes in zip(*cuts, strict=True))
        if is_shrunk and random.random() < 0.5:
            rgb = (255 * (rgb / np.float32(255)) ** np.float32(random.uniform(*DARKENING))).astype(np.uint8)
        return self._worn(rgb, image.sample, mpp, random), targets

    def _cut(self, image: TissueImage, side_px: int, mpp: float, random: np.random.Generator) -> Example:
        zoom_out, size_px = mpp / image.mpp, image.pixels.size_px
        inset_px = np.minimum(side_px * zoom_out / 4, size_px / 2)
        spot_px = image.spots_px[random.integers(len(image.spots_px))] + random.uniform(-inset_px, inset_px)
        x, y = spot_px.clip(inset_px, size_px - inset_px)
        view = View(x, y, side_px, zoom_out, random.uniform(0, 360), random.random() < 0.5)
        # The targets are stored at half of the image's size.
        cells = replace(view, x_px=x / 2, y_px=y / 2, side_px=side_px // CELL_STRIDE_PX)
        targets = [self.store.crop(planes, cells, interpolation=cv2.INTER_LINEAR) for planes in image.targets]
        return self.store.crop(image.pixels, view), np.dstack(targets)
