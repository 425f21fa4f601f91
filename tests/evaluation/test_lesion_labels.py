"""Lesion labels from a review to `evaluate`, with a model that takes dark tissue for in situ."""

import made_slides
import numpy as np
import pytest
import shapely
from rich.progress import Progress
from stored_results import rows
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model

from mitostroma import analyze
from mitostroma.datasets import Sample, read_image, read_outlines, write_manifest
from mitostroma.datasets.importers import import_dataset
from mitostroma.evaluation import job
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Draw, SignOff

PALE, DARK = 100, 38  # the green of a nest that the model calls invasive, and in situ
LEFT_UM, RIGHT_UM = (200, 256), (850, 256)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    card = {"task": "lesion", "classes": ["in_situ", "invasive"], "threshold": 0.7, "mpp": 2}
    card["parameters"] = {"activation": "softmax", "mean": [0, -55, 0]}
    return {
        "tissue_model": tiny_tissue_model(folder / "tissue"),
        "lesion_model": tiny_tissue_model(folder / "lesion", **card),
        "mitosis_model": tiny_mitosis_model(folder / "mitosis"),
    }


def write_slide(path, left, right):
    colors = np.full((1024, 2048, 3), (215, 165, 205))
    for (x, y), green in ((LEFT_UM, left), (RIGHT_UM, right)):
        colors[2 * y - 300 : 2 * y + 300, 2 * x - 300 : 2 * x + 300] = 130, green, 175
    rgb = (colors + made_slides.tissue(2048, 1024)[..., 1:2] / 4 - 30).astype(np.uint8)
    rgb[-100:] = made_slides.glass(2048, 100)
    return made_slides.write_svs(path, draw_figures(rgb, [LEFT_UM], 0.5))


def compare(names, manifest, models, split="test"):
    options = {"tissue_model": str(models["tissue_model"]), "workers": 1, "device": "cpu"}
    out = manifest.with_name("comparison")
    job.compare(
        list(map(str, names)), [manifest], out, split=split, progress=Progress(disable=True), **options
    )
    return rows(out / "metrics.csv"), (out / "report.html").read_text()


def test_the_share_of_epithelium_kept_is_given_for_each_label(models, tmp_path):
    (tmp_path / "damaged.svs").write_bytes(b"no image")
    images = {
        "invasive": write_slide(tmp_path / "a.svs", PALE, PALE),
        "in_situ": write_slide(tmp_path / "b.svs", DARK, DARK),
        "malignant": write_slide(tmp_path / "c.svs", PALE, DARK),
        "benign": write_slide(tmp_path / "d.svs", PALE, PALE),
        "normal": tmp_path / "damaged.svs",
    }
    samples = [Sample(image, label, "made", "test", 0.5, label=label) for label, image in images.items()]
    write_manifest(tmp_path / "labels.csv", samples)
    [row], page = compare([models["lesion_model"]], tmp_path / "labels.csv", models)
    kept = [float(row[f"kept_{label}"]) for label in ("invasive", "in_situ", "malignant", "benign")]
    assert kept == pytest.approx([1, 0, 0.5, 1], abs=0.07)  # the model is unsure of a nest's rim
    assert [row[name] for name in ("tp", "fn", "fp", "tn", "refused", "kept_normal")] == [*"10211", ""]
    assert "benign, 100 % of the epithelium kept" in page


def test_the_page_is_written_for_a_slide_too_large_to_read_whole(models, tmp_path, monkeypatch):
    (tmp_path / "points.csv").write_text("x,y,label\n1000,100,mitosis\n")
    slide = write_slide(tmp_path / "a.svs", PALE, PALE)
    samples = [Sample(slide, "a", "made", "test", 0.5, points=tmp_path / "points.csv", label="epithelium")]
    write_manifest(tmp_path / "labels.csv", samples)
    monkeypatch.setattr("mitostroma.slides.limits.MAX_UNTILED_PIXELS", 100_000)
    found, page = compare([models["tissue_model"], models["mitosis_model"]], tmp_path / "labels.csv", models)
    assert [row["refused"] for row in found] == ["0", "0"]
    assert "Missed mitoses" in page
    assert "Worst maps" in page


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_correction_becomes_a_label_on_its_own_region(is_signed, models, tmp_path):
    [result] = analyze(write_slide(tmp_path / "P1.svs", PALE, PALE), tmp_path / "out", **models)
    session, ring_um = (
        ReviewSession(ResultFolder(result.folder)),
        shapely.box(680, 80, 1020, 430).exterior.coords,
    )
    session.apply(Draw(kind="benign", ring_um=list(ring_um)))
    session.apply(Draw(kind="in_situ", ring_um=list(ring_um)))
    if is_signed:
        session.apply(SignOff(part="bed", name="A reader"))
    samples = import_dataset("reviews", tmp_path / "out", tmp_path / "reviews.csv").samples
    assert [sample.label for sample in samples] == ["in_situ", "invasive"][: 1 + is_signed]
    holds, is_nest = read_outlines(samples[0]), read_image(samples[0])[..., 0] < 190
    assert holds.sum() == pytest.approx(340 * 350, rel=0.01)
    assert holds[is_nest].mean() > 0.98
    [row], _ = compare([models["lesion_model"]], tmp_path / "reviews.csv", models, split="train")
    assert float(row["kept_in_situ"]) == 1
