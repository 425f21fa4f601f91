"""Trainings of a few steps on generated images, which show that the parts fit and no more."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
import timm
import torch
from made_slides import tissue, write_image
from model_contract import check_contract
from PIL import Image
from rich.progress import Progress
from tiny_models import tiny_tissue_model

from mitostroma import load_model
from mitostroma.datasets import Sample, read_manifests, write_manifest
from mitostroma.errors import InputError, UsageError
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.training import job
from mitostroma.training.run import Deadline, Run
from mitostroma.training.tissue.sampler import KINDS, TissueSampler

LABELS = ["normal", "in_situ", "invasive", "not_invasive", "invasive", "benign"]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    Image.fromarray(np.kron([[1, 2]], np.ones((256, 128))).astype(np.uint8)).save(folder / "mask.png")
    samples = []
    for seed, label in enumerate(LABELS):
        image = write_image(folder / f"{seed}.png", (0.7 * tissue(256, 256, seed=seed)).astype(np.uint8))
        mask = None if seed == 1 else folder / "mask.png"
        samples.append(
            Sample(image, f"case{seed}", "made", "train" if seed < 4 else "val", 1, mask, label=label)
        )
    write_manifest(folder / "labels.csv", samples)
    return folder / "labels.csv"


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr("timm.create_model", lambda name, pretrained, **options: create(name, **options))


@pytest.fixture
def settings(tmp_path):
    def write(text, *, for_lesion=False):
        if for_lesion:
            text += f"\ntissue_model = '{tiny_tissue_model(tmp_path / 'tiny')}'"
        (tmp_path / "settings.toml").write_text(text)
        return tmp_path / "settings.toml"

    return write


def test_the_lesion_recipe_gives_a_whole_model(manifest, settings, tmp_path):
    path = settings("steps = 3\nbatch = 4", for_lesion=True)
    model = job.train("lesion", [manifest], tmp_path / "model", settings_file=path)
    check_contract(model)
    assert (model.card.task, model.card.classes) == ("lesion", ["invasive", "in_situ", "benign"])
    assert "val kept made benign" in (model.folder / "curves.csv").read_text()


def test_the_command_fine_tunes_the_bundled_lesion_model(run, manifest, settings, tmp_path):
    path = settings("fine_tune_steps = 2\nbatch = 4\nmpp = 5", for_lesion=True)
    done = run(
        "train",
        "lesion",
        "--init",
        "lesion",
        "--data",
        manifest,
        "-o",
        tmp_path / "model",
        "--settings",
        path,
    )
    assert "--lesion-model" in done.stdout
    assert re.search(
        r"made val, Epithelium kept, benign: \d\.\d+ before, \d\.\d+ after; difference", done.stdout
    )
    assert "Nothing was learnt: it took only 2 steps" in done.stdout
    start, tuned = load_model("lesion"), load_model(tmp_path / "model")
    assert (tuned.card.mpp, tuned.card.threshold) == (start.card.mpp, start.card.threshold)
    assert tuned.card.training_settings["mpp"] == start.card.mpp
    assert (tuned.folder / "model.onnx").read_bytes() != (start.folder / "model.onnx").read_bytes()


@pytest.mark.parametrize("label", ["benign", "invasive"])
def test_labels_of_one_side_alone_are_refused(label, manifest, settings, tmp_path):
    write_manifest(tmp_path / "one.csv", [replace(row, label=label) for row in read_manifests([manifest])])
    with pytest.raises(InputError, match=f"some with the label invasive.*have {label}"):
        job.train(
            "lesion", [tmp_path / "one.csv"], tmp_path / "model", settings_file=settings("", for_lesion=True)
        )


def test_a_share_of_an_unknown_label_is_refused(manifest, settings, tmp_path):
    with pytest.raises(UsageError, match=r"shares.*in_situ"):
        job.train("lesion", [manifest], tmp_path / "model", settings_file=settings("shares = {dcis = 1}"))


def test_a_teacher_labels_the_fields_for_the_tissue_network(manifest, settings, tmp_path):
    path = settings("teacher_steps = 1\nsteps = 3\nfinish_steps = 2\nbatch = 2")
    model = job.train("tissue", [manifest], tmp_path / "model", settings_file=path)
    assert model.card.training_settings["steps_done"] == {"teacher": 1, "labels-and-guesses": 3, "finish": 2}


def test_targets_stay_on_their_tissue_and_labels_win_over_guesses(tmp_path):
    is_dark = np.kron(np.random.default_rng(0).random((6, 6)) < 0.5, np.ones((64, 64), bool))
    image = write_image(tmp_path / "a.png", np.dstack([np.where(is_dark, 20, 190).astype(np.uint8)] * 3))
    Image.fromarray(is_dark.astype(np.uint8)).save(tmp_path / "mask.png")
    (tmp_path / "checkpoints").mkdir()
    run = Run("tissue", [], tmp_path, 0, None, torch.device("cpu"), Deadline(), Progress(disable=True))
    sampler = TissueSampler(run, dict.fromkeys(KINDS, 1), mpp=1.2, stain_variation=0)
    sampler.add([Sample(image, "a", "made", "train", 1, tmp_path / "mask.png")], "mask")
    sampler.add_guess(
        sampler.fields[0], np.full((160, 160, 3), (0, 1, 0), np.float32), np.zeros((160, 160, 4), np.float32)
    )
    rgb, targets = sampler.batch(16, 128, 1.5, np.random.default_rng(0))
    looks_dark = rgb.reshape(16, 64, 2, 64, 2, 3).mean(axis=(2, 4, 5)) < 105
    assert np.mean(targets[..., :3].argmax(axis=3) == np.where(looks_dark, 0, 1)) > 0.98


@pytest.fixture
def dots(tmp_path):
    """Return a row whose epithelial nuclei are dark dots, so many that they set each crop's darkest tone."""
    points_px, rgb = (
        np.random.default_rng(0).integers(10, 310, (180, 2)),
        np.full((320, 320, 3), 190, np.uint8),
    )
    for point_px in points_px.tolist():
        cv2.circle(rgb, point_px, 4, (20, 20, 20), cv2.FILLED)
    (tmp_path / "dots.csv").write_text(
        "\n".join(["x,y,label", *(f"{x + 0.5},{y + 0.5},epithelial" for x, y in points_px)])
    )
    return Sample(
        write_image(tmp_path / "dots.png", rgb), "dots", "made", "train", 1, cells=tmp_path / "dots.csv"
    )


def test_peaks_stay_on_their_nuclei_and_label_the_map_around_them(dots, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    run = Run("tissue", [], tmp_path, 0, None, torch.device("cpu"), Deadline(), Progress(disable=True))
    sampler = TissueSampler(run, dict.fromkeys(KINDS, 1), mpp=0.8, stain_variation=0)
    sampler.add([dots], "cells")
    rgb, targets = sampler.batch(24, 128, 1, np.random.default_rng(0))
    looks_dark, is_peak = rgb[:, ::2, ::2, 1] < 105, targets[..., 4] > 150
    assert is_peak.sum() > 200 and not targets[..., 5:7].any()
    assert looks_dark[is_peak].mean() > 0.97
    assert (targets[..., 0][is_peak] > 127).mean() > 0.97


def test_a_model_has_cells_only_if_its_labels_or_its_start_had_them(dots, manifest, settings, tmp_path):
    write_manifest(tmp_path / "cells.csv", [dots])
    path = settings("steps = 2\nfine_tune_steps = 2\nbatch = 2")
    plain = job.train("tissue", [manifest], tmp_path / "plain", settings_file=path)
    cells = job.train(
        "tissue", [tmp_path / "cells.csv"], tmp_path / "cells", settings_file=path, init=str(plain.folder)
    )
    tuned = job.train("tissue", [manifest], tmp_path / "tuned", settings_file=path, init=str(cells.folder))
    assert plain.card.cells is None
    assert tuned.card.cells == cells.card.cells is not None
    check_contract(tuned)


def test_fine_tuning_on_masks_alone_keeps_the_lymphocytes(data, settings, tmp_path):
    masks = [row for row in read_manifests([data / "tissue/fields.csv"]) if row.cohort == "VGH"]
    write_manifest(tmp_path / "masks.csv", [row for row in masks if row.split == "train"][:3])
    path = settings("fine_tune_steps = 100")
    tuned = job.train(
        "tissue", [tmp_path / "masks.csv"], tmp_path / "tuned", settings_file=path, init="tissue"
    )
    dots = [row for row in read_manifests([data / "cells/fields.csv"]) if row.split == "val"]
    [before], [after] = (evaluate(Predictor(model), dots) for model in (load_model("tissue"), tuned))
    name = "lymphocyte_count_bias_percent"
    assert after.values[name] == pytest.approx(before.values[name], abs=8)
