"""Floors under the bundled detector's accuracy, a little below what docs/validation.md states."""

import numpy as np
import pytest
from robustness import Perturbed

from mitostroma import load_model
from mitostroma.datasets import read_manifests
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.survey.facts import Deepening
from mitostroma.survey.fading import deepened


def restained(hematoxylin, eosin):
    return lambda rgb, mpp: (
        deepened(rgb, Deepening(glass=[242] * 3, hematoxylin=hematoxylin, eosin=eosin)),
        mpp,
    )


@pytest.fixture(scope="module")
def detector():
    return Predictor(load_model("mitosis"), alone=True)


@pytest.mark.parametrize(("manifest", "least_f1"), [("fields.csv", 0.66), ("midog-fields.csv", 0.69)])
def test_it_finds_and_counts_the_mitoses_of_unseen_patients(data, detector, manifest, least_f1):
    samples = [row for row in read_manifests([data / "mitosis" / manifest]) if row.split == "test"]
    (cohort,) = evaluate(detector, samples)
    assert not cohort.cases_trained_on
    assert cohort.values["f1"] >= least_f1
    assert -30 <= cohort.values["count_bias_percent"] <= 25


def test_it_finds_few_figures_in_benign_breast(data, detector):
    rows = read_manifests([data / "lesion/images.csv"])
    found = [detector(row) for row in rows if (row.cohort, row.label) == ("UCSB", "benign")]
    scores, area_mm2 = np.concatenate([each.scores for each in found]), sum(each.area_mm2 for each in found)
    assert area_mm2 > 1.5
    assert np.count_nonzero(scores >= detector.model.card.threshold) <= 2


def test_a_faded_stain_gives_the_same_count(data, detector):
    samples = [row for row in read_manifests([data / "mitosis/fields.csv"]) if row.split == "test"]
    clean, faded = (
        sum(np.count_nonzero(predictor(row).scores >= detector.model.card.threshold) for row in samples)
        for predictor in (detector, Perturbed(detector.model, restained(0.35, 0.35), alone=True))
    )
    assert clean >= 60
    assert faded == pytest.approx(clean, rel=0.2)


def test_a_dark_stain_adds_few_figures(data, detector):
    samples = [row for row in read_manifests([data / "mitosis/fields.csv"]) if row.split == "val"]
    darkened = Perturbed(detector.model, restained(1.6, 1), alone=True)
    clean, dark = (evaluate(predictor, samples)[0].values for predictor in (detector, darkened))
    assert dark["f1"] >= 0.65
    assert dark["count_bias_percent"] - clean["count_bias_percent"] <= 30
