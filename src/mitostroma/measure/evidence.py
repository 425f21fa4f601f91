"""The mitotic score that the true figures would give, with its 80 % interval, for a slide or a case."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from mitostroma.geometry import Points
from mitostroma.measure.bed import Bed
from mitostroma.measure.score import highest_counts, mitotic_score
from mitostroma.measure.true_hotspot import CoarseCircles, draw_hotspot_counts
from mitostroma.measure.true_rate import bands_of, draw_rates
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.strict import Strict

DRAWS = 100
TAIL_DRAWS = 10  # left out at each end of the interval

Scores = NDArray[np.intp]  # one for each draw


class ScoreEvidence(Strict):
    """What one bed says about the score, in a form that a case can pool."""

    bed_mm2: float = Field(ge=0)
    hotspot_mm2: float = Field(gt=0)  # the area that a score needs
    errors: DetectorErrors | None  # None where nothing is known of them: figures are taken as drawn
    band_counts: list[NonNegativeInt]  # candidates in each band of `errors`, or else the figures drawn
    figures: NonNegativeInt = 0  # at or above the threshold
    drawn_scores: str | None = Field(pattern=f"^[123]{{{DRAWS}}}$")  # None for a bed without a hot spot


@dataclass(frozen=True)
class ScoreEstimate:
    score: int | None = None  # None where the interval is 1–3, or there is too little bed
    low: int | None = None  # both None also where the detector's errors are unknown
    high: int | None = None


def gather_evidence(
    bed: Bed,
    points_um: Points,
    scores: NDArray[np.float32],
    *,
    threshold: float,
    errors: DetectorErrors | None,
    hotspot_mm2: float,
    hotspot_count: int | None,
) -> ScoreEvidence:
    """Take every candidate in the bed, and the count of the automatic hot spot if the bed has one."""
    table = errors or _faultless(threshold)
    bands = bands_of(scores, table)
    band_counts = np.bincount(bands[bands >= 0], minlength=len(table.from_scores))
    drawn_scores = None
    if hotspot_count is not None:
        circles = CoarseCircles(bed, hotspot_mm2)
        cells = circles.cells_of(points_um)
        order = np.lexsort((bands, cells))  # so that the candidates' own order changes nothing
        order = order[bands[order] >= 0]
        rates = draw_rates(band_counts, bed.area_mm2, table, DRAWS)
        counts = draw_hotspot_counts(circles, cells[order], bands[order], rates, _random(band_counts))
        # Coarse circles miss the best one by a little. The figures drawn show by how much.
        shown = np.bincount(cells[scores >= threshold], minlength=circles.bed_mm2.size)
        counts += hotspot_count - circles.most(shown.astype(np.uint16)[:, None])
        drawn_scores = "".join(map(str, _scores(counts, hotspot_mm2)))
    return ScoreEvidence(
        bed_mm2=bed.area_mm2,
        hotspot_mm2=hotspot_mm2,
        errors=errors,
        band_counts=band_counts.tolist(),
        figures=int(np.count_nonzero(scores >= threshold)),
        drawn_scores=drawn_scores,
    )


def estimate_score(evidence: Sequence[ScoreEvidence]) -> ScoreEstimate:
    """Score the highest of the hot spots and of the beds too small for one, which are pooled."""
    drawn = [np.array(list(item.drawn_scores), np.intp) for item in evidence if item.drawn_scores]
    as_found = [mitotic_score(item.figures, item.bed_mm2) for item in evidence if item.drawn_scores]
    small = [item for item in evidence if not item.drawn_scores and 0 < item.bed_mm2 < item.hotspot_mm2]
    pooled_mm2 = round(sum(item.bed_mm2 for item in small), 6)
    if small and pooled_mm2 >= max(item.hotspot_mm2 for item in small):
        drawn.append(_scores(_draw_pooled_counts(small), pooled_mm2))
        as_found.append(mitotic_score(sum(item.figures for item in small), pooled_mm2))
    if not drawn:
        return ScoreEstimate()
    scores = np.sort(np.max(drawn, axis=0))
    likeliest, low, high = (
        int(np.bincount(scores).argmax()),
        int(scores[TAIL_DRAWS]),
        int(scores[-1 - TAIL_DRAWS]),
    )
    # Faint mitoses cannot be told from look-alikes by their scores, so a bed full of figures may hold them.
    high = max(high, *as_found)
    score = None if (low, high) == (1, 3) else likeliest
    if any(item.errors is None for item in evidence):
        return ScoreEstimate(score)
    return ScoreEstimate(score, low, high)


def _draw_pooled_counts(small: Sequence[ScoreEvidence]) -> NDArray[np.int64]:
    """Fields that one detector searched are one sample of the tumor."""
    counts = np.zeros(DRAWS, np.int64)
    for errors in {repr(item.errors): item.errors for item in small}.values():
        fields = [item for item in small if item.errors == errors]
        band_counts = np.sum([item.band_counts for item in fields], axis=0)
        area_mm2, random = round(sum(item.bed_mm2 for item in fields), 6), _random(band_counts)
        rates = draw_rates(band_counts, area_mm2, errors or _faultless(1), DRAWS)
        counts += random.binomial(band_counts, rates.true_shares).sum(axis=1)
        counts += random.poisson(rates.missed_per_mm2 * area_mm2)
    return counts


def _faultless(threshold: float) -> DetectorErrors:
    return DetectorErrors(from_scores=[threshold], true_shares=[1], false_per_mm2=[0])


def _random(band_counts: NDArray[np.intp]) -> np.random.Generator:
    """The same for the same bed, and another for another."""
    return np.random.default_rng(band_counts.tolist())


def _scores(counts: NDArray[np.int64], area_mm2: float) -> Scores:
    return 1 + np.searchsorted(highest_counts(area_mm2), counts)
