"""Floors under the bundled tissue and lesion models, on a few real images that they were not trained on."""

from dataclasses import replace

import pytest

from mitostroma import load_model
from mitostroma.datasets import read_manifests
from mitostroma.evaluation import Predictor, evaluate


def figures(name, samples):
    model = load_model(name)
    trained = {case for item in model.card.training_data for case in item.cases}
    unseen = [sample for sample in samples if sample.case not in trained]
    return {row.cohort: row.values for row in evaluate(Predictor(model), unseen)}


@pytest.fixture(scope="module")
def microarrays(data):
    return [sample for sample in read_manifests([data / "tissue/fields.csv"]) if sample.split == "test"]


def test_the_tissue_model_maps_the_microarrays(microarrays):
    found = figures("tissue", microarrays)
    assert found["NKI"]["accuracy"] >= 0.91
    assert found["VGH"]["accuracy"] >= 0.90


def test_the_tissue_model_keeps_debris_and_fat_out(data):
    tiles = [sample for sample in read_manifests([data / "tissue/tiles.csv"]) if sample.split == "test"]
    found = figures("tissue", [tile for tile in tiles if tile.label in ("debris", "fat")][::4])["Kather2016"]
    assert min(found["right_debris"], found["right_fat"]) >= 0.8


def test_the_lesion_model_keeps_carcinoma(microarrays, data):
    fields = [sample for sample in read_manifests([data / "mitosis/fields.csv"]) if sample.split == "test"]
    found = figures(
        "lesion", [replace(sample, label="invasive") for sample in microarrays[::3] + fields[::3]]
    )
    assert set(found) == {"NKI", "VGH", "ICPR2012"}
    assert all(values["kept_invasive"] >= 0.93 for values in found.values())


def test_the_lesion_model_leaves_out_what_is_not_invasive(data):
    found = figures("lesion", read_manifests([data / "lesion/images.csv"]))
    assert found["UCSB"]["kept_benign"] <= 0.5
    assert found["BACH"]["kept_invasive"] >= 0.9
    assert max(found["BACH"][f"kept_{label}"] for label in ("normal", "benign", "in_situ")) <= 0.3
