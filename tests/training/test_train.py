"""Trainings of a few steps on generated images, which show that the parts fit and no more."""

import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import timm
from made_slides import tissue, write_image
from model_contract import check_contract
from PIL import Image
from tiny_models import draw_figures

from mitostroma import load_model
from mitostroma.datasets import Sample, read_manifests, write_manifest
from mitostroma.errors import InputError, UsageError
from mitostroma.models.cascade import CascadeParameters
from mitostroma.models.graph import Graph
from mitostroma.training import job, loop
from mitostroma.training.export import export, restore
from mitostroma.training.mitosis.networks import CROP_PX, Referee

FIGURES_PX = [(40, 50), (110, 70), (60, 140), (150, 190), (200, 60), (210, 130)]
QUICK = {
    "tissue": "steps = 6\nfine_tune_steps = 6\nbatch = 2\n",
    "mitosis": "screener_steps = 4\nscreener_rounds = 2\nreferee_steps = 2\ndisguise_steps = 2\nbatch = 8\n",
}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    points = folder / "points.csv"
    points.write_text("x,y,label\n" + "".join(f"{x},{y},mitosis\n" for x, y in FIGURES_PX))
    mask = folder / "mask.png"
    Image.fromarray(np.kron([[1, 2]], np.ones((256, 128))).astype(np.uint8)).save(mask)
    samples = []
    for seed, split in enumerate(["train", "train", "train", "val", "val", "test"]):
        rgb = draw_figures(tissue(256, 256, seed=seed), [(x / 2, y / 2) for x, y in FIGURES_PX], 0.5)
        image = write_image(folder / f"{seed}.png", rgb)
        samples.append(Sample(image, f"case{seed}", "made", split, 0.5, mask=mask, points=points))
    write_manifest(folder / "labels.csv", samples)
    return folder / "labels.csv"


def train(method, manifest, out, settings=None, **options):
    path = out.with_suffix(".toml")
    path.write_text(QUICK[method] if settings is None else settings)
    return job.train(method, [manifest], out, settings_file=path, **options)


@pytest.fixture(scope="module")
def tuned(manifest, tmp_path_factory):
    return train("tissue", manifest, tmp_path_factory.mktemp("tuned") / "model", init="tissue")


@pytest.mark.parametrize("method", ["tissue", "mitosis"])
def test_a_recipe_gives_a_whole_model(method, manifest, tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        "timm.create_model", lambda name, pretrained, **options: create(name, **options)
    )  # no download
    model = train(method, manifest, tmp_path / "model")
    check_contract(model)
    assert [item.cases for item in model.card.training_data] == [["case0", "case1", "case2"]]
    assert {figure.split for figure in model.card.figures} == {"val"}
    assert {"curves.csv", "curves.png"} <= {path.name for path in model.folder.iterdir()}
    assert not (model.folder / "checkpoints").exists()
    assert not any(str(sys.prefix).encode() in path.read_bytes() for path in model.folder.glob("*.onnx"))


def test_fine_tuning_changes_the_weights_and_inherits_the_cases(tuned):
    start = load_model("tissue")
    assert (tuned.folder / "model.onnx").read_bytes() != (start.folder / "float/model.onnx").read_bytes()
    batch = tissue(64, 64).T[None].astype(np.float32)  # bytes differ by the exporter's version alone
    assert np.abs(tuned.graph("model")(batch) - start.graph("float/model")(batch)).max() > 1e-3
    assert {item.cohort for item in tuned.card.training_data} == {
        "made",
        *(item.cohort for item in start.card.training_data),
    }
    assert tuned.card.training_settings["init"] == start.sha256


def test_reviewed_patches_alone_fine_tune_a_detector_and_keep_its_threshold(tmp_path):
    samples = []
    for seed, label in enumerate(["mitosis", "lookalike"] * 3):
        rgb = draw_figures(tissue(80, 80, seed=seed), [(20, 20)], 0.5)
        samples.append(
            Sample(write_image(tmp_path / f"{seed}.png", rgb), "case", "reviews", "train", 0.5, label=label)
        )
    for label in ("benign", "invasive"):
        image = write_image(tmp_path / f"{label}.png", tissue(128, 128))
        samples.append(Sample(image, label, "lesions", "train", 1, label=label))
    write_manifest(tmp_path / "reviews.csv", samples)
    settings = "fine_tune_steps = 2\nbatch = 8"
    model = train("mitosis", tmp_path / "reviews.csv", tmp_path / "model", settings, init="mitosis")
    start = load_model("mitosis")
    assert model.card.threshold == start.card.threshold
    assert "Too few val mitoses" in model.card.limits[-1]
    assert model.card.recall == start.card.recall
    assert model.parameters(CascadeParameters) == start.parameters(CascadeParameters)
    assert model.card.training_settings["steps_done"]["referee"] == 2
    assert {item.cohort: item.cases for item in model.card.training_data}["lesions"] == ["benign"]
    assert (model.folder / "referee.onnx").read_bytes() != (start.folder / "referee.onnx").read_bytes()


def test_a_bundled_graph_goes_into_torch_and_back(tmp_path):
    model, referee = load_model("mitosis"), Referee(pretrained=False)
    restore(referee, model, "referee")
    export(referee, tmp_path / "again.onnx", (1, 3, CROP_PX, CROP_PX))
    crops = np.stack([tissue(CROP_PX, CROP_PX, seed=seed).T for seed in range(4)]).astype(np.float32)
    again = Graph("again", (tmp_path / "again.onnx").read_bytes(), "cpu")
    assert again(crops) == pytest.approx(model.graph("referee")(crops), abs=1e-4)


def test_an_interrupted_run_ends_with_the_same_weights(tuned, manifest, tmp_path, monkeypatch):
    step, steps = loop._step, []

    def step_or_stop(*arguments):
        steps.append(1)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "_step", step_or_stop)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        train("tissue", manifest, tmp_path / "model", init="tissue")
    assert not (tmp_path / "model/card.json").exists()
    resumed = train("tissue", manifest, tmp_path / "model", init="tissue")
    assert len(steps) == 6 + 1
    assert (resumed.folder / "model.onnx").read_bytes() == (tuned.folder / "model.onnx").read_bytes()


def test_a_killed_command_leaves_no_model_and_minutes_end_the_next(run, manifest, tmp_path):
    (tmp_path / "endless.toml").write_text("fine_tune_steps = 100_000_000\nbatch = 2\n")
    arguments = ["train", "tissue", "--init", "tissue", "--data", manifest, "-o", tmp_path / "model"]
    arguments += ["--settings", tmp_path / "endless.toml"]
    with subprocess.Popen([sys.executable, "-m", "mitostroma", *map(str, arguments)]) as process:
        while process.poll() is None and not (tmp_path / "model/checkpoints/lock").exists():
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "model/card.json").exists()
    run(*arguments, "--minutes", 0.01)
    steps = json.loads((tmp_path / "model/card.json").read_text())["training_settings"]["steps_done"]
    assert 1 <= steps["fine-tuning"] < 1000


def test_a_finished_model_is_never_overwritten(tuned, manifest, tmp_path):
    folder = shutil.copytree(tuned.folder, tmp_path / "model")
    assert train("tissue", manifest, folder, init="tissue").sha256 == tuned.sha256
    with pytest.raises(UsageError, match="will not be overwritten"):
        train("tissue", manifest, folder, init="tissue", seed=1)
    assert load_model(folder).sha256 == tuned.sha256


def test_a_folder_of_the_users_is_left_alone(manifest, tmp_path):
    (tmp_path / "mine/checkpoints").mkdir(parents=True)
    (tmp_path / "mine/checkpoints/notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="will not be overwritten"):
        train("tissue", manifest, tmp_path / "mine", init="tissue")
    assert [path.name for path in (tmp_path / "mine").rglob("*.*")] == ["notes.txt"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("stepz = 4", "stepz.*settings are .*steps"),
        ("batch = -1", "batch"),
        ("learning_rate = 0,001", "cannot be read"),
        ("[shares]\nmask = -1", "shares"),
    ],
)
def test_wrong_settings_are_refused_by_name(settings, message, manifest, tmp_path):
    with pytest.raises(UsageError, match=f"model.toml.*{message}"):
        train("tissue", manifest, tmp_path / "model", settings)
    assert not (tmp_path / "model").exists()


def test_settings_saved_on_windows_mean_the_same(tuned, manifest, tmp_path):
    folder = shutil.copytree(tuned.folder, tmp_path / "model")
    (tmp_path / "saved.toml").write_text(QUICK["tissue"], encoding="utf-8-sig", newline="\r\n")
    again = job.train("tissue", [manifest], folder, settings_file=tmp_path / "saved.toml", init="tissue")
    assert again.sha256 == tuned.sha256


@pytest.mark.parametrize(
    ("method", "without", "message"),
    [
        ("tissue", "mask", "needs train rows with a mask"),
        ("mitosis", "points", "needs train rows with mitoses"),
    ],
)
def test_missing_labels_are_named(method, without, message, manifest, tmp_path):
    samples = [replace(sample, **{without: None}) for sample in read_manifests([manifest])]
    write_manifest(tmp_path / "bare.csv", samples)
    with pytest.raises(InputError, match=message):
        train(method, tmp_path / "bare.csv", tmp_path / "model", init=method)


def test_a_model_of_another_method_is_no_start(manifest, tmp_path):
    with pytest.raises(UsageError, match="--init tissue"):
        train("mitosis", manifest, tmp_path / "model", init="tissue")
