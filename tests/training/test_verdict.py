"""What a fine-tuning says of itself, on two tiny models of which one reads the mask backwards."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_slides import tissue, write_image
from PIL import Image
from rich.progress import Progress
from tiny_models import EPITHELIUM_BELOW_GREEN, tiny_tissue_model

from mitostroma import load_model
from mitostroma.datasets import Sample, write_manifest
from mitostroma.training.run import Deadline, Run
from mitostroma.training.verdict import judge_fine_tuning


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("val"), []
    for seed in range(3):
        rgb = tissue(256, 256, mpp=1, seed=seed)
        Image.fromarray(np.uint8(2) - (rgb[..., 1] < EPITHELIUM_BELOW_GREEN)).save(
            folder / f"{seed}-mask.png"
        )
        image = write_image(folder / f"{seed}.png", rgb)
        found.append(Sample(image, f"case{seed}", "made", "val", 1, folder / f"{seed}-mask.png"))
    return found


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    wrong = tiny_tissue_model(folder / "wrong", classes=["stroma", "epithelium"])
    return {"right": tiny_tissue_model(folder / "right"), "wrong": wrong}


@pytest.mark.parametrize(
    ("start", "tuned", "has_val", "verdict"),
    [
        ("wrong", "right", True, "is better on val"),
        ("right", "wrong", True, "is worse on val"),
        ("right", "right", True, "is no better on val"),
        ("wrong", "right", False, "is not known"),
    ],
)
def test_the_verdict_follows_the_measurements(samples, models, tmp_path, start, tuned, has_val, verdict):
    val = samples if has_val else []
    run = Run("tissue", val, tmp_path, 0, None, torch.device("cpu"), Deadline(), Progress(disable=True))
    run.curves["fine-tuning"] = [(500, "loss", 1)]
    lines = list(judge_fine_tuning(run, load_model(models[start]), load_model(models[tuned])))
    assert verdict in lines[-1]
    assert len(lines) == 1 + 2 * has_val


@pytest.mark.parametrize(
    ("start", "tuned", "expected"), [("wrong", "right", "may be chance"), ("right", "wrong", "is no better")]
)
def test_a_change_that_some_cases_contradict_is_not_called_sure(
    samples, models, tmp_path, start, tuned, expected
):
    Image.fromarray(3 - np.asarray(Image.open(samples[0].mask))).save(tmp_path / "backwards.png")
    val = [replace(samples[0], mask=tmp_path / "backwards.png"), *samples[1:]]
    run = Run("tissue", val, tmp_path, 0, None, torch.device("cpu"), Deadline(), Progress(disable=True))
    run.curves["fine-tuning"] = [(500, "loss", 1)]
    *_, verdict = judge_fine_tuning(run, load_model(models[start]), load_model(models[tuned]))
    assert expected in verdict


def test_evaluate_prints_the_paired_difference(run, samples, models, tmp_path):
    write_manifest(tmp_path / "val.csv", samples)
    twin = tiny_tissue_model(tmp_path / "twin")
    done = run(
        "evaluate", *models.values(), twin, "--data", tmp_path / "val.csv", "--split", "val", "-o", tmp_path
    )
    worse, same = (line.partition("Accuracy ")[2] for line in done.stdout.splitlines() if "Paired" in line)
    assert float(worse.split()[0]) < -0.3
    assert same.startswith("0.000 (0.000 to 0.000)")
