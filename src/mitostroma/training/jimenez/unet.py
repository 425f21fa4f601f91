"""The recipe `unet`: mitosis by segmentation."""

from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mitostroma.mitosis.jimenez import ColorStatistics
from mitostroma.mitosis.jimenez.unet import UNetParameters, unet_input
from mitostroma.models.card import Card
from mitostroma.strict import Strict
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.export import export
from mitostroma.training.jimenez.fields import (
    LOOKALIKE_BIT,
    MITOSIS_BIT,
    Preparation,
    color_target,
    keep_fields,
    read_fields,
)
from mitostroma.training.jimenez.networks import UNet
from mitostroma.training.jimenez.patches import Jitter, Patches, balanced, mitoses
from mitostroma.training.loop import Stage, fit
from mitostroma.training.recipes import Recipe
from mitostroma.training.run import Run
from mitostroma.training.store import ImageStore, Pixels

PATCH_PX = 128
MARGIN_UM = 16
VAL_PATCHES = 96
VAL_BATCH = 8
SYMMETRIES = tuple(product((0, 90, 180, 270), (False, True)))


class Settings(Strict):
    width: int = Field(8, ge=1, le=64)  # channels of the first level; the original has 64
    mpp: float = Field(0.5, ge=0.2, le=0.5)  # the paper's 0.25 costs four times as much per mm²
    blue_ratio: bool = True
    batch_norm: bool = True
    steps: int = Field(1800, ge=1)
    batch: int = Field(4, ge=1)
    learning_rate: float = Field(0.004, gt=0)
    readings: int = Field(20, ge=1)  # of the validation loss, evenly spread over the run
    patience: int = Field(8, ge=1)  # readings without a lower one before training stops
    lookalike_share: float = Field(0.4, ge=0, le=1)  # of the negatives; the rest are candidates
    shift_px: int = Field(48, ge=0, le=56)  # without it the network learns that the figure is in the middle
    mirror: bool = True  # with turns by right angles
    color_jitter: float = Field(0.05, ge=0, le=0.2)


def train(run: Run, settings: Settings) -> Card:
    keep_fields(run)
    preparation = Preparation(
        store=ImageStore(run.scratch), target=color_target(run), mpp=settings.mpp, with_masks=True
    )
    training, validation = (
        balanced(mitoses(fields), lookalike_share=settings.lookalike_share)
        for fields in (
            read_fields(run, preparation, "train", share=0.2),
            read_fields(run, preparation, "val", share=0.05),
        )
    )
    network = fit_unet(run, settings, training, validation.draw(VAL_PATCHES, run.random("val")))
    card = calibrate_detector(run, save_unet(run, settings, network, preparation.target))
    if all(sample.outlines for sample in run.split("train")):
        return card
    limit = "Its outlines were learnt from machine-derived masks around points, not from drawn ones."
    return card.model_copy(update={"limits": [*card.limits, limit]})


def true_maps(patches: Pixels) -> NDArray[np.bool_]:
    """Return (count, 2, rows, columns): mitosis, then non-mitosis."""
    return np.stack([patches[..., 3] & bit > 0 for bit in (MITOSIS_BIT, LOOKALIKE_BIT)], axis=1)


def fit_unet(run: Run, settings: Settings, training: Patches, validation: Patches) -> UNet:
    """Return the network with the lowest validation loss, having stopped once that no longer fell."""
    network = UNet(settings.width, channels=3 + settings.blue_ratio, batch_norm=settings.batch_norm)
    symmetries = SYMMETRIES if settings.mirror else SYMMETRIES[:1]
    jitter = Jitter(shift_px=settings.shift_px, symmetries=symmetries, color=settings.color_jitter)
    val_patches = validation.cut(PATCH_PX, Jitter(shift_px=settings.shift_px), run.random("val shifts"))

    def logits(patches: Pixels) -> Tensor:
        inputs = torch.from_numpy(unet_input(patches[..., :3], with_blue_ratio=settings.blue_ratio))
        return network.forward(inputs.to(run.device, memory_format=torch.channels_last)).float()

    def truth(patches: Pixels) -> Tensor:
        return torch.from_numpy(true_maps(patches)).to(run.device).float()

    def batch_loss(random: np.random.Generator) -> Tensor:
        patches = training.draw(settings.batch, random).cut(PATCH_PX, jitter, random)
        return binary_cross_entropy_with_logits(logits(patches), truth(patches))

    def validate() -> dict[str, float]:
        starts = range(0, len(val_patches), VAL_BATCH)
        found = torch.cat([logits(val_patches[start : start + VAL_BATCH]) for start in starts])
        wanted, marked = truth(val_patches), found > 0
        return {
            "val_loss": binary_cross_entropy_with_logits(found, wanted).item(),
            "val_accuracy": (marked == wanted).float().mean().item(),
            "val_dice": (2 * wanted[marked].sum() / (wanted.sum() + marked.sum()).clip(1)).item(),
        }

    stage = Stage(
        name="unet",
        steps=settings.steps,
        share=0.7,
        readings=settings.readings,
        keep_best="val_loss",
        patience=settings.patience,
    )
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, foreach=True)
    fit(run, stage, network, optimizer, batch_loss, validate)
    return network


def save_unet(run: Run, settings: Settings, network: UNet, target: ColorStatistics) -> Card:
    """Write the graph, and return its card with a threshold still to be chosen."""
    export(network, run.out / "model.onnx", (1, 3 + settings.blue_ratio, PATCH_PX, PATCH_PX), any_size=True)
    return Card(
        name=run.out.resolve().name,
        description=f"U-Net at width {settings.width} (Jiménez, Racoceanu 2019)",
        task="mitosis",
        runner="unet",
        parameters=UNetParameters(color_target=target, blue_ratio=settings.blue_ratio).model_dump(
            mode="json"
        ),
        mpp=settings.mpp,
        max_mpp=0.55,
        tile_px=512,
        margin_px=round(MARGIN_UM / settings.mpp),
        threshold=0.5,
    )


RECIPE = Recipe(Settings, train)
