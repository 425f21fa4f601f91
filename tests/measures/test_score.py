import pytest

from mitostroma.measure.score import (
    Cutoffs,
    distance_to_cutoffs,
    highest_counts,
    mitotic_score,
    nottingham_grade,
    stroma_percent,
)


@pytest.mark.parametrize(
    ("area_mm2", "highest_1", "highest_2"),
    [(2, 7, 14), (2.73, 9, 19), (1.26, 4, 9), (3.74, 13, 27), (10, 36, 73), (20, 73, 146), (60, 219, 438)],
)
def test_the_score_changes_exactly_at_each_cut_off(area_mm2, highest_1, highest_2):
    counts = [0, highest_1, highest_1 + 1, highest_2, highest_2 + 1]
    assert [mitotic_score(count, area_mm2) for count in counts] == [1, 1, 2, 2, 3]


def test_float_noise_moves_no_cut_off():
    for hundredths in range(1, 30_000, 7):
        assert highest_counts(hundredths / 100) == [
            365 * hundredths // 10_000,
            73 * hundredths // 1000,
        ]
    assert mitotic_score(73, sum([0.1] * 100)) == 2


@pytest.mark.parametrize(("count", "lower", "higher"), [(0, None, 8), (7, None, 1), (8, 1, 7), (20, 6, None)])
def test_distance_to_the_cut_offs(count, lower, higher):
    assert distance_to_cutoffs(count, 2) == Cutoffs(lower, higher)


def test_the_grade_at_every_sum():
    points = [(1, 1, 1), (1, 2, 1), (2, 2, 1), (2, 2, 2), (3, 3, 1), (3, 2, 3), (3, 3, 3), (3, None, 3)]
    assert [nottingham_grade(*three) for three in points] == [1, 1, 1, 2, 2, 3, 3, None]


def test_the_ratio_needs_a_bed_and_no_least_share_of_epithelium():
    assert stroma_percent(0, 0.95) == 100
    assert stroma_percent(0.049, 0.951) == 95.1
    assert stroma_percent(0, 0) is None
