"""The candidates of a slide with a review's verdicts on them, and the hot spots in which they are judged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from mitostroma.geometry import Points
from mitostroma.measure.bed import Bed
from mitostroma.measure.findings import Candidates
from mitostroma.measure.grid import Circle
from mitostroma.measure.score import mitotic_score
from mitostroma.review.log import Decide

SAME_CANDIDATE_UM = 7.5
MAX_STRAY_UM = 100.0  # how far from the bed's tissue an added mitosis still counts
NEAR_MISSES_PER_MM2, MOST_NEAR_MISSES = 12, 60

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Mitoses:
    """Parallel arrays over every candidate, followed by the mitoses that only the review knows."""

    points_um: Points
    scores: NDArray[np.float32]  # NaN where the detector has no candidate
    verdicts: NDArray[np.str_]  # "", "accepted", "rejected" or "added"
    in_bed: Flags
    proposed: Flags  # in the bed, in a tumor cell and above the threshold
    counted: Flags


class Spot:
    """A hot spot on offer. Without a circle it is the whole of a bed that has no room for one."""

    def __init__(
        self,
        mitoses: Mitoses,
        circle: Circle | None,
        number: int,
        *,
        area_mm2: float,
        can_score: bool,
        is_pinned: bool = False,
    ) -> None:
        self.circle, self.area_mm2, self.is_pinned = circle, area_mm2, is_pinned
        self.number = number  # its name, which stays when others come or go
        inside = np.flatnonzero(mitoses.in_bed & (circle is None or circle.holds(mitoses.points_um)))
        inside = inside[np.argsort(-mitoses.scores[inside], kind="stable")]
        is_decided, is_proposed = mitoses.verdicts[inside] != "", mitoses.proposed[inside]
        self.detected = int(is_proposed.sum())  # its count without any verdict
        self.count = int(mitoses.counted[inside].sum())
        self.score = mitotic_score(self.count, area_mm2) if can_score and circle else None
        self.undecided = int((is_proposed & ~is_decided).sum())
        # These two index `mitoses`, the most confident first.
        self.near_misses = inside[choose_near_misses(mitoses.scores[inside], is_proposed, area_mm2)]
        self.candidates = inside[(is_proposed | is_decided) & ~np.isin(inside, self.near_misses)]

    @property
    def is_reviewed(self) -> bool:
        return self.undecided == 0


class VerdictMatcher:
    """Finds the candidate that each decision is about, by position, so that it outlives a new analysis."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._tree = KDTree(candidates.points_um)

    def apply(self, decisions: Sequence[Decide], bed: Bed, candidates_in_bed: Flags) -> Mitoses:
        found = self._candidates
        verdicts = np.full(len(found.points_um), "", "U8")
        others: dict[tuple[float, float], str] = {}
        positions_um = np.reshape([decision.point_um for decision in decisions], (-1, 2))
        for decision, distance_um, nearest in zip(decisions, *self._tree.query(positions_um), strict=True):
            other = _nearest_other(others, decision.point_um, min(distance_um, SAME_CANDIDATE_UM))
            if other is None and distance_um <= SAME_CANDIDATE_UM:
                verdicts[nearest] = {"reject": "rejected", "clear": ""}.get(decision.kind, "accepted")
            elif decision.kind == "clear":
                others.pop(other or decision.point_um, None)
            else:
                others[other or decision.point_um] = "rejected" if decision.kind == "reject" else "added"

        points_um = np.vstack([found.points_um, np.reshape(list(others), (-1, 2))])
        scores = np.append(found.scores, np.full(len(others), np.nan, np.float32))
        verdicts = np.append(verdicts, np.array(list(others.values()), "U8"))
        in_bed = np.append(candidates_in_bed, np.zeros(len(others), bool))
        # What a pathologist calls a mitosis is one, whatever class the map has under it.
        in_bed[verdicts != ""] = bed.encloses(points_um[verdicts != ""])
        in_bed[len(found.scores) :] &= _near_bed_pixels(bed, points_um[len(found.scores) :])
        proposed = in_bed & np.append(found.is_detected, np.zeros(len(others), bool))
        counted = np.where(verdicts == "", proposed, in_bed & (verdicts != "rejected"))
        return Mitoses(points_um, scores, verdicts, in_bed, proposed, counted)


def choose_near_misses(scores: NDArray[np.float32], is_detected: Flags, area_mm2: float) -> Indices:
    """Take the scores of all candidates in a hot spot, and return indices, the strongest first.

    Misses grow with the mitoses, so a busy hot spot offers as many near misses as it has mitoses.
    """
    below = np.flatnonzero(~is_detected & ~np.isnan(scores))
    wanted = max(math.ceil(NEAR_MISSES_PER_MM2 * area_mm2), np.count_nonzero(is_detected))
    return below[np.argsort(-scores[below], kind="stable")][: min(wanted, MOST_NEAR_MISSES)]


def _nearest_other(
    others: dict[tuple[float, float], str], point_um: tuple[float, float], within_um: float
) -> tuple[float, float] | None:
    nearest = min(others, key=lambda other: math.dist(other, point_um), default=None)
    return nearest if nearest and math.dist(nearest, point_um) <= within_um else None


def _near_bed_pixels(bed: Bed, points_um: Points) -> Flags:
    """A mitosis added where nothing was analyzed has no area to be counted in."""
    boxes = (Circle(x, y, MAX_STRAY_UM).box(bed.labels.mpp) for x, y in points_um.tolist())
    return np.array([bed.labels.read(box).any() for box in boxes], bool)
