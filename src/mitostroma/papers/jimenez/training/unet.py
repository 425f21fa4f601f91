"""The recipe `unet`: mitosis by segmentation."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from mitostroma.models.card import Card
from mitostroma.papers.jimenez.color import ColorStatistics
from mitostroma.papers.jimenez.training.fields import LOOKALIKE_BIT, MITOSIS_BIT, Preparation
from mitostroma.papers.jimenez.training.learning import Batch, learn
from mitostroma.papers.jimenez.training.mosaics import IMAGE_PX, Mosaics
from mitostroma.papers.jimenez.training.networks import UNet
from mitostroma.papers.jimenez.training.patches import (
    Patches,
    balanced,
    evened_by_case,
    false_mitoses,
    mitoses,
)
from mitostroma.papers.jimenez.unet import UNetParameters, mitosis_map, unet_input
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.export import export
from mitostroma.training.loop import Stage, predictor
from mitostroma.training.recipes import Recipe
from mitostroma.training.run import Run
from mitostroma.training.store import Pixels

MARGIN_UM = 16
SCORE_BLUR_UM = 0.5  # more lowers a thin metaphase below a round nucleus
EDGE_UM = 3.0  # a nucleus cut by the image's edge has lost the shape that tells it from a mitosis
VAL_IMAGES = 48
VAL_BATCH = 8


class UNetSettings(Mosaics):
    width: int = Field(8, ge=1, le=64)  # channels of the first level; the original has 64
    mpp: float = Field(0.5, ge=0.2, le=0.5)  # the paper's 0.25 costs four times as much per mm²
    blue_ratio: bool = True
    batch_norm: bool = True
    steps: int = Field(5000, ge=1)
    batch: int = Field(4, ge=1)
    searches: int = Field(2, ge=0, le=8)  # for false mitoses; they share the fields and half of the steps
    learning_rate: float = Field(0.004, gt=0)
    readings: int = Field(10, ge=1)  # of the validation loss, evenly spread over the last stage
    patience: int = Field(8, ge=1)  # readings without a lower one before training stops
    lookalike_share: float = Field(0.25, ge=0, le=1)  # of the negatives; the rest are candidates


def train(run: Run, settings: UNetSettings) -> Card:
    target, splits = Preparation(settings.mpp, with_masks=True).read(run, {"train": 0.2, "val": 0.05})
    training, validation = (
        balanced(evened_by_case(mitoses(fields)), lookalike_share=settings.lookalike_share)
        for fields in splits
    )
    validation = validation.draw(VAL_IMAGES * settings.mosaic**2, run.random("val"))
    network = fit_unet(run, settings, training, validation)
    card = calibrate_detector(run, save_unet(run, settings, network, target))
    if all(sample.outlines for sample in run.split("train")):
        return card
    limit = "Its outlines were learnt from machine-derived masks around points, not from drawn ones."
    return card.model_copy(update={"limits": [*card.limits, limit]})


def true_maps(patches: Pixels) -> NDArray[np.bool_]:
    """Return (count, 2, rows, columns): mitosis, then non-mitosis."""
    return np.stack([patches[..., 3] & bit > 0 for bit in (MITOSIS_BIT, LOOKALIKE_BIT)], axis=1)


def fit_unet(run: Run, settings: UNetSettings, training: Patches, validation: Patches) -> UNet:
    """Train in stages, each with the false mitoses found so far. Val picks the last one's weights."""
    network = UNet(settings.width, channels=3 + settings.blue_ratio, batch_norm=settings.batch_norm)
    fields, pool, mined = training.fields, training, training[:0]

    def labelled(images: Pixels) -> Batch:
        return unet_input(images[..., :3], with_blue_ratio=settings.blue_ratio), true_maps(images)

    def draw(random: np.random.Generator) -> Batch:
        return labelled(settings.cut(pool.draw(settings.batch * settings.mosaic**2, random), random))

    def teach(stage: Stage) -> None:
        optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, foreach=True)
        learn(run, stage, network, optimizer, draw, val)

    images = settings.only_shifted().cut(validation, run.random("val shifts"))
    val = [labelled(images[at : at + VAL_BATCH]) for at in range(0, len(images), VAL_BATCH)]
    search = partial(mitosis_map, predictor(network, run.device), with_blue_ratio=settings.blue_ratio)
    for number in range(settings.searches):
        steps = math.ceil(settings.steps / 2 / settings.searches)
        teach(Stage(name=f"unet-{number + 1}", steps=steps, share=0.3 / settings.searches, readings=2))
        searched = range(number, len(fields), settings.searches)
        mined += false_mitoses(run, f"false mitoses {number + 1}", fields, searched, search)
        pool = balanced(training[training.is_mitosis], lookalike_share=settings.lookalike_share, mined=mined)
    steps = math.ceil(settings.steps / 2) if settings.searches else settings.steps
    last = Stage(name="unet", steps=steps, share=0.7, readings=settings.readings, keep_best="val_loss")
    teach(replace(last, patience=settings.patience))
    return network


def save_unet(run: Run, settings: UNetSettings, network: UNet, target: ColorStatistics) -> Card:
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


RECIPE = Recipe(UNetSettings, train)
