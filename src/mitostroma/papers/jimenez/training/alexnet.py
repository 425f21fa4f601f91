"""The recipe `alexnet`: mitosis by classifying a patch around each blue-ratio candidate."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mitostroma.models.card import Card
from mitostroma.papers.jimenez import ColorStatistics
from mitostroma.papers.jimenez.alexnet import PATCH_PX, AlexNetParameters
from mitostroma.papers.jimenez.candidates import OPENING_RADIUS_PX, PAPER_MPP, THRESHOLD
from mitostroma.papers.jimenez.training.fields import Preparation, color_target, keep_fields, read_fields
from mitostroma.papers.jimenez.training.networks import AlexNet
from mitostroma.papers.jimenez.training.patches import Jitter, Patches, balanced, mitoses
from mitostroma.strict import Strict
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.export import export
from mitostroma.training.loop import Stage, as_batch, fit
from mitostroma.training.recipes import Recipe
from mitostroma.training.run import Run
from mitostroma.training.store import ImageStore, Pixels

VAL_PATCHES = 1024


class Settings(Strict):
    width: float = Field(0.25, gt=0, le=1)  # of every layer, as a part of the original's
    epochs: int = Field(40, ge=1)  # one is twice as many patches as there are rotated mitoses
    batch: int = Field(128, ge=2)
    learning_rate: float = Field(0.03, gt=0)
    blue_ratio_threshold: float = Field(THRESHOLD, gt=0)
    opening_radius_px: int = Field(OPENING_RADIUS_PX, ge=0, le=16)
    lookalike_share: float = Field(0.15, ge=0, le=1)  # of the negatives; the rest are candidates
    shift_px: int = Field(6, ge=0, le=16)
    mirror: bool = True
    color_jitter: float = Field(0.05, ge=0, le=0.2)


def train(run: Run, settings: Settings) -> Card:
    keep_fields(run)
    preparation = Preparation(
        store=ImageStore(run.scratch),
        target=color_target(run),
        mpp=PAPER_MPP,
        threshold=settings.blue_ratio_threshold,
        radius_px=settings.opening_radius_px,
    )
    training, validation = (
        balanced(mitoses(fields, on_candidates=True), lookalike_share=settings.lookalike_share).rotated()
        for fields in (
            read_fields(run, preparation, "train", share=0.27),
            read_fields(run, preparation, "val", share=0.07),
        )
    )
    network = fit_alexnet(run, settings, training, validation.draw(VAL_PATCHES, run.random("val")))
    return calibrate_detector(run, save_alexnet(run, settings, network, preparation.target))


def fit_alexnet(run: Run, settings: Settings, training: Patches, validation: Patches) -> AlexNet:
    """Return the network of the epoch with the lowest validation loss."""
    network = AlexNet(settings.width)
    symmetries = ((0, False), (0, True)) if settings.mirror else ((0, False),)
    jitter = Jitter(shift_px=settings.shift_px, symmetries=symmetries, color=settings.color_jitter)
    val_pixels = validation.cut(PATCH_PX)[..., :3]

    def logits(pixels: Pixels) -> Tensor:
        return network.forward(as_batch(pixels, run.device)).float().ravel()

    def truth(patches: Patches) -> Tensor:
        return torch.from_numpy(patches.is_mitosis).to(run.device).float()

    def batch_loss(random: np.random.Generator) -> Tensor:
        batch = training.draw(settings.batch, random)
        pixels = batch.cut(PATCH_PX, jitter, random)[..., :3]
        return binary_cross_entropy_with_logits(logits(pixels), truth(batch))

    def validate() -> dict[str, float]:
        starts = range(0, len(validation), settings.batch)
        found = torch.cat([logits(val_pixels[start : start + settings.batch]) for start in starts])
        return {
            "val_loss": binary_cross_entropy_with_logits(found, truth(validation)).item(),
            "val_accuracy": ((found > 0) == truth(validation)).float().mean().item(),
        }

    steps = settings.epochs * math.ceil(2 * training.is_mitosis.sum() / settings.batch)
    stage = Stage(name="alexnet", steps=steps, share=0.65, readings=settings.epochs, keep_best="val_loss")
    optimizer = torch.optim.SGD(network.parameters(), settings.learning_rate, momentum=0.9, weight_decay=5e-4)
    fit(run, stage, network, optimizer, batch_loss, validate)
    return network


def save_alexnet(run: Run, settings: Settings, network: AlexNet, target: ColorStatistics) -> Card:
    """Write the graph, and return its card with a threshold still to be chosen."""
    export(network, run.out / "model.onnx", (1, 3, PATCH_PX, PATCH_PX))
    parameters = AlexNetParameters(
        color_target=target,
        blue_ratio_threshold=settings.blue_ratio_threshold,
        opening_radius_px=settings.opening_radius_px,
    )
    return Card(
        name=run.out.resolve().name,
        description=f"AlexNet at width {settings.width:g} on blue-ratio candidates (Jiménez, Racoceanu 2019)",
        task="mitosis",
        runner="alexnet",
        parameters=parameters.model_dump(mode="json"),
        mpp=PAPER_MPP,
        max_mpp=0.55,
        margin_px=48,
        threshold=0.5,
    )


RECIPE = Recipe(Settings, train)
