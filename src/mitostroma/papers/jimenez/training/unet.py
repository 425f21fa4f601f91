"""The recipe `unet`: mitosis by segmentation."""

import math
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from mitostroma.models.card import Card
from mitostroma.papers.jimenez.training.fields import LOOKALIKE_BIT, MITOSIS_BIT, Preparation, derive_masks
from mitostroma.papers.jimenez.training.networks import Batch, UNet, learn
from mitostroma.papers.jimenez.training.patches import Patches, balanced, false_mitoses, mitoses, tinted
from mitostroma.papers.jimenez.unet import UNetParameters, mitosis_map, unet_input
from mitostroma.strict import Strict
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.export import export
from mitostroma.training.loop import Stage, predictor
from mitostroma.training.run import Run
from mitostroma.training.store import Pixels, View, side_by_side

IMAGE_PX = 128
MARGIN_UM = 16
SCORE_BLUR_UM = 0.5  # more lowers a thin metaphase below a round nucleus
EDGE_UM = 3.0  # a nucleus cut by the image's edge has lost the shape that tells it from a mitosis
VAL_IMAGES = 48
VAL_BATCH = 8


class Mosaics(Strict):
    """How the images are made: of small patches side by side, since a large one is nearly all background."""

    mosaic: int = Field(4, ge=1, le=4)  # patches to a side of an image; `shift_px` is divided by it
    shift_px: int = Field(24, ge=0, le=56)  # without it the network learns that the mitosis is in the middle
    mirror: bool = True  # with turns by any angle
    color_jitter: float = Field(0.05, ge=0, le=0.2)
    zoom_jitter: float = Field(0.2, ge=0, le=0.5)
    focus_jitter: float = Field(0.7, ge=0, le=1)

    def only_shifted(self) -> "Mosaics":
        unvaried = dict.fromkeys(("mirror", "color_jitter", "zoom_jitter", "focus_jitter"), False)
        return self.model_copy(update=unvaried)

    def cut(self, patches: Patches, random: np.random.Generator) -> Pixels:
        """Return (images, rows, columns, 4), the last channel with a bit per mask."""
        side_px, shift_px = math.ceil(IMAGE_PX / self.mosaic), self.shift_px // self.mosaic
        patches = patches[random.permutation(len(patches))]  # or a place in the image would tell the class
        surroundings = patches.cut(side_px + 2 * shift_px)
        for patch in np.flatnonzero(~patches.is_mitosis):
            _mark_non_mitosis(surroundings[patch], patches.fields[0].mpp)
        pieces = np.array([self._varied(each, side_px, shift_px, random) for each in surroundings])
        return side_by_side(pieces, self.mosaic)[:, :IMAGE_PX, :IMAGE_PX]

    def _varied(self, patch: Pixels, side_px: int, shift_px: int, random: np.random.Generator) -> Pixels:
        x_px, y_px = len(patch) / 2 + random.integers(-shift_px, shift_px + 1, 2)
        angle_deg, mirror = (random.uniform(0, 360), random.random() < 0.5) if self.mirror else (0, False)
        zoom_out = math.exp(self.zoom_jitter * random.uniform(-1, 1))
        view = View(x_px, y_px, side_px, zoom_out, angle_deg, mirror)
        piece, sharpening = view.cut(patch), self.focus_jitter * random.uniform(-1, 1)
        blurred = cv2.GaussianBlur(piece, (5, 5), 1)
        piece = np.asarray(cv2.addWeighted(piece, 1 + sharpening, blurred, -sharpening, 0))
        piece = tinted(piece, self.color_jitter, random)
        piece[..., 3] = view.cut(patch[..., 3], interpolation=cv2.INTER_NEAREST)
        return piece


def _mark_non_mitosis(patch: Pixels, mpp: float) -> None:
    """Give a false candidate a mask as a look-alike has, or the second map learns to stay empty."""
    bits = patch[..., 3]
    if not (bits & LOOKALIKE_BIT).any():
        cell = derive_masks(patch[..., :3], np.full((1, 2), len(patch) / 2), mpp=mpp)
        bits[cell & (bits != MITOSIS_BIT)] = LOOKALIKE_BIT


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
        balanced(mitoses(fields).evened_by_case(), lookalike_share=settings.lookalike_share)
        for fields in splits
    )
    validation = validation.draw(VAL_IMAGES * settings.mosaic**2, run.random("val"))
    network = fit_unet(run, settings, training, validation)
    export(network, run.out / "model.onnx", (1, 3 + settings.blue_ratio, IMAGE_PX, IMAGE_PX), any_size=True)
    parameters = UNetParameters(
        color_target=target, blue_ratio=settings.blue_ratio, score_blur_um=SCORE_BLUR_UM, edge_um=EDGE_UM
    )
    card = Card(
        name=run.out.resolve().name,
        description=f"U-Net at width {settings.width} (Jiménez, Racoceanu 2019)",
        task="mitosis",
        runner="unet",
        parameters=parameters.model_dump(mode="json"),
        mpp=settings.mpp,
        max_mpp=0.55,
        tile_px=512,
        margin_px=round(MARGIN_UM / settings.mpp),
        threshold=0.5,  # until it is calibrated
    )
    card = calibrate_detector(run, card)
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
