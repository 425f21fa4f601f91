"""The recipe `unet`: mitosis by segmentation."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mitostroma.geometry import Rgb
from mitostroma.models.card import Card
from mitostroma.models.dense import mirrored
from mitostroma.papers.jimenez import ColorStatistics
from mitostroma.papers.jimenez.training.fields import (
    LOOKALIKE_BIT,
    MITOSIS_BIT,
    Preparation,
    color_target,
    keep_fields,
    read_fields,
)
from mitostroma.papers.jimenez.training.mining import false_figures
from mitostroma.papers.jimenez.training.mosaics import IMAGE_PX, Mosaics
from mitostroma.papers.jimenez.training.networks import UNet
from mitostroma.papers.jimenez.training.patches import Patches, balanced, evened_by_case, mitoses
from mitostroma.papers.jimenez.unet import SIZE_MULTIPLE_PX, UNetParameters, unet_input
from mitostroma.strict import Strict
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.export import export
from mitostroma.training.loop import Stage, fit, predictor
from mitostroma.training.recipes import Recipe
from mitostroma.training.run import Run
from mitostroma.training.store import ImageStore, Pixels

MARGIN_UM = 16
SCORE_BLUR_UM = 0.5  # more lowers a thin metaphase below a round nucleus
EDGE_UM = 3.0  # a nucleus cut by the image's edge has lost the shape that tells it from a figure
VAL_IMAGES = 48
VAL_BATCH = 8

Logits = Callable[[NDArray[np.float32]], NDArray[np.float32]]


class Settings(Strict):
    width: int = Field(8, ge=1, le=64)  # channels of the first level; the original has 64
    mpp: float = Field(0.5, ge=0.2, le=0.5)  # the paper's 0.25 costs four times as much per mm²
    blue_ratio: bool = True
    batch_norm: bool = True
    steps: int = Field(5000, ge=1)
    batch: int = Field(4, ge=1)
    mosaic: int = Field(4, ge=1, le=4)  # patches to a side of each image of a batch
    searches: int = Field(2, ge=0, le=8)  # for false figures; they share the fields and half of the steps
    learning_rate: float = Field(0.004, gt=0)
    readings: int = Field(10, ge=1)  # of the validation loss, evenly spread over the last stage
    patience: int = Field(8, ge=1)  # readings without a lower one before training stops
    lookalike_share: float = Field(0.25, ge=0, le=1)  # of the negatives; the rest are candidates
    shift_px: int = Field(24, ge=0, le=56)  # without it the network learns that the figure is in the middle
    mirror: bool = True  # with turns by any angle
    color_jitter: float = Field(0.05, ge=0, le=0.2)
    zoom_jitter: float = Field(0.2, ge=0, le=0.5)
    focus_jitter: float = Field(0.7, ge=0, le=1)


def train(run: Run, settings: Settings) -> Card:
    keep_fields(run)
    preparation = Preparation(
        store=ImageStore(run.scratch), target=color_target(run), mpp=settings.mpp, with_masks=True
    )
    training, validation = (
        balanced(evened_by_case(mitoses(fields)), lookalike_share=settings.lookalike_share)
        for fields in (
            read_fields(run, preparation, "train", share=0.2),
            read_fields(run, preparation, "val", share=0.05),
        )
    )
    validation = validation.draw(VAL_IMAGES * settings.mosaic**2, run.random("val"))
    network = fit_unet(run, settings, training, validation)
    card = calibrate_detector(run, save_unet(run, settings, network, preparation.target))
    if all(sample.outlines for sample in run.split("train")):
        return card
    limit = "Its outlines were learnt from machine-derived masks around points, not from drawn ones."
    return card.model_copy(update={"limits": [*card.limits, limit]})


def true_maps(patches: Pixels) -> NDArray[np.bool_]:
    """Return (count, 2, rows, columns): mitosis, then non-mitosis."""
    return np.stack([patches[..., 3] & bit > 0 for bit in (MITOSIS_BIT, LOOKALIKE_BIT)], axis=1)


def fit_unet(run: Run, settings: Settings, training: Patches, validation: Patches) -> UNet:
    """Train in stages, each with the false figures found so far. Val picks the last one's weights."""
    network = UNet(settings.width, channels=3 + settings.blue_ratio, batch_norm=settings.batch_norm)
    fields, pool, mined = training.fields, training, training[:0]
    for number in range(settings.searches):
        steps = math.ceil(settings.steps / 2 / settings.searches)
        stage = Stage(name=f"unet-{number + 1}", steps=steps, share=0.3 / settings.searches, readings=2)
        _fit_stage(run, settings, stage, network, pool, validation)
        searched = range(number, len(fields), settings.searches)
        mitosis_map = partial(_mitosis_map, predictor(network, run.device), settings)
        mined += false_figures(run, f"false figures {number + 1}", fields, searched, mitosis_map)
        pool = balanced(training[training.is_mitosis], lookalike_share=settings.lookalike_share, mined=mined)
    last = Stage(
        name="unet",
        steps=math.ceil(settings.steps / 2) if settings.searches else settings.steps,
        share=0.7,
        readings=settings.readings,
        keep_best="val_loss",
        patience=settings.patience,
    )
    _fit_stage(run, settings, last, network, pool, validation)
    return network


def _fit_stage(
    run: Run, settings: Settings, stage: Stage, network: UNet, training: Patches, validation: Patches
) -> None:
    plain = Mosaics(across=settings.mosaic, shift_px=settings.shift_px)
    varied = replace(
        plain,
        turn=settings.mirror,
        zoom=settings.zoom_jitter,
        focus=settings.focus_jitter,
        color=settings.color_jitter,
    )
    val_images = plain.cut(validation, run.random("val shifts"))

    def logits(images: Pixels) -> Tensor:
        inputs = torch.from_numpy(unet_input(images[..., :3], with_blue_ratio=settings.blue_ratio))
        return network.forward(inputs.to(run.device, memory_format=torch.channels_last)).float()

    def truth(images: Pixels) -> Tensor:
        return torch.from_numpy(true_maps(images)).to(run.device).float()

    def batch_loss(random: np.random.Generator) -> Tensor:
        images = varied.cut(training.draw(settings.batch * settings.mosaic**2, random), random)
        return binary_cross_entropy_with_logits(logits(images), truth(images))

    def validate() -> dict[str, float]:
        starts = range(0, len(val_images), VAL_BATCH)
        found = torch.cat([logits(val_images[start : start + VAL_BATCH]) for start in starts])
        wanted, marked = truth(val_images), found > 0
        return {
            "val_loss": binary_cross_entropy_with_logits(found, wanted).item(),
            "val_accuracy": (marked == wanted).float().mean().item(),
            "val_dice": (2 * wanted[marked].sum() / (wanted.sum() + marked.sum()).clip(1)).item(),
        }

    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, foreach=True)
    fit(run, stage, network, optimizer, batch_loss, validate)


def _mitosis_map(logits: Logits, settings: Settings, rgb: Rgb) -> NDArray[np.float32]:
    padded = mirrored(rgb, multiple_px=SIZE_MULTIPLE_PX)
    maps = logits(unet_input(padded[None], with_blue_ratio=settings.blue_ratio))
    return np.asarray(expit(maps[0, 0, : rgb.shape[0], : rgb.shape[1]]))


def save_unet(run: Run, settings: Settings, network: UNet, target: ColorStatistics) -> Card:
    """Write the graph, and return its card with a threshold still to be chosen."""
    export(network, run.out / "model.onnx", (1, 3 + settings.blue_ratio, IMAGE_PX, IMAGE_PX), any_size=True)
    parameters = UNetParameters(
        color_target=target, blue_ratio=settings.blue_ratio, score_blur_um=SCORE_BLUR_UM, edge_um=EDGE_UM
    )
    return Card(
        name=run.out.resolve().name,
        description=f"U-Net at width {settings.width} (Jiménez, Racoceanu 2019)",
        task="mitosis",
        runner="unet",
        parameters=parameters.model_dump(mode="json"),
        mpp=settings.mpp,
        max_mpp=0.55,
        tile_px=512,
        margin_px=round(MARGIN_UM / settings.mpp),
        threshold=0.5,
    )


RECIPE = Recipe(Settings, train)
