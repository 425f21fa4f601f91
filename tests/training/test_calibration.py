import numpy as np
import pytest

from mitostroma.evaluation import Tally
from mitostroma.training.calibration import cautious_false_rate, choose_threshold


def field(true_scores, false_scores, missed=0):
    found = np.arange(len(true_scores) + len(false_scores))[:, None] * (100.0, 0)
    truth = np.concatenate([found[: len(true_scores)], np.arange(missed)[:, None] * (100.0, 0) + 50])
    tally = Tally()
    tally.add_detections(found, np.array([*true_scores, *false_scores], np.float32), truth, 5)
    return tally


def case(false, mm2):
    tally = Tally()
    tally.count(fp=false, counted_mm2=mm2)
    return tally


def test_the_threshold_parts_scores_that_can_be_parted():
    assert 0.4 < choose_threshold(field([0.8, 0.9, 0.95] * 10, [0.2, 0.3, 0.4] * 30)) <= 0.8


@pytest.mark.parametrize("seed", range(10))
def test_the_threshold_counts_within_a_fifth_of_the_truth(seed):
    random = np.random.default_rng(seed)
    true, false = random.beta(5, 2, 80), random.beta(2, 5, 300)
    threshold = choose_threshold(field(true, false, missed=20))
    assert 80 <= (true >= threshold).sum() + (false >= threshold).sum() <= 120


def test_slack_buys_fewer_false_figures_within_the_count():
    random = np.random.default_rng(0)
    true, false = random.beta(5, 2, 80), random.beta(2, 4, 100)
    best, cautious = (choose_threshold(field(true, false), slack) for slack in (0, 0.5))
    assert (false >= cautious).sum() < (false >= best).sum()
    assert (true >= cautious).sum() + (false >= cautious).sum() >= 64


def test_the_false_rate_is_the_worst_cases():
    assert cautious_false_rate([case(1, 10), case(20, 4), case(3, 0.1)]) == 5


def test_no_false_figure_on_little_tissue_is_no_rate_of_zero():
    assert cautious_false_rate([case(0, 0.5), case(0, 0.5)]) == pytest.approx(
        3, abs=0.01
    )  # the rule of three
