"""Train on the labels, let the network label the other fields, then train on both."""

from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional

from mitostroma.classes import Tissue
from mitostroma.datasets import read_image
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
from mitostroma.training.tissue.examples import CROP_PX, Examples, Kind, kind_of, read_labels
from mitostroma.training.tissue.network import CLASSES, STRIDE_PX, TissueNetwork

EXPORT_S = 10
FINER_IN_USE = 0.88  # than in training, whose crops vary in scale: on val, this finds more thin strands
TISSUE_LABELS: tuple[Kind, ...] = ("mask", "tile")  # the other kinds only hint at a class
VAL_PIXELS = 4e6  # per reading of the curves
SHARES: dict[Kind, float] = {"mask": 0.7, "tile": 0.18, "disc": 0.06, "patch": 0.06, "guess": 0.15}


class Settings(Strict):
    mpp: float = Field(1.25, ge=0.25, le=8)  # a fine-tuned model keeps its own
    steps: int = Field(12000, ge=2)
    fine_tune_steps: int = Field(1000, ge=1)
    batch: int = Field(16, ge=2)
    learning_rate: float = Field(1.5e-3, gt=0)
    fine_tune_learning_rate: float = Field(1e-4, gt=0)
    stain_variation: float = Field(1, ge=0, le=3)
    shares: dict[Kind, PositiveFloat] = SHARES
    guess_from: float = Field(0.85, gt=0.5, le=1)  # the probability from which a guess becomes a label


def train(run: Run, settings: Settings) -> Card:
    mpp = run.init.card.mpp if run.init else settings.mpp
    examples = _prepare(run, settings, mpp)
    network = TissueNetwork(pretrained=run.init is None)
    if run.init:
        restore(network, run.init, "model")
    end, run.deadline = run.deadline, run.deadline.share(0.95).sooner(EXPORT_S)

    def loss(random: np.random.Generator) -> Tensor:
        rgb, labels = examples.batch(settings.batch, SHARES | settings.shares, random)
        classes = torch.from_numpy(labels).to(run.device).long() - 1
        logits = network(as_batch(rgb, run.device)).float()
        total = functional.cross_entropy(
            logits, classes, ignore_index=-1, reduction="sum", label_smoothing=0.02
        )
        return total / (classes >= 0).sum().clamp(min=1)

    validate = partial(_accuracy, predictor(network, run.device), _read_val(run, mpp))
    if run.init:
        stage = Stage(
            name="fine-tuning", steps=settings.fine_tune_steps, share=1, readings=8, freeze_norms=True
        )
        fit(run, stage, network, adamw(network, settings.fine_tune_learning_rate), loss, validate)
    else:
        first = Stage(name="labels", steps=settings.steps // 2, share=0.49, readings=6)
        fit(run, first, network, adamw(network, settings.learning_rate), loss, validate)
        for source in run.each("Labelling the other fields", examples.unmasked, share=0.15, at_least=0):
            rgb = examples.store.read(source.rgb)
            guess = _guess(predictor(network, run.device), rgb, source.mpp / mpp, settings.guess_from)
            known = read_labels(source.sample, rgb.shape, source.mpp)
            examples.label(source, "guess", np.where(known, known, guess))
        second = Stage(name="labels-and-guesses", steps=settings.steps // 2, share=1, readings=6)
        fit(run, second, network, adamw(network, settings.learning_rate * 0.7), loss, validate)
    export(network, run.out / "model.onnx", (1, 3, CROP_PX, CROP_PX), any_size=True)
    run.deadline = end
    card_mpp = mpp if run.init else round(FINER_IN_USE * mpp, 3)
    card = Card(
        name=run.out.resolve().name,
        description="Epithelium, stroma and other tissue in H&E.",
        task="tissue",
        runner="network",
        parameters={"size_multiple_px": 16, "activation": "softmax"},
        mpp=card_mpp,
        max_mpp=round(1.9 * card_mpp, 2),
        tile_px=1024,
        margin_px=32,
        classes=["epithelium", "stroma", "other"],
        limits=["Finds epithelium: it cannot tell invasive from in-situ or normal."],
    )
    return _with_val_figures(run, card)


def _with_val_figures(run: Run, card: Card) -> Card:
    labelled = [sample for sample in run.split("val") if kind_of(sample) in TISSUE_LABELS]
    rows = evaluate(Predictor(Model(run.out, card, "")), run.each("Measuring on val", labelled, share=0.8))
    return card.model_copy(update={"figures": card_figures(rows, ["accuracy"])})


def _prepare(run: Run, settings: Settings, mpp: float) -> Examples:
    kinds = {sample: kind for sample in run.split("train") if (kind := kind_of(sample))}
    main = [sample for sample, kind in kinds.items() if kind in TISSUE_LABELS]
    weak = [sample for sample, kind in kinds.items() if kind not in TISSUE_LABELS]
    examples = Examples(run, mpp=mpp, stain_variation=settings.stain_variation)
    for title, samples in (("Reading tissue labels", main), ("Reading other images", weak)):
        for sample in run.each(title, samples, share=0.15, at_least=8):
            examples.add(sample, kinds[sample])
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


def _guess(predict: Any, rgb: Rgb, zoom: float, sure_from: float) -> NDArray[np.uint8]:
    """Label the pixels on which the network is sure, averaged over two scales and orientations."""
    mean = np.zeros((*rgb.shape[:2], CLASSES), np.float32)
    for factor, turns in ((0.87 * zoom, 0), (1.15 * zoom, 2)):
        scaled = np.asarray(cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC))
        seen = np.rot90(_probabilities(predict, np.rot90(scaled, turns)), -turns)
        mean += cv2.resize(seen, rgb.shape[1::-1]) / 2
    return np.where(mean.max(axis=2) >= sure_from, mean.argmax(axis=2) + 1, Tissue.NONE).astype(np.uint8)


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
