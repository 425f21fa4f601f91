"""The statistics against published worked examples."""

import numpy as np
import pytest

from mitostroma.report.study.statistics import Statistic, bland_altman, icc, weighted_kappa


def numbers(estimate):
    return estimate.value, estimate.low, estimate.high


def test_icc_of_shrout_and_fleiss_1979():
    """Their Table 2 gives 0.29. The interval is that of R's psych::ICC."""
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert numbers(icc(ratings)) == pytest.approx((0.29, 0.019, 0.76), abs=0.002)


def test_peak_flows_of_bland_and_altman_1986():
    """They give a mean difference of −2.1 and a standard deviation of 38.8."""
    large = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    bias, lower, upper = bland_altman(np.subtract(large, mini))
    assert numbers(bias) == pytest.approx((-2.1, -22.0, 17.8), abs=0.06)
    assert lower.value == pytest.approx(-2.1 - 1.96 * 38.8, abs=0.1)
    assert upper.high - upper.value == pytest.approx(2.12 * 38.8 * (3 / 17) ** 0.5, abs=0.1)


def test_kappa_of_the_couples_in_rs_vcd_package():
    """`confint(Kappa(SexualFun))`, with linear weights."""
    table = np.array([[7, 7, 2, 3], [2, 8, 3, 7], [1, 5, 4, 9], [2, 8, 9, 14]])
    assert numbers(weighted_kappa(table, power=1)) == pytest.approx((0.2374, 0.08388, 0.39088), abs=5e-5)


def test_quadratic_kappa_is_the_icc_in_a_large_sample():
    random = np.random.default_rng(0)
    scores = np.digitize(random.normal(size=(5000, 1)) + random.normal((0, 0.3), 0.6, (5000, 2)), [-0.3, 0.8])
    table = np.histogram2d(*scores.T, bins=3)[0]
    assert weighted_kappa(table, power=2).value == pytest.approx(icc(scores).value, abs=0.001)


def test_intervals_hold_the_truth_about_19_times_in_20():
    random = np.random.default_rng(1)
    shares = np.array([[25, 8, 1], [9, 20, 6], [2, 7, 22]]) / 100
    true_kappa = weighted_kappa(shares * 100, power=2).value
    held = []
    for _ in range(400):
        ratings = random.normal(50, 12, (60, 1)) + random.normal(0, 6, (60, 2))
        estimates = (
            (icc(ratings), 144 / 180),
            (bland_altman(ratings[:, 0] - ratings[:, 1])[0], 0),
            (weighted_kappa(random.multinomial(100, shares.ravel()).reshape(3, 3), power=2), true_kappa),
        )
        held.append([estimate.low <= truth <= estimate.high for estimate, truth in estimates])
    assert np.mean(held, axis=0) == pytest.approx([0.95] * 3, abs=0.035)


@pytest.mark.filterwarnings("error")
def test_data_that_define_no_statistic_give_none_and_never_nan():
    assert icc(np.array([[3.0, 4]])) == icc(np.full((5, 2), 0.1)) == Statistic()
    assert weighted_kappa(np.diag([0, 7, 0]), power=2) == Statistic()
    assert icc(np.array([[0.1, 0.1], [0.7, 0.7]])) == Statistic(1, 1, 1)
    random = np.random.default_rng(2)
    for _ in range(1000):
        ratings = random.integers(0, 3, (random.integers(1, 5), 2))
        table = np.histogram2d(*ratings.T, bins=3, range=[(0, 3)] * 2)[0]
        for estimate in (icc(ratings), weighted_kappa(table, power=2), bland_altman(np.diff(ratings))[0]):
            assert np.isfinite([each for each in numbers(estimate) if each is not None]).all()
            assert estimate.low is None or estimate.low - 1e-9 <= estimate.value <= estimate.high + 1e-9
