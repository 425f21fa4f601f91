"""The candidates of a slide with a review's verdicts on them, and the hot spots in which they are judged."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from mitostroma.geometry import Points
from mitostroma.measure.bed import Bed
from mitostroma.measure.findings import Candidates
from mitostroma.measure.grid import Circle
from mitostroma.measure.score import mitotic_score
from mitostroma.review.log import SAME_CANDIDATE_UM, Decide

MAX_STRAY_UM = 100.0  # how far from the bed's tissue an added mitosis still counts
NEAR_MISSES_PER_MM2, MOST_NEAR_MISSES = 12, 60

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


class Mitoses:
    """Parallel arrays over every candidate, followed by the mitoses that only the review knows."""

    def __init__(
        self, found: Candidates, tree: KDTree, decisions: Sequence[Decide], bed: Bed, candidates_in_bed: Flags
    ) -> None:
        """Find each decision's candidate by its position in `tree`, so that it outlives a new analysis."""
        verdicts = np.full(len(found.points_um), "", "U8")  # or "accepted", "rejected" or "added"
        others: dict[tuple[float, float], str] = {}
        positions_um = np.reshape([decision.point_um for decision in decisions], (-1, 2))
        for decision, distance_um, nearest in zip(decisions, *tree.query(positions_um), strict=True):
            other = min(others, key=partial(math.dist, decision.point_um), default=None)
            if other and math.dist(other, decision.point_um) > min(distance_um, SAME_CANDIDATE_UM):
                other = None
            if other is None and distance_um <= SAME_CANDIDATE_UM:
                verdicts[nearest] = {"reject": "rejected", "clear": ""}.get(decision.kind, "accepted")
            elif decision.kind == "clear":
                others.pop(other or decision.point_um, None)
            else:
                others[other or decision.point_um] = "rejected" if decision.kind == "reject" else "added"

        self.points_um = points_um = np.vstack([found.points_um, np.reshape(list(others), (-1, 2))])
        self.scores = np.append(found.scores, np.full(len(others), np.nan, np.float32))  # NaN: no candidate
        self.verdicts = verdicts = np.append(verdicts, np.array(list(others.values()), "U8"))
        self.in_bed = in_bed = np.append(candidates_in_bed, np.zeros(len(others), bool))
        # What a pathologist calls a mitosis is one, whatever class the map has under it.
        in_bed[verdicts != ""] = bed.encloses(points_um[verdicts != ""])
        in_bed[len(found.scores) :] &= _near_bed_pixels(bed, points_um[len(found.scores) :])
        # In the bed, in a tumor cell and above the threshold.
        self.proposed = in_bed & np.append(found.is_detected, np.zeros(len(others), bool))
        self.counted = np.where(verdicts == "", self.proposed, in_bed & (verdicts != "rejected"))


class Spot:
    """A hot spot on offer. Without a circle it is the whole of a bed that has no room for one."""

    def __init__(
        self, mitoses: Mitoses, circle: Circle | None, number: int, *, area_mm2: float, can_score: bool
    ) -> None:
        self.circle, self.area_mm2, self.is_pinned = circle, area_mm2, False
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


def choose_near_misses(scores: NDArray[np.float32], is_detected: Flags, area_mm2: float) -> Indices:
    """Take the scores of all candidates in a hot spot, and return indices, the strongest first.

    Misses grow with the mitoses, so a busy hot spot offers as many near misses as it has mitoses.
    """
    below = np.flatnonzero(~is_detected & ~np.isnan(scores))
    wanted = max(math.ceil(NEAR_MISSES_PER_MM2 * area_mm2), np.count_nonzero(is_detected))
    return below[np.argsort(-scores[below], kind="stable")][: min(wanted, MOST_NEAR_MISSES)]


def _near_bed_pixels(bed: Bed, points_um: Points) -> Flags:
    """A mitosis added where nothing was analyzed has no area to be counted in."""
    boxes = (Circle(x, y, MAX_STRAY_UM).box(bed.labels.mpp) for x, y in points_um.tolist())
    return np.array([bed.labels.read(box).any() for box in boxes], bool)
