"""Trainings of a few steps, mostly on generated images, which show that the parts fit and no more."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from made_slides import tissue, write_image
from model_contract import check_contract, runner_of
from outputs import summary_rows
from PIL import Image
from rich.progress import Progress
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mitostroma.datasets import Sample, read_image, read_manifests, write_manifest
from mitostroma.errors import InputError, UsageError
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.geometry import PixelBox
from mitostroma.inputs.tables import read_table
from mitostroma.models.graph import Graph
from mitostroma.models.interfaces import Window
from mitostroma.papers.xu.training.examples import SubImages
from mitostroma.papers.xu.training.settings import XuSettings
from mitostroma.papers.xu.training.svm import train_svm
from mitostroma.training import job
from mitostroma.training.run import Deadline, Run

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "xu2016"
QUICK = "batch_size = 16\nlayer_steps = 4\nsweep_steps = 1\nsteps = 16\nsearch_regions = 150\n"
SPLITS = ["train"] * 4 + ["val", "test"]


def cellular(width, height, seed):
    """Far darker and finer-grained than `tissue`, so that any method tells the two apart at once."""
    rgb = (tissue(width, height, mpp=1.2, seed=seed) * (0.55, 0.55, 0.75)).astype(np.uint8)
    rgb[np.ix_(np.arange(height) % 40 < 4, np.arange(width) % 40 < 4)] = 230  # without gaps, it is under ink
    return rgb


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with fields.csv, whose images are half of each class, and patches.csv."""
    folder = tmp_path_factory.mktemp("xu")
    fields, patches = [], []
    for seed, split in enumerate(SPLITS):
        kinds = {"epithelium": cellular(200, 200, seed), "stroma": tissue(200, 200, seed=seed)}
        image = write_image(folder / f"{seed}.png", np.hstack(list(kinds.values())))
        Image.fromarray(np.kron([[1, 2]], np.ones((200, 200))).astype(np.uint8)).save(
            folder / f"{seed}.mask.png"
        )
        fields.append(Sample(image, f"case{seed}", "made", split, 0.5, mask=folder / f"{seed}.mask.png"))
        for name, rgb in kinds.items():
            image = write_image(folder / f"{name}{seed}.png", rgb)
            patches.append(Sample(image, f"{name}{seed}", "made", split, 0.5, label=name))
    write_manifest(folder / "fields.csv", fields)
    write_manifest(folder / "patches.csv", patches)
    (folder / "quick.toml").write_text(QUICK)
    return folder


def train(method, manifest, out, settings=QUICK, **options):
    path = out.with_suffix(".toml")
    path.write_text(settings)
    return job.train(method, [manifest], out, settings_file=path, **options)


def changed(manifest, folder, change):
    write_manifest(folder / "changed.csv", change(read_manifests([manifest])))
    return folder / "changed.csv"


def figures_on_test(model, manifest):
    (row,) = evaluate(
        Predictor(model), [sample for sample in read_manifests([manifest]) if sample.split == "test"]
    )
    return row.values


@pytest.fixture(scope="module")
def network(made):
    return train("dcnn-sw-svm", made / "fields.csv", made / "network")


@pytest.mark.parametrize(
    "method", ["dcnn-slic-smc", "dcnn-ncut-svm", "color-sw-svm", "lbp-sw-svm", "perception-sw-svm"]
)
def test_each_choice_trains_into_a_model_that_maps_both_classes(method, made, tmp_path):
    model = train(method, made / "fields.csv", tmp_path / "model")
    check_contract(model.folder)
    values = figures_on_test(model, made / "fields.csv")
    assert model.card.task == "tissue" and min(values["epithelium_dice"], values["stroma_dice"]) > 0.8


def test_the_network_is_the_papers_and_was_trained_its_way(network):
    graph = onnx.load(network.folder / "features.onnx").graph
    shapes = {tuple(tensor.dims) for tensor in graph.initializer if tensor.name.endswith("weight")}
    assert shapes == {(20, 3, 5, 5), (50, 20, 5, 5), (500, 1250), (100, 500)}
    operators = [node.op_type for node in graph.node]
    assert (operators.count("Sigmoid"), operators.count("MaxPool")) == (4, 2)
    record = network.card.training_settings
    assert list(record["steps_done"]) == ["layer 1", "layer 2", "layer 3", "layer 4", "network"]
    assert [trial["round"] for trial in record["sweep"]] == ["coarse"] * 5 + ["fine"] * 3
    assert (
        record["learning_rate"]
        == min(record["sweep"][5:], key=lambda trial: trial["val_loss"])["learning_rate"]
    )
    assert {path.suffix for path in network.folder.iterdir()} == {".json", ".onnx", ".csv", ".png"}


def test_neighbouring_tiles_agree_on_their_windows(network):
    segmenter, margin = runner_of(network), network.card.margin_px
    rgb = np.hstack([cellular(170, 60, 7), tissue(230, 60, seed=7)])
    whole, _ = segmenter.segment(Window(rgb, PixelBox(0, 0, 400, 60)), {})
    right, _ = segmenter.segment(Window(rgb[:, 150 - margin :], PixelBox(margin, 0, 250, 60)), {})
    np.testing.assert_allclose(right[:, margin:], whole[:, 150:], atol=1e-4)


def test_analysis_needs_nothing_of_the_train_extra(network, made, tmp_path):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'onnx', 'matplotlib']))"
    command = [sys.executable, "-c", f"{blocked}; from mitostroma.cli import main; main()", "analyze"]
    options = ["--mpp", "0.5", "--only", "tissue", "--tissue-model", network.folder]
    subprocess.run([*command, made / "5.png", "-o", tmp_path, *options], check=True)
    (row,) = summary_rows(tmp_path)
    assert float(row["epithelium_mm2"]) / float(row["tissue_mm2"]) == pytest.approx(0.5, abs=0.08)


def test_the_comparison_makes_the_model_that_train_makes(network, made, tmp_path):
    options = ["--only", "fields-dcnn-sw-svm-paper", "--settings", made / "quick.toml"]
    command = [sys.executable, BENCHMARK, made / "fields.csv", made / "patches.csv", "-o", tmp_path, *options]
    subprocess.run(command, check=True)
    card = json.loads((tmp_path / "models/fields-dcnn-sw-svm-paper/card.json").read_bytes())
    assert card["training_settings"] == network.card.training_settings
    accuracy = figures_on_test(network, made / "fields.csv")["accuracy"]
    assert f"| {100 * accuracy:.1f} |" in (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert {path.name[:4] for path in tmp_path.glob("fig*")} == {"fig3", "fig5", "fig7"}


def test_a_modern_patch_classifier_without_val_rows_reads_color_and_grey(made, tmp_path):
    manifest = changed(
        made / "patches.csv", tmp_path, lambda rows: [row for row in rows if row.split != "val"]
    )
    settings = (BENCHMARK / "modern.toml").read_text().replace("2000", "40") + "batch_size = 16\n"
    model = train("dcnn-sw-smc", manifest, tmp_path / "model", settings)
    assert (model.card.task, model.card.stain) == ("patch", "any")
    assert (model.card.parameters["size_px"], model.card.parameters["step_px"]) == (80, 40)
    predictor = Predictor(model)
    for sample in read_manifests([manifest])[-2:]:
        Image.fromarray(read_image(sample)).convert("L").save(tmp_path / f"{sample.label}.png")
        grey = replace(sample, image=tmp_path / f"{sample.label}.png")
        assert predictor(sample).patch_class == predictor(grey).patch_class == sample.label


def test_a_mask_on_a_val_row_does_not_make_a_patch_classifier_a_tissue_model(made, tmp_path):
    masked = replace(read_manifests([made / "fields.csv"])[4], label="epithelium")
    manifest = changed(made / "patches.csv", tmp_path, lambda rows: [masked, *rows])
    assert train("color-sw-svm", manifest, tmp_path / "model").card.task == "patch"


def test_real_grey_patches_through_train_evaluate_and_analyze(data, run, tmp_path):
    manifest = changed(data / "tissue/ihc.csv", tmp_path, lambda rows: rows[::9])
    model = tmp_path / "model"
    (tmp_path / "quick.toml").write_text("svm_regions = 600\nsearch_regions = 200\n")
    run("train", "lbp-sw-svm", "--data", manifest, "-o", model, "--settings", tmp_path / "quick.toml")
    run("evaluate", model, "--data", manifest, "-o", tmp_path / "figures")
    assert read_table(tmp_path / "figures/metrics.csv", required=["accuracy"])[0].number("accuracy") > 0.85

    grey = next(sample for sample in read_manifests([manifest]) if sample.split == "test")
    brown = write_image(
        tmp_path / "brown.png", (read_image(grey) * (1, 0.95, 0.9) + (0, 8, 0)).clip(0, 255).astype("u1")
    )
    run("analyze", grey.image, brown, "-o", tmp_path / "out", "--mpp", "0.5", "--tissue-model", model)
    rows = summary_rows(tmp_path / "out")
    assert [row["patch_class"] for row in rows] == [grey.label] * 2 == ["epithelium"] * 2
    for row in rows:
        assert 1.5 <= float(row["patch_score"]) <= 3
        assert "Heat map" in (tmp_path / "out" / row["folder"] / "report.html").read_text(encoding="utf-8")


def test_with_no_time_at_all_there_is_still_a_whole_model(made, tmp_path):
    model = train("dcnn-sw-svm", made / "fields.csv", tmp_path / "model", "", deadline=Deadline(0))
    assert set(model.card.training_settings["steps_done"].values()) == {1}
    assert len(model.card.training_settings["svm"]["search"]) == 1
    check_contract(model.folder)


@pytest.mark.parametrize(
    ("method", "manifest", "change", "message"),
    [
        ("dcnn-slic-svm", "patches", list, "Add a `mask` column.*sliding-window method"),
        (
            "lbp-sw-svm",
            "patches",
            lambda rows: [replace(row, label="mitosis") for row in rows],
            "`mask`.*`label`",
        ),
        ("dcnn-sw-smc", "patches", lambda rows: rows[::2], "labelled stroma were found in 0"),
        ("color-sw-svm", "fields", lambda rows: rows[3:], "found in 1 .* at least two cases"),
    ],
)
def test_missing_labels_are_named(method, manifest, change, message, made, tmp_path):
    with pytest.raises(InputError, match=message):
        train(method, changed(made / f"{manifest}.csv", tmp_path, change), tmp_path / "model")


def test_a_step_that_does_not_divide_the_window_is_refused(made, tmp_path):
    with pytest.raises(UsageError, match=r"size_px \(50\) must be a multiple of step_px \(20\)"):
        train("color-sw-svm", made / "fields.csv", tmp_path / "model", "step_px = 20")


def ring(count=300):
    """Return examples from 25 cases, with features in which one class surrounds the other."""
    random = np.random.default_rng(0)
    points = random.normal(size=(count, 2))
    classes = (np.hypot(*points.T) > 1.2).astype(int)
    examples = SubImages(
        np.zeros((count, 1, 1, 3), np.uint8), classes, random.integers(25, size=count).astype(str)
    )
    return examples, (points * (40, 0.1) + (200, 3)).astype(np.float32)


def test_ten_folds_hold_out_every_case_once_and_whole():
    examples, _ = ring()
    folds = examples.folds_by_case(10)
    assert len(folds) == 10
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(examples)))
    assert not any(set(examples.cases[fit]) & set(examples.cases[held]) for fit, held in folds)


def test_the_saved_graph_is_the_gaussian_svm_that_the_search_chose(tmp_path):
    examples, features = ring()
    run = Run("color-sw-svm", [], tmp_path, 0, None, torch.device("cpu"), Deadline(), Progress(disable=True))
    run.scratch.mkdir()
    chosen = train_svm(run, XuSettings(), examples, features, tmp_path / "svm.onnx")["svm"]
    best = max(chosen["search"], key=lambda tried: tried["accuracy"])
    assert (chosen["C"], chosen["gamma"]) == (best["C"], best["gamma"])
    scaled = StandardScaler().fit_transform(features)
    margins = SVC(C=best["C"], gamma=best["gamma"]).fit(scaled, examples.classes).decision_function(scaled)
    first, second = Graph("svm", (tmp_path / "svm.onnx").read_bytes(), "cpu")(features).T
    near = np.abs(margins) < 3
    logits = np.log(second[near] / first[near])
    slope = np.median(logits / margins[near])
    assert slope > 0
    np.testing.assert_allclose(logits / slope, margins[near], atol=0.02)
