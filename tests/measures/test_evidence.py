import numpy as np
import pytest
from label_maps import EPITHELIUM, canvas, sparse, tumor
from pydantic import ValidationError

from mitostroma.measure.bed import cut_bed
from mitostroma.measure.evidence import ScoreEstimate, ScoreEvidence, estimate_score, gather_evidence
from mitostroma.measure.grid import Circle
from mitostroma.measure.hotspot import find_hotspots
from mitostroma.measure.near_misses import choose_near_misses
from mitostroma.measure.true_hotspot import CoarseCircles
from mitostroma.models.detector_errors import DetectorErrors

ERRORS = DetectorErrors(
    from_scores=[0.05, 0.2, 0.5, 0.8], true_shares=[0.05, 0.1, 0.2, 0.55], false_per_mm2=[12, 4, 1.5, 0.3]
)
FAULTLESS = DetectorErrors.assumed(0.5, 0)


def bed_of(labels):
    return cut_bed(sparse(labels), Circle(0, 0, 1e5).shape_um)


def square(side_um):
    return bed_of(canvas(side_um, side_um, EPITHELIUM))


def detected(side_um, true_per_mm2, seed, lookalikes=1):
    random = np.random.default_rng(seed)
    per_mm2 = true_per_mm2 * np.array(ERRORS.true_shares) + lookalikes * np.array(ERRORS.false_per_mm2)
    scores = np.repeat(np.float32(ERRORS.from_scores), random.poisson(per_mm2 * (side_um / 1000) ** 2))
    return random.uniform(0, side_um, (len(scores), 2)), scores


def evidence(bed, points_um, scores, errors=ERRORS):
    drawn_um = points_um[scores >= 0.5]
    spots = find_hotspots(bed, drawn_um, 2)
    count = int(spots[0].holds(drawn_um).sum()) if spots else None
    return gather_evidence(
        bed, points_um, scores, threshold=0.5, errors=errors, hotspot_mm2=2, hotspot_count=count
    )


def sure(count):
    return np.random.default_rng(count).uniform(700, 1300, (count, 2)), np.full(count, 0.9, np.float32)


@pytest.mark.parametrize(("count", "score"), [(0, 1), (7, 1), (8, 2), (14, 2), (15, 3)])
def test_a_faultless_detector_scores_what_it_draws(count, score):
    bed = square(2000)
    assert estimate_score([evidence(bed, *sure(count), FAULTLESS)]) == ScoreEstimate(score, score, score)
    assert estimate_score([evidence(bed, *sure(count), None)]) == ScoreEstimate(score, None, None)


def test_look_alikes_do_not_raise_a_quiet_tumors_score():
    bed = square(6000)
    points_um, scores = detected(6000, 0.3, seed=0, lookalikes=2)
    assert estimate_score([evidence(bed, points_um, scores, None)]).score >= 2
    assert estimate_score([evidence(bed, points_um, scores)]).score == 1


def test_a_bed_full_of_figures_is_never_scored_low_however_they_look():
    points_um, scores = detected(3000, 0, seed=0, lookalikes=6)
    assert np.count_nonzero(scores >= 0.5) > 7.3 * 9
    found = estimate_score([evidence(square(3000), points_um, scores)])
    assert (found.score, found.low, found.high) == (None, 1, 3)


@pytest.mark.parametrize("false_per_mm2", [1, 8])
def test_a_tight_cluster_draws_no_more_missed_figures_than_the_bed_has(false_per_mm2):
    points_um = np.random.default_rng(0).uniform(900, 1000, (9, 2))
    errors = DetectorErrors.assumed(0.5, false_per_mm2)
    assert estimate_score([evidence(square(3400), points_um, np.full(9, 0.9, np.float32), errors)]).score < 3


def test_missed_figures_raise_the_interval():
    half_blind = DetectorErrors(from_scores=[0.5], true_shares=[0.5], false_per_mm2=[0])
    estimate = estimate_score([evidence(square(1500), *sure(12), half_blind)])
    assert (estimate.score, estimate.high) == (3, 3)


def test_a_cluster_in_a_quiet_bed_keeps_its_score():
    points_um, scores = (np.concatenate(pair) for pair in zip(detected(6000, 0.3, 1), sure(18), strict=True))
    assert estimate_score([evidence(square(6000), points_um, scores)]) == ScoreEstimate(3, 3, 3)


def test_no_score_where_any_could_be_true():
    vague = DetectorErrors.assumed(0.5, 12)
    assert estimate_score([evidence(square(1500), *sure(17), vague)]) == ScoreEstimate(None, 1, 3)


@pytest.mark.parametrize(("true_per_mm2", "score"), [(1, 1), (5.5, 2), (14, 3)])
def test_small_fields_are_pooled_once_they_hold_a_hot_spots_area(true_per_mm2, score):
    bed = square(500)
    fields = [evidence(bed, *detected(500, true_per_mm2, seed)) for seed in range(40)]
    assert estimate_score(fields[:7]) == estimate_score([]) == ScoreEstimate()
    assert estimate_score(fields).score == score
    assert estimate_score(fields[::-1]) == estimate_score(fields)


def test_a_case_takes_its_highest_slide():
    bed = square(2000)
    slides = [evidence(bed, *sure(count), FAULTLESS) for count in (3, 10, 5)]
    assert estimate_score(slides) == ScoreEstimate(2, 2, 2)


def test_evidence_is_the_same_in_any_order_and_after_json():
    bed, (points_um, scores) = square(3000), detected(3000, 3, seed=2)
    found = evidence(bed, points_um, scores)
    assert len(set(found.drawn_scores)) > 1
    assert evidence(bed, points_um[::-1], scores[::-1]) == found
    assert ScoreEvidence.model_validate_json(found.model_dump_json()) == found


@pytest.mark.parametrize("seed", range(3))
def test_coarse_circles_count_about_as_the_exact_hot_spot(seed):
    bed = bed_of(tumor(3000, 2500, seed))
    points_um = np.random.default_rng(seed).uniform(0, 2500, (600, 2))
    points_um = points_um[bed.labels.at(points_um) > 0]
    circles = CoarseCircles(bed, 2)
    counts = np.bincount(circles.cells_of(points_um), minlength=circles.bed_mm2.size)
    exact = find_hotspots(bed, points_um, 2)[0].holds(points_um).sum()
    assert circles.most(counts.astype(np.uint16)[:, None])[0] == pytest.approx(exact, rel=0.04)


@pytest.mark.parametrize(
    "change",
    [{"from_scores": [0.5, 0.2, 0.6, 0.8]}, {"true_shares": [0.5] * 4}, {"false_per_mm2": [1]}],
)
def test_a_table_that_cannot_be_true_is_refused(change):
    with pytest.raises(ValidationError):
        DetectorErrors(**ERRORS.model_dump() | change)


def test_near_misses_are_the_strongest_under_the_threshold_and_grow_with_the_figures():
    weak = np.linspace(0.05, 0.49, 100, dtype=np.float32)
    assert choose_near_misses(np.append(weak, 0.5), 0.5, 2).tolist() == list(range(99, 75, -1))
    assert len(choose_near_misses(np.append(weak, [0.9] * 40), 0.5, 2)) == 40
    assert len(choose_near_misses(np.append(weak, [0.9] * 400), 0.5, 2)) == 60


def test_an_inflamed_corner_is_no_hot_spot():
    quiet, inflamed = detected(6000, 0.3, seed=3), detected(1500, 0, seed=4, lookalikes=6)
    points_um, scores = (np.concatenate(pair) for pair in zip(quiet, inflamed, strict=True))
    assert estimate_score([evidence(square(6000), points_um, scores, None)]).score == 3
    assert estimate_score([evidence(square(6000), points_um, scores)]).score == 1
