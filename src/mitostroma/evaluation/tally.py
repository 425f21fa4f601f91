"""Counts that add up over images. All measurements follow from them, so no image needs to be kept."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import expit

from mitostroma.geometry import Points

MATCH_UM = 7.5  # the rule of the MIDOG challenges
# Even steps of the logit, so that scores crowded near 0 or 1 are still told apart.
THRESHOLDS = expit(np.linspace(-12, 12, 1201))
BINS = len(THRESHOLDS) + 1
WHOLE = "whole of "  # starts the name of the count that a ratio is divided by

Counts = NDArray[np.float64]


def match(found: Points, scores: NDArray[np.floating], truth: Points, radius: float) -> NDArray[np.intp]:
    """Return, for each detection, the index of the mitosis that it hits, or -1.

    The pairing is one to one. Weighting detections by rank makes it a largest pairing at every threshold at
    once (the sets that can be paired form a matroid), so a threshold may be applied afterwards.
    """
    partners = np.full(len(found), -1, np.intp)
    near = cdist(found, truth) <= radius
    contenders = np.flatnonzero(near.any(axis=1))
    ranks = 1 + np.argsort(np.argsort(scores[contenders], kind="stable"))
    rows, columns = linear_sum_assignment(near[contenders] * ranks[:, None], maximize=True)
    paired = near[contenders[rows], columns]
    partners[contenders[rows[paired]]] = columns[paired]
    return partners


@dataclass(frozen=True)
class Curve:
    """What a score of at least each of `thresholds` would give."""

    thresholds: NDArray[np.float64]
    hits: Counts
    false: Counts
    positives: float
    negatives: float
    recall: Counts  # NaN where there is nothing to divide by
    precision: Counts
    f1: Counts


@dataclass
class Tally:
    counts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # Histograms of the scores of what is truly positive and truly negative.
    positives: Counts = field(default_factory=lambda: np.zeros(BINS))
    negatives: Counts = field(default_factory=lambda: np.zeros(BINS))

    def __iadd__(self, other: "Tally") -> Self:
        self.count(**other.counts)
        self.positives += other.positives
        self.negatives += other.negatives
        return self

    def count(self, **amounts: float) -> None:
        for name, amount in amounts.items():
            self.counts[name] += float(amount)

    def add_ratio(self, name: str, part: float, whole: float = 1) -> None:
        """Add to a measurement that is the sum of its parts over the sum of their wholes."""
        self.count(**{name: part, WHOLE + name: whole})

    def ratios(self) -> dict[str, float]:
        """Return those measurements, except any that has nothing to divide by."""
        wholes = {key.removeprefix(WHOLE): own for key, own in self.counts.items() if key.startswith(WHOLE)}
        return {name: self.counts[name] / whole for name, whole in wholes.items() if whole > 0}

    def add_scores(self, *, positives: ArrayLike = (), negatives: ArrayLike = ()) -> None:
        """Scores lie in 0–1, and 0 passes no threshold."""
        for histogram, scores in ((self.positives, positives), (self.negatives, negatives)):
            histogram += np.bincount(np.searchsorted(THRESHOLDS, np.ravel(scores), "right"), minlength=BINS)

    def add_call(self, *, is_positive: bool, is_right: bool, score: float) -> None:
        """Add an image that is called as a whole."""
        if is_positive:
            self.count(tp=is_right, fn=not is_right)
            self.add_scores(positives=score)
        else:
            self.count(tn=is_right, fp=not is_right)
            self.add_scores(negatives=score)

    def add_detections(
        self, found: Points, scores: NDArray[np.floating], truth: Points, radius: float
    ) -> NDArray[np.intp]:
        """Add one field's candidates, and return what `match` gives for them."""
        partners = match(found, scores, truth, radius)
        hits = partners >= 0
        self.add_scores(positives=scores[hits], negatives=scores[~hits])
        self.add_scores(positives=np.zeros(len(truth) - hits.sum()))
        return partners

    def curve(self) -> Curve:
        above = np.cumsum([self.positives[::-1], self.negatives[::-1]], axis=1)[:, ::-1]
        (positives, negatives), (hits, false) = above[:, 0].tolist(), above[:, 1:]
        with np.errstate(invalid="ignore"):
            shares = hits / positives, hits / (hits + false), 2 * hits / (hits + false + positives)
        return Curve(THRESHOLDS, hits, false, positives, negatives, *shares)
