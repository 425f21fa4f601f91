import numpy as np
import pytest
from scipy.special import expit

from mitostroma.evaluation.tally import Tally
from mitostroma.training.calibration import (
    choose_threshold,
    fit_probabilities,
    measure_errors,
    weigh_equally,
)


def field(true_scores, false_scores, missed=0):
    found = np.arange(len(true_scores) + len(false_scores))[:, None] * (100.0, 0)
    truth = np.concatenate([found[: len(true_scores)], np.arange(missed)[:, None] * (100.0, 0) + 50])
    tally = Tally()
    tally.add_detections(found, np.array([*true_scores, *false_scores], np.float32), truth, 5)
    return tally


def test_the_threshold_parts_scores_that_can_be_parted():
    assert 0.4 < choose_threshold(field([0.8, 0.9, 0.95] * 10, [0.2, 0.3, 0.4] * 30)) <= 0.8


@pytest.mark.parametrize("seed", range(10))
def test_the_threshold_counts_within_a_fifth_of_the_truth(seed):
    random = np.random.default_rng(seed)
    true, false = random.beta(5, 2, 80), random.beta(2, 5, 300)
    threshold = choose_threshold(field(true, false, missed=20))
    assert 80 <= (true >= threshold).sum() + (false >= threshold).sum() <= 120


def test_a_small_cohort_weighs_as_much_as_a_large_one():
    large, small = field([0.9] * 200, [0.6] * 30), field([0.5] * 10, [0.1] * 10)
    assert choose_threshold(weigh_equally([large, small])) <= 0.5
    large += small
    assert choose_threshold(large) > 0.6


def test_overconfident_scores_become_probabilities():
    random = np.random.default_rng(0)
    logits = random.normal(1, 2, 1500)
    is_true = random.random(len(logits)) < expit(0.7 * logits - 1)
    line = fit_probabilities(field(expit(logits[is_true]), expit(logits[~is_true])))
    assert line == pytest.approx((0.7, -1), abs=0.15)


def test_the_cards_errors_are_those_of_all_cases_together():
    fields = [Tally(), Tally()]
    fields[0].count(tp=30, fn=10, fp=2, counted_mm2=1)
    fields[1].count(tp=6, fn=2, fp=10, counted_mm2=3)
    assert measure_errors(fields) == {"recall": 0.75, "false_positives_per_mm2": 3}
