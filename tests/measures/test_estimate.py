import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_maps import EPITHELIUM, canvas, cluster, findings_of

from mitostroma.measure.measurer import measure
from mitostroma.measure.mitoses import choose_near_misses
from mitostroma.measure.score import estimated, mitotic_score
from mitostroma.models.detector_errors import DetectorErrors


@pytest.mark.parametrize(("count", "score"), [(0, 1), (7, 1), (8, 2), (14, 2), (15, 3)])
def test_a_faultless_detector_scores_what_it_detects(count, score):
    assert list(estimated(count, 2, DetectorErrors.stated(0)).values()) == [count, score, score, score]
    assert estimated(count, 2, None) == {"hotspot_estimate": count, "mitotic_score": score}


def test_false_mitoses_lower_the_estimate_and_missed_ones_raise_it():
    assert estimated(12, 2, DetectorErrors(recall=1, false_per_mm2=3))["hotspot_estimate"] == 6
    assert estimated(12, 2, DetectorErrors(recall=0.5, false_per_mm2=0))["hotspot_estimate"] == 24


@settings(derandomize=True)
@given(st.integers(0, 80), st.floats(0.2, 10), st.floats(0.3, 1), st.floats(0, 10))
def test_the_score_is_the_estimates_and_never_falls_with_the_count(count, area_mm2, recall, false_per_mm2):
    errors = DetectorErrors(recall=recall, false_per_mm2=false_per_mm2)
    found, more = (estimated(each, area_mm2, errors) for each in (count, count + 1))
    assert found["mitotic_score"] == mitotic_score(found["hotspot_estimate"], area_mm2)
    assert found["mitotic_score_low"] <= found["mitotic_score"] <= found["mitotic_score_high"]
    assert all(found[name] <= more[name] for name in found)


def test_a_busy_hot_spot_gets_a_score():
    found = measure(
        findings_of(canvas(2000, 2000, EPITHELIUM), cluster(900, 900, 22), false_per_mm2=5)
    ).figures
    assert (found.hotspot_count, found.mitotic_score) == (22, 3)


def test_the_same_hot_spot_is_less_surely_busy_in_a_large_bed():
    def scores(side_um):
        bed = canvas(side_um, side_um, EPITHELIUM)
        found = measure(findings_of(bed, cluster(900, 900, 26), false_per_mm2=5)).figures
        return found.mitotic_score_low, found.mitotic_score, found.mitotic_score_high

    assert (scores(1600), scores(8000)) == ((3, 3, 3), (2, 3, 3))


def test_near_misses_are_the_strongest_that_were_not_counted_and_grow_with_the_count():
    def near_misses(*strong):
        scores = np.append(np.linspace(0.05, 0.49, 100, dtype=np.float32), strong)
        return choose_near_misses(scores, scores >= 0.5, 2).tolist()

    assert near_misses(0.5) == list(range(99, 75, -1))
    assert (len(near_misses(*[0.9] * 40)), len(near_misses(*[0.9] * 400))) == (40, 60)
