"""Train on the labels, let that network or a larger teacher label the rest, then train on both."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.special import softmax
from torch import Tensor

from mitostroma.datasets import Sample, read_image
from mitostroma.errors import InputError
from mitostroma.evaluation import Predictor, card_figures, evaluate
from mitostroma.geometry import Rgb
from mitostroma.models.card import Card
from mitostroma.models.dense import channels_first, mirrored
from mitostroma.models.folder import Model
from mitostroma.strict import Strict
from mitostroma.training.encoder import adamw
from mitostroma.training.export import export, restore
from mitostroma.training.loop import Stage, as_batch, fit, predictor
from mitostroma.training.recipes import Recipe
from mitostroma.training.run import Run
from mitostroma.training.tissue.examples import CROP_PX, KINDS, Examples, Kind, kind_of, read_labels
from mitostroma.training.tissue.network import (
    STRIDE_PX,
    TEACHER_WIDTHS,
    TeacherEncoder,
    TissueNetwork,
    encoder_of,
    teacher_optimizer,
)

EXPORT_S = 10
STORED_FINER = 0.8  # than the network's scale: turning a crop then loses no detail, and a teacher sees more
TISSUE_LABELS: tuple[Kind, ...] = ("mask", "tile")  # the other kinds only hint at a class
VAL_PIXELS = 4e6  # per reading of the curves
SHARES: dict[Kind, float] = {"mask": 0.7, "tile": 0.14, "disc": 0.02, "patch": 0.04, "guess": 0.55}
GUESS_SHARPNESS = 1.5  # takes back the doubt that label smoothing has taught
LEAST_LABELLED = 0.04  # of a crop: sparser labels are weighted up no further


class Settings(Strict):
    mpp: float = Field(1.5, ge=0.25, le=8)  # a fine-tuned model keeps its own, and its blocks
    blocks: Literal[1, 2] = 1  # per stage of the encoder; two cost 60 % more
    steps: int = Field(12000, ge=2)
    teacher_steps: int = Field(0, ge=0)  # with none, the network spends half of its steps as its own teacher
    finish_steps: int = Field(0, ge=0)  # mostly on whole masks, whose borders are finer than any guess's
    fine_tune_steps: int = Field(1000, ge=1)
    batch: int = Field(16, ge=2)
    learning_rate: float = Field(1.5e-3, gt=0)
    fine_tune_learning_rate: float = Field(1e-4, gt=0)
    stain_variation: float = Field(1, ge=0, le=3)
    shares: dict[Kind, PositiveFloat] = SHARES
    guess_from: float = Field(0.6, gt=0.5, le=1)  # the probability from which a guess becomes a label
    # Sparse masks mark necrosis and not the living cells around it, so a teacher guesses Other too readily.
    other_odds: float = Field(1, gt=0, le=1)


def train(run: Run, settings: Settings) -> Card:
    start = run.init.card if run.init else None
    mpp = start.mpp if start else settings.mpp
    # Models of the first release have two blocks, and do not say so.
    blocks = settings.blocks if start is None else 1 if start.training_settings.get("blocks") == 1 else 2
    examples = _prepare(run, settings, STORED_FINER * mpp)
    network = TissueNetwork(encoder_of(blocks, pretrained=run.init is None))
    end, run.deadline = run.deadline, run.deadline.share(0.95).sooner(EXPORT_S)

    shares = SHARES | settings.shares

    def teach(pupil: TissueNetwork, stage: Stage, optimizer: torch.optim.Optimizer, at_mpp: float) -> None:
        def loss(random: np.random.Generator) -> Tensor:
            rgb, targets = examples.batch(settings.batch, at_mpp, shares, random)
            return _loss(pupil(as_batch(rgb, run.device)).float(), as_batch(targets, run.device) / 255)

        examples.wears = pupil is network
        validate = partial(_accuracy, predictor(pupil, run.device), _read_val(run, at_mpp))
        fit(run, stage, pupil, optimizer, loss, validate)

    if run.init:
        restore(network, run.init, "model")
        stage = Stage(
            name="fine-tuning", steps=settings.fine_tune_steps, share=1, readings=8, freeze_norms=True
        )
        teach(network, stage, adamw((network, settings.fine_tune_learning_rate)), mpp)
    else:
        if settings.teacher_steps:
            teacher, teacher_mpp = TissueNetwork(TeacherEncoder(), TEACHER_WIDTHS), STORED_FINER * mpp
            first = Stage(name="teacher", steps=settings.teacher_steps, share=0.3, readings=3)
            teach(teacher, first, teacher_optimizer(teacher, settings.learning_rate), teacher_mpp)
        else:
            teacher, teacher_mpp = network, mpp
            first = Stage(name="labels", steps=settings.steps // 2, share=0.49, readings=6)
            teach(network, first, adamw((network, settings.learning_rate)), mpp)
        for source in run.each("Labelling the fields", examples.fields, share=0.25, at_least=0):
            rgb, zoom = examples.store.read(source.rgb), source.mpp / teacher_mpp
            examples.add_guess(source, _guess(predictor(teacher, run.device), rgb, zoom, settings))
        steps = settings.steps if settings.teacher_steps else settings.steps // 2
        second = Stage(
            name="labels-and-guesses", steps=steps, share=steps / (steps + settings.finish_steps), readings=6
        )
        teach(network, second, adamw((network, settings.learning_rate)), mpp)
        if settings.finish_steps:
            examples.favor_whole_masks(5)
            shares["mask"] *= 2
            third = Stage(name="finish", steps=settings.finish_steps, share=1, readings=3)
            teach(network, third, adamw((network, settings.learning_rate / 5)), mpp)
    export(network, run.out / "model.onnx", (1, 3, CROP_PX, CROP_PX), any_size=True)
    run.deadline = end
    card = Card(
        name=run.out.resolve().name,
        description="Epithelium, stroma and other tissue in H&E.",
        task="tissue",
        runner="network",
        parameters={"size_multiple_px": 16, "activation": "softmax"},
        mpp=mpp,
        max_mpp=start.max_mpp if start else round(1.5 * mpp, 2),
        tile_px=768,
        margin_px=32,
        classes=["epithelium", "stroma", "other"],
        training_settings={"mpp": mpp, "blocks": blocks},
        limits=["Finds all epithelium: the lesion model tells invasive from in-situ and benign."],
    )
    return _with_val_figures(run, card)


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, in which sparse labels count for more than their area: they mark the hard cases."""
    labelled = targets.sum(dim=1, keepdim=True)
    weights = labelled.mean(dim=(2, 3), keepdim=True).clamp(min=LEAST_LABELLED) ** -0.5
    smoothed = 0.98 * targets + 0.02 * labelled / targets.shape[1]
    return -(weights * smoothed * logits.log_softmax(dim=1)).sum() / (weights * labelled).sum().clamp(min=1)


def _with_val_figures(run: Run, card: Card) -> Card:
    labelled = [sample for sample in run.split("val") if kind_of(sample) in TISSUE_LABELS]
    rows = evaluate(Predictor(Model(run.out, card, "")), run.each("Measuring on val", labelled, share=0.8))
    return card.model_copy(update={"figures": card_figures(rows, ["accuracy"])})


def _prepare(run: Run, settings: Settings, mpp: float) -> Examples:
    by_image: dict[Path, list[tuple[Kind, Sample]]] = defaultdict(list)
    for sample in run.split("train"):
        if kind := kind_of(sample):
            by_image[sample.image.resolve()].append((kind, sample))
    images = [sorted(rows, key=lambda row: KINDS.index(row[0])) for rows in by_image.values()]
    main = [rows for rows in images if rows[0][0] in TISSUE_LABELS]
    weak = [rows for rows in images if rows[0][0] not in TISSUE_LABELS]
    examples = Examples(run, mpp=mpp, stain_variation=settings.stain_variation)
    for title, chosen in (("Reading tissue labels", main), ("Reading other images", weak)):
        for rows in run.each(title, chosen, share=0.15, at_least=8):
            examples.add([sample for _, sample in rows], rows[0][0])
    if not (examples.sources["mask"] or examples.sources["tile"]):
        raise InputError(
            "train tissue needs train rows with a mask that labels some pixels, or with a tissue class "
            "(epithelium, stroma, other) as their label. The manifests have neither."
        )
    return examples


def _probabilities(predict: Any, rgb: Rgb) -> NDArray[np.float32]:
    """Return (rows, columns, classes) at the image's own size."""
    logits = predict(channels_first(mirrored(rgb, multiple_px=16)[None]))[0]
    cells = softmax(logits, axis=0).transpose(1, 2, 0)
    return np.asarray(cv2.resize(cells, None, fx=STRIDE_PX, fy=STRIDE_PX)[: rgb.shape[0], : rgb.shape[1]])


def _guess(predict: Any, rgb: Rgb, zoom: float, settings: Settings) -> NDArray[np.float32]:
    """Return the probabilities of each pixel, or zeros where the network is unsure."""
    scaled = np.asarray(cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC), np.uint8)
    seen = cv2.resize(_probabilities(predict, scaled), rgb.shape[1::-1])
    seen = (seen * np.array([1, 1, settings.other_odds], np.float32)) ** GUESS_SHARPNESS
    seen /= seen.sum(axis=2, keepdims=True)
    return np.asarray(seen * (seen.max(axis=2, keepdims=True) >= settings.guess_from), np.float32)


def _read_val(run: Run, mpp: float) -> list[tuple[str, Rgb, NDArray[np.uint8]]]:
    labelled = [sample for sample in run.split("val") if kind_of(sample) in TISSUE_LABELS]
    images, pixels = [], 0
    for sample in run.each("Reading val", labelled, share=0.05):
        if pixels < VAL_PIXELS:
            rgb = read_image(sample, mpp)
            images.append((sample.cohort, rgb, read_labels(sample, rgb.shape, mpp)))
            pixels += rgb.size // 3
    return images


def _accuracy(predict: Any, images: list[tuple[str, Rgb, NDArray[np.uint8]]]) -> dict[str, float]:
    counts: dict[str, NDArray[np.int64]] = {}
    for cohort, rgb, labels in images:
        right = _probabilities(predict, rgb).argmax(axis=2) + 1 == labels
        counts[cohort] = counts.get(cohort, 0) + np.array([right.sum(), np.count_nonzero(labels)])
    return {f"val accuracy {cohort}": right / total for cohort, (right, total) in counts.items() if total}


RECIPE = Recipe(Settings, train, fine_tunes=True)
