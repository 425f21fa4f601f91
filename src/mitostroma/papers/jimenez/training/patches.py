"""Where patches are cut, and how often each is drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree
from scipy.stats import rankdata

from mitostroma.errors import InputError
from mitostroma.geometry import Points, Rgb
from mitostroma.papers.jimenez.training.fields import Field
from mitostroma.papers.jimenez.unet import find_mitoses
from mitostroma.training.run import Arrays, Run
from mitostroma.training.store import Pixels, View

ANGLES_DEG = (0, 45, 90, 180)
CLEAR_OF_MITOSIS_UM = 10.0  # a nearer candidate may be a part of the mitosis
SAME_CELL_UM = 5.0
BLUEST_SHARE = 0.03  # of the candidates: about half of the mitoses are among them
MINED_SHARE = 0.7  # of the negatives that are no marked look-alikes
BAND_PX = 768  # rows mapped at once, so that memory does not grow with a field's height
SHARPENING = 3  # a power of the map, or the many faint candidates outweigh the few that would be counted

MitosisMap = Callable[[Rgb], NDArray[np.float32]]
ROW = np.dtype(
    [("field", int), ("xy", float, 2), ("angle_deg", int), ("is_mitosis", bool), ("weight", float)]
)


@dataclass(frozen=True)
class Patches:
    fields: Sequence[Field]
    rows: NDArray[Any]  # of ROW

    @classmethod
    def at(cls, fields: Sequence[Field], points_px: Sequence[Points], *, is_mitosis: bool) -> "Patches":
        rows = np.zeros(sum(map(len, points_px)), ROW)
        rows["field"] = np.repeat(np.arange(len(fields)), list(map(len, points_px)))
        rows["xy"], rows["is_mitosis"], rows["weight"] = np.concatenate(points_px), is_mitosis, 1
        return cls(fields, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | NDArray[Any]) -> "Patches":
        return Patches(self.fields, self.rows[which])

    def __add__(self, other: "Patches") -> "Patches":
        return Patches(self.fields, np.concatenate([self.rows, other.rows]))

    @property
    def is_mitosis(self) -> NDArray[np.bool_]:
        return np.array(self.rows["is_mitosis"])

    def weighing(self, total: float, relative: NDArray[np.float64] | float = 1) -> "Patches":
        rows = self.rows.copy()
        rows["weight"] *= relative
        rows["weight"] *= total / (rows["weight"].sum() or 1)
        return Patches(self.fields, rows)

    def evened_by_case(self) -> "Patches":
        """Weigh a case by the root of its count: a few patients hold most of a set's mitoses."""
        cases = np.array([field.sample.case for field in self.fields])[self.rows["field"]]
        _, which, counts = np.unique(cases, return_inverse=True, return_counts=True)
        return self.weighing(1, 1 / np.sqrt(counts[which].astype(np.float64)))

    def rotated(self) -> "Patches":
        """Return each patch at each of the paper's four angles."""
        rows = self.rows.repeat(len(ANGLES_DEG))
        rows["angle_deg"] = np.tile(ANGLES_DEG, len(self))
        return Patches(self.fields, rows)

    @cached_property
    def _cumulative(self) -> NDArray[np.float64]:
        return np.cumsum(self.rows["weight"])

    def draw(self, count: int, random: np.random.Generator) -> "Patches":
        """Draw one from each equal part of the weight, so that a batch holds every kind's share."""
        places = (np.arange(count) + random.random(count)) / count * self._cumulative[-1]
        return self[np.searchsorted(self._cumulative, places)]

    def cut(self, side_px: int, shifts_px: ArrayLike = 0, mirrored: ArrayLike = False) -> Pixels:
        """Return (count, side, side, channels). At right angles the pixels are copied, not interpolated."""
        centres_px, patches = np.floor(self.rows["xy"]) + shifts_px + side_px % 2 / 2, []
        for row, (x, y), mirror in zip(self.rows, centres_px, np.resize(mirrored, len(self)), strict=True):
            field, view = self.fields[row["field"]], View(x, y, side_px, 1, row["angle_deg"], mirror)
            interpolation = cv2.INTER_LINEAR if view.angle_deg % 90 else cv2.INTER_NEAREST
            patches.append(field.store.crop(field.image, view, interpolation=interpolation))
        return np.array(patches)


def tinted(patch: Pixels, spread: float, random: np.random.Generator) -> Pixels:
    """Vary contrast and color about a mid tone: normalization leaves such differences between slides."""
    noise = spread * random.standard_normal(8)
    change = np.eye(patch.shape[2], patch.shape[2] + 1)
    gains = 1 + noise[:3] + 2 * noise[3]
    change[range(3), range(3)] = gains
    change[:3, -1] = 160 * (1 - gains) + 100 * (noise[4:7] + noise[7])
    return np.asarray(cv2.transform(patch, change))


def mitoses(fields: Sequence[Field], *, on_candidates: bool = False) -> Patches:
    """With `on_candidates` a patch is centred as in detection, on the mitosis's candidate if it has one."""
    points_px = [field.mitoses_px.copy() for field in fields]
    for field, moved_px in zip(fields, points_px, strict=True):
        if on_candidates:
            distance_px, nearest = KDTree(field.candidates_px).query(moved_px)
            has_one = distance_px * field.mpp <= SAME_CELL_UM
            moved_px[has_one] = field.candidates_px[nearest[has_one]]
    return Patches.at(fields, points_px, is_mitosis=True)


def lookalikes(fields: Sequence[Field]) -> Patches:
    points_px = [field.lookalikes_px[clear_of_mitoses(field, field.lookalikes_px)] for field in fields]
    return Patches.at(fields, points_px, is_mitosis=False)


def false_candidates(fields: Sequence[Field], *, favor_blue: bool = False) -> Patches:
    """With `favor_blue` they weigh by the rank of their blue ratio, as mitoses are spread: hard negatives."""
    patches = Patches.at(fields, [field.candidates_px for field in fields], is_mitosis=False)
    if favor_blue:
        ranks = rankdata(-np.concatenate([field.candidate_ratios for field in fields]))
        patches = patches.weighing(1, 1 / (ranks / max(len(ranks), 1) + BLUEST_SHARE))
    return patches[np.concatenate([clear_of_mitoses(field, field.candidates_px) for field in fields])]


def false_mitoses(
    run: Run, title: str, fields: Sequence[Field], searched: Sequence[int], mitosis_map: MitosisMap
) -> Patches:
    """Return the U-Net's mistakes in the fields of these indices, as time allows, weighted by score."""

    def search() -> Arrays:
        points_px, scores = [np.zeros((0, 2))] * len(fields), [np.zeros(0, np.float32)] * len(fields)
        for index in run.each(title, searched, share=0.15):
            points_px[index], scores[index] = _search(fields[index], mitosis_map)
        found = Patches.at(fields, points_px, is_mitosis=False)
        return {"rows": found.weighing(1, np.concatenate(scores, dtype=float)).rows}

    # A resumed run may have had time to read fewer fields, or more.
    return Patches(fields, run.remember(f"{title} in {len(fields)} fields", search)["rows"])


def _search(field: Field, mitosis_map: MitosisMap) -> tuple[Points, NDArray[np.float32]]:
    edges_px = [*range(0, field.image.height_px, BAND_PX), field.image.height_px]
    bands = (field.store.read(field.image, *rows) for rows in pairwise(edges_px))
    probability = np.concatenate([mitosis_map(band[..., :3]) for band in bands])
    found = find_mitoses(probability**SHARPENING, mpp=field.mpp)
    is_false = clear_of_mitoses(field, found.points_px)
    return found.points_px[is_false], found.scores[is_false]


def balanced(positives: Patches, *, lookalike_share: float, mined: Patches | None = None) -> Patches:
    """Add as much weight in negatives: look-alikes, where the set marks any, and hard candidates."""
    marked = lookalikes(positives.fields)
    others = false_candidates(positives.fields, favor_blue=True)
    if mined:
        others = others.weighing(1 - MINED_SHARE) + mined.weighing(MINED_SHARE)
    negatives = marked.weighing(lookalike_share) + others.weighing(1 - lookalike_share)
    if not negatives.rows["weight"].any():
        raise InputError(
            f"{positives.fields[0].sample.image} and the other fields of its split hold no nuclei but their "
            "mitoses. Give whole H&E fields."
        )
    return positives.weighing(1) + negatives.weighing(1)


def clear_of_mitoses(field: Field, points_px: Points) -> NDArray[np.bool_]:
    return np.asarray(KDTree(field.mitoses_px).query(points_px)[0] * field.mpp > CLEAR_OF_MITOSIS_UM)
