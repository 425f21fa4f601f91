"""The recipe `alexnet`: mitosis by classifying a patch around each blue-ratio candidate."""

import math

import numpy as np
import torch
from pydantic import Field

from mitostroma.models.card import Card
from mitostroma.models.dense import channels_first
from mitostroma.papers.jimenez.alexnet import PATCH_PX, AlexNetParameters
from mitostroma.papers.jimenez.candidates import PAPER_MPP, CandidateRule
from mitostroma.papers.jimenez.color import ColorStatistics
from mitostroma.papers.jimenez.training.fields import Preparation
from mitostroma.papers.jimenez.training.networks import AlexNet, Batch, learn
from mitostroma.papers.jimenez.training.patches import Patches, balanced, mitoses, tinted
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.export import export
from mitostroma.training.loop import Stage
from mitostroma.training.run import Run

VAL_PATCHES = 1024


class AlexNetSettings(CandidateRule):
    width: float = Field(0.25, gt=0, le=1)  # of every layer, as a part of the original's
    epochs: int = Field(40, ge=1)  # one is twice as many patches as there are rotated mitoses
    batch: int = Field(128, ge=2)
    learning_rate: float = Field(0.03, gt=0)
    lookalike_share: float = Field(0.15, ge=0, le=1)  # of the negatives; the rest are candidates
    shift_px: int = Field(6, ge=0, le=16)
    mirror: bool = True
    color_jitter: float = Field(0.05, ge=0, le=0.2)


def train(run: Run, settings: AlexNetSettings) -> Card:
    target, splits = Preparation(PAPER_MPP, rule=settings).read(run, {"train": 0.27, "val": 0.07})
    training, validation = (
        balanced(mitoses(fields, on_candidates=True), lookalike_share=settings.lookalike_share).rotated()
        for fields in splits
    )
    network = fit_alexnet(run, settings, training, validation.draw(VAL_PATCHES, run.random("val")))
    return calibrate_detector(run, save_alexnet(run, settings, network, target))


def fit_alexnet(run: Run, settings: AlexNetSettings, training: Patches, validation: Patches) -> AlexNet:
    """Return the network of the epoch with the lowest validation loss."""

    def draw(random: np.random.Generator) -> Batch:
        batch = training.draw(settings.batch, random)
        shifts_px = random.integers(-settings.shift_px, settings.shift_px + 1, (len(batch), 2))
        pixels = batch.cut(PATCH_PX, shifts_px, random.integers(1 + settings.mirror, size=len(batch)))
        if settings.color_jitter:
            pixels = np.array([tinted(patch, settings.color_jitter, random) for patch in pixels])
        return channels_first(pixels[..., :3]), batch.is_mitosis

    network = AlexNet(settings.width)
    steps = settings.epochs * math.ceil(2 * training.is_mitosis.sum() / settings.batch)
    stage = Stage(name="alexnet", steps=steps, share=0.65, readings=settings.epochs, keep_best="val_loss")
    optimizer = torch.optim.SGD(network.parameters(), settings.learning_rate, momentum=0.9, weight_decay=5e-4)
    parts = (validation[at : at + settings.batch] for at in range(0, len(validation), settings.batch))
    val = [(channels_first(part.cut(PATCH_PX)[..., :3]), part.is_mitosis) for part in parts]
    learn(run, stage, network, optimizer, draw, val)
    return network


def save_alexnet(run: Run, settings: AlexNetSettings, network: AlexNet, target: ColorStatistics) -> Card:
    """Write the graph, and return its card with a threshold still to be chosen."""
    export(network, run.out / "model.onnx", (1, 3, PATCH_PX, PATCH_PX))
    rule = settings.model_dump(include=set(CandidateRule.model_fields))
    return Card(
        name=run.out.resolve().name,
        description=f"AlexNet at width {settings.width:g} on blue-ratio candidates (Jiménez, Racoceanu 2019)",
        task="mitosis",
        runner="alexnet",
        parameters=AlexNetParameters(color_target=target, **rule).model_dump(mode="json"),
        mpp=PAPER_MPP,
        max_mpp=0.55,
        margin_px=48,
        threshold=0.5,
    )
