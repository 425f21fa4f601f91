"""Train on the labels, let that network or a larger teacher label the rest, then train on both."""

import copy
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from timm.optim import Muon

from mitostroma.classes import Cell, Tissue
from mitostroma.datasets import Sample
from mitostroma.errors import InputError
from mitostroma.evaluation.cohorts import card_figures, evaluate
from mitostroma.evaluation.predictor import Predictor
from mitostroma.geometry import PixelBox
from mitostroma.models.card import Card, CellOutput
from mitostroma.models.folder import Model
from mitostroma.training import dense
from mitostroma.training.encoder import CONVNEXT_WIDTHS, ConvNextEncoder, Encoder, adamw, gentle_adamw
from mitostroma.training.loop import Stage, as_batch, fit
from mitostroma.training.run import Run
from mitostroma.training.tissue.network import TissueNetwork
from mitostroma.training.tissue.sampler import KINDS, CropKind, TissueSampler, crop_kind
from mitostroma.training.tissue.targets import tissue_loss
from mitostroma.training.tissue.validation import USUAL_THRESHOLD, Validation, probabilities

CROP_PX = 144
STORED_FINER = 0.88  # than the network's scale: turning a crop then loses no detail, and a teacher sees more
FIELD_UM = 400  # the side of what is taken from a whole slide at a time
TISSUE_LABELS: tuple[CropKind, ...] = ("mask", "cells", "tile")  # the other kinds only hint at a class
SHARES: dict[CropKind, float] = {
    "mask": 0.4,
    "cells": 0.33,
    "tile": 0.06,
    "no_epithelium": 0.14,
    "disc": 0.015,
    "patch": 0.025,
    "guess": 0.6,
}
GUESS_SHARPNESS = 1.5  # takes back the doubt that label smoothing has taught
# The last stage sees mostly what people labelled.
FINISH_SHARES: dict[CropKind, float] = {
    "mask": 1.4,
    "cells": 0.8,
    "tile": 0.17,
    "no_epithelium": 0.08,
    "patch": 0.06,
    "guess": 0.35,
}
COARSEST_MAP, COARSEST_CELLS = 2.5, 1.44  # scans, in pixels of the network


class TissueSettings(dense.DenseSettings):
    teacher_steps: int = Field(0, ge=0)  # with none, the network spends half of its steps as its own teacher
    finish_steps: int = Field(0, ge=0)  # see FINISH_SHARES
    shares: dict[CropKind, PositiveFloat] = SHARES
    guess_from: float = Field(0.6, gt=0.5, le=1)  # the probability from which a guess becomes a label
    # Sparse masks mark necrosis and not the living cells around it, so a teacher guesses Other too readily.
    other_odds: float = Field(1, gt=0, le=1)


def train(run: Run, settings: TissueSettings) -> Card:
    network = TissueNetwork(Encoder(pretrained=run.init is None, blocks=1))
    mpp = dense.start(run, settings, network)
    sampler = _prepare(run, settings, STORED_FINER * mpp)
    labelled = [sample for sample in run.split("val") if crop_kind(sample) in TISSUE_LABELS]
    val = Validation(run, labelled, FIELD_UM, STORED_FINER * mpp)
    cells = run.init.card.cells if run.init else None
    start = copy.deepcopy(network).to(run.device).eval() if cells and not sampler.images["cells"] else None
    with_cells = bool(cells or sampler.images["cells"])
    end, run.deadline = run.deadline, run.deadline.share(0.95).sooner(dense.EXPORT_S)

    def teach(pupil: TissueNetwork, stage: Stage, optimizer: torch.optim.Optimizer, at_mpp: float) -> None:
        side_px = round(CROP_PX * mpp / at_mpp / 16) * 16
        count = max(settings.batch * CROP_PX**2 // side_px**2, 2)

        def batch_loss(random: np.random.Generator) -> torch.Tensor:
            crops = sampler.batch(count, side_px, at_mpp, random)
            rgb, targets = (as_batch(each, run.device) for each in crops)
            return tissue_loss(pupil(rgb), targets, rgb, with_cells=with_cells, start=start)

        fit(run, stage, pupil, optimizer, batch_loss, partial(val.measure, pupil, at_mpp))

    def label_fields(teacher: TissueNetwork, at_mpp: float) -> None:
        for image in run.each("Labelling the fields", sampler.fields, share=0.25, at_least=0):
            rgb = sampler.store.read(image.pixels)
            tissue, cells = probabilities(teacher, run.device, rgb, image.mpp / at_mpp)
            tissue = (tissue * np.array([1, 1, settings.other_odds], np.float32)) ** GUESS_SHARPNESS
            tissue /= tissue.sum(axis=2, keepdims=True)
            is_sure = tissue.max(axis=2, keepdims=True) >= settings.guess_from
            sampler.add_guess(image, tissue * is_sure, cells)

    def muon(rate: float) -> torch.optim.Optimizer:
        return Muon(network.parameters(), rate, weight_decay=0.05, nesterov=True)

    if run.init:
        label_fields(network, mpp)  # so that it keeps the cells and the classes that the labels leave out
        stage = Stage(
            name="fine-tuning", steps=settings.fine_tune_steps, share=1, readings=8, freeze_norms=True
        )
        teach(network, stage, adamw((network, settings.fine_tune_learning_rate)), mpp)
    else:
        if settings.teacher_steps:
            teacher = TissueNetwork(ConvNextEncoder(pretrained=True, last_blocks=9), CONVNEXT_WIDTHS)
            first = Stage(name="teacher", steps=settings.teacher_steps, share=0.3, readings=4)
            teach(teacher, first, gentle_adamw(teacher, settings.learning_rate), STORED_FINER * mpp)
            label_fields(teacher, STORED_FINER * mpp)
        else:
            first = Stage(name="labels", steps=settings.steps // 2, share=0.49, readings=6)
            teach(network, first, muon(settings.learning_rate), mpp)
            label_fields(network, mpp)
        steps = settings.steps if settings.teacher_steps else settings.steps // 2
        share = steps / (steps + settings.finish_steps)
        second = Stage(name="labels-and-guesses", steps=steps, share=share, readings=6)
        teach(network, second, muon(settings.learning_rate), mpp)
        if settings.finish_steps:
            sampler.favor_whole_masks()
            sampler.shares |= FINISH_SHARES
            third = Stage(name="finish", steps=settings.finish_steps, share=1, readings=3)
            teach(network, third, muon(settings.learning_rate / 3), mpp)
    run.deadline = end
    if sampler.images["cells"]:
        threshold = val.calibrate_cells(network, mpp) or (cells.threshold if cells else USUAL_THRESHOLD)
        classes = [row.key for row in Cell.rows()]
        cells = CellOutput(classes=classes, threshold=threshold, max_mpp=round(COARSEST_CELLS * mpp, 2))
    card = dense.save(
        run,
        network,
        CROP_PX,
        description=f"Epithelium, stroma and other tissue in H&E{', and their nuclei' if cells else ''}.",
        task="tissue",
        mpp=mpp,
        max_mpp=round(COARSEST_MAP * mpp, 2),
        tile_px=1024,
        margin_px=32,
        classes=[row.key for row in Tissue.rows()],
        cells=cells,
        limits=["Finds all epithelium: the lesion model tells invasive from in-situ and benign."],
    )
    rows = evaluate(Predictor(Model(run.out, card, "")), run.each("Measuring on val", labelled, share=0.8))
    return card.model_copy(update={"figures": card_figures(rows, ["accuracy", "mean_f1"])})


def _prepare(run: Run, settings: TissueSettings, mpp: float) -> TissueSampler:
    by_image: dict[tuple[Path, PixelBox | None], list[tuple[CropKind, Sample]]] = defaultdict(list)
    for sample in run.split("train"):
        if kind := crop_kind(sample):
            for field in run.fields(sample, FIELD_UM, settings.fields_per_slide):
                by_image[sample.image.resolve(), field.field_px].append((kind, field))
    images = [sorted(rows, key=lambda row: KINDS.index(row[0])) for rows in by_image.values()]
    main = [rows for rows in images if rows[0][0] in TISSUE_LABELS]
    weak = [rows for rows in images if rows[0][0] not in TISSUE_LABELS]
    sampler = TissueSampler(run, SHARES | settings.shares, mpp=mpp, stain_variation=settings.stain_variation)
    for title, chosen in (("Reading tissue labels", main), ("Reading other images", weak)):
        for rows in run.each(title, chosen, share=0.15, at_least=8):
            sampler.add([sample for _, sample in rows], rows[0][0])
    if not any(sampler.images[kind] for kind in TISSUE_LABELS):
        raise InputError(
            "train tissue needs train rows with a mask that labels some pixels, with cells, or with a tissue "
            "class (epithelium, stroma, other) as their label. The manifests have none of these."
        )
    return sampler
