import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist
from sklearn import metrics

from mitostroma.evaluation.metrics import area_under_roc, average_precision, binary_metrics, estimate, ratio
from mitostroma.evaluation.tally import Tally, match

coordinate = st.integers(0, 20)
percent = st.integers(1, 99).map(lambda value: value / 100)


@given(
    st.lists(st.tuples(coordinate, coordinate, percent), max_size=9),
    st.lists(st.tuples(coordinate, coordinate), max_size=6),
)
def test_matching_is_one_to_one_and_largest_at_every_threshold(detections, truth):
    detections, truth = np.reshape(detections, (-1, 3)), np.reshape(truth, (-1, 2))
    found, scores = detections[:, :2], detections[:, 2]
    partners = match(found, scores, truth, 7.5)
    hits = partners >= 0
    near = cdist(found, truth) <= 7.5
    assert len(set(partners[hits])) == hits.sum()
    assert near[hits, partners[hits]].all()
    for threshold in scores:
        largest = (maximum_bipartite_matching(csr_array(near[scores >= threshold])) >= 0).sum()
        assert hits[scores >= threshold].sum() == largest


def test_the_strongest_detection_gives_way_where_both_can_hit():
    found, truth = np.array([[4.0, 0], [-5, 0]]), np.array([[0.0, 0], [10, 0]])
    assert match(found, np.array([0.9, 0.6]), truth, 7.5).tolist() == [1, 0]


def test_curve_counts_hits_and_false_figures_at_each_threshold():
    tally = Tally()
    found = np.array([[0.0, 0], [1, 0], [50, 50], [100, 0]])
    tally.add_detections(found, np.array([0.9, 0.7, 0.6, 0.2]), np.array([[0.0, 0], [100, 0], [0, 100]]), 7.5)
    curve = tally.curve()
    places = np.searchsorted(curve.thresholds, [0.1, 0.4, 0.8, 0.95])
    assert curve.hits[places].tolist() == [2, 1, 1, 0]
    assert curve.false[places].tolist() == [2, 2, 0, 0]
    np.testing.assert_allclose(curve.f1[places], [4 / 7, 2 / 6, 2 / 4, 0])
    assert np.isnan(curve.precision[places[-1]])


def test_binary_metrics_give_the_published_figures():
    """Tables 4 and 5 of Jiménez and Racoceanu 2019."""
    values = binary_metrics(tp=551, fn=34, fp=32, tn=724)
    rounded = [round(100 * values[name], 2) for name in ("accuracy", "tpr", "tnr", "f1")]
    assert rounded == [95.08, 94.19, 95.77, 94.35]


def test_figures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.random(2000) < 0.3
    scores = (0.4 + 0.2 * truth + random.normal(0, 0.15, 2000)).clip(0.01, 0.99).round(2)
    called = scores >= 0.5
    (tn, fp), (fn, tp) = metrics.confusion_matrix(truth, called) * 10**7  # as many as pixels are
    values = binary_metrics(tp=tp, fn=fn, fp=fp, tn=tn)
    assert values["mcc"] == pytest.approx(metrics.matthews_corrcoef(truth, called))
    assert values["ppv"] == pytest.approx(metrics.precision_score(truth, called)) == 1 - values["fdr"]
    assert values["npv"] == pytest.approx(metrics.precision_score(~truth, ~called))
    assert (values["fpr"], values["fnr"]) == pytest.approx((1 - values["tnr"], 1 - values["tpr"]))
    tally = Tally()
    tally.add_scores(positives=scores[truth], negatives=scores[~truth])
    assert area_under_roc(tally) == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert average_precision(tally) == pytest.approx(metrics.average_precision_score(truth, scores))


def test_what_is_undefined_is_none():
    values = binary_metrics(tp=0, fn=0, fp=0, tn=5)
    assert {name for name in values if values[name] is not None} == {"accuracy", "tnr", "fpr", "npv"}


def share_right(cases):
    tallies = [Tally() for _ in cases]
    for tally, (right, count) in zip(tallies, cases, strict=True):
        tally.count(right=right, count=count)
    return estimate(tallies, lambda tally: {"share": ratio(tally.counts["right"], tally.counts["count"])})[
        "share"
    ]


def test_intervals_resample_cases_however_many_pixels_they_hold():
    found = share_right([(10**6, 10**6)] * 50 + [(0, 10**6)] * 50)
    assert (found.low, found.value, found.high) == pytest.approx((0.4, 0.5, 0.6), abs=0.015)


@pytest.mark.parametrize("cases", [[(3, 4)], [(3, 4), (0, 0), (0, 0)]])
def test_a_figure_from_one_case_has_no_interval(cases):
    assert vars(share_right(cases)) == {"value": 0.75, "low": None, "high": None}
