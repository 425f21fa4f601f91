"""Train on images with one label each, of which only the epithelium is taken to deserve it."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import torch
from pydantic import Field, PositiveFloat, field_validator
from scipy.special import softmax
from torch import Tensor

from mitostroma.classes import Lesion
from mitostroma.datasets import LESIONS_OF_LABEL, NO_EPITHELIUM, Sample, Split, read_image, read_outlines
from mitostroma.errors import InputError, ModelError
from mitostroma.evaluation.tally import Tally
from mitostroma.geometry import Rgb
from mitostroma.models.card import Card
from mitostroma.models.dense import DenseGraph
from mitostroma.models.folder import load_model
from mitostroma.training import dense
from mitostroma.training.encoder import gentle_adamw
from mitostroma.training.lesion.network import STRIDE_PX, LesionNetwork
from mitostroma.training.lesion.sampler import LesionSampler
from mitostroma.training.loop import Stage, as_batch, fit
from mitostroma.training.run import Run
from mitostroma.training.store import Pixels

CROPS_PX = (128, 128, 192)  # one for each batch: small ones vary more, large ones show whole ducts
STORED_FINER = 0.8  # than the network's scale, so that turning a crop loses no detail
# An image holds other lesions than its label's. Added to the probability, this caps what such cells cost.
LABEL_DOUBT = 0.02
OTHER_TISSUE_WEIGHT = 8  # against epithelium's 255: another tissue model may call it epithelium
SHARES = dict.fromkeys(LESIONS_OF_LABEL, 0.2) | {
    "normal": 0.1,
    "invasive": 0.65,
    "malignant": 0.03,
    "no_carcinoma": 0.13,
    NO_EPITHELIUM: 0.04,
}
FIELD_UM = 800  # the side of what is taken from a whole slide at a time

ValImage = tuple[str, Rgb, Pixels]  # its cohort and label, pixels and epithelium


class LesionSettings(dense.DenseSettings):
    mpp: float = Field(2.8, ge=0.5, le=8)
    fields_per_slide: int = Field(40, ge=1)
    steps: int = Field(3000, ge=1)
    fine_tune_steps: int = Field(600, ge=1)
    batch: int = Field(20, ge=4)  # of the smallest crops
    fine_tune_learning_rate: float = Field(2e-4, gt=0)
    stain_variation: float = Field(1.2, ge=0, le=3)
    shares: dict[str, PositiveFloat] = SHARES  # of the crops, by label
    threshold: float | None = Field(None, gt=0.5, le=1)  # by default 0.9, or the starting model's
    tissue_model: str = "tissue"  # finds the epithelium

    @field_validator("shares")
    @classmethod
    def _by_label(cls, shares: dict[str, float]) -> dict[str, float]:
        if not set(shares) <= set(SHARES):
            raise ValueError(f"its keys are {', '.join(SHARES)}")
        return SHARES | shares


class EpitheliumFinder:
    def __init__(self, source: str) -> None:
        model = load_model(source)
        if (model.card.task, model.card.runner) != ("tissue", "network"):
            raise ModelError(f"tissue_model {source} is no tissue network. Name one from train tissue.")
        self._card = model.card
        self._graph = DenseGraph(model, "cpu", channels=len(model.card.classes))

    def __call__(self, sample: Sample, mpp: float) -> tuple[Rgb, Pixels]:
        """Return the image at `mpp`, and each pixel's weight in 0–255: its probability of epithelium."""
        rgb = read_image(sample, self._card.mpp)
        maps, stride_px, _ = self._graph(rgb)
        cells = (255 * maps[..., self._card.classes.index("epithelium")]).astype(np.uint8)
        epithelium = cv2.resize(cells, None, fx=stride_px, fy=stride_px)[: rgb.shape[0], : rgb.shape[1]]
        epithelium = epithelium.clip(OTHER_TISSUE_WEIGHT)
        if sample.outlines:
            epithelium[cv2.resize(read_outlines(sample).astype(np.uint8), rgb.shape[1::-1]) == 0] = 0
        size = [max(round(side * self._card.mpp / mpp), 1) for side in rgb.shape[1::-1]]
        both = cv2.resize(np.dstack([rgb, epithelium]), size, interpolation=cv2.INTER_AREA).astype(np.uint8)
        return both[..., :3], both[..., 3]


def train(run: Run, settings: LesionSettings) -> Card:
    network = LesionNetwork(pretrained=run.init is None)
    mpp = dense.start(run, settings, network)
    read = EpitheliumFinder(settings.tissue_model)
    sampler = _prepare(run, settings, read, STORED_FINER * mpp)
    fields = run.each("Reading val", _labelled(run, "val", settings.fields_per_slide // 2 + 1), share=0.05)
    val = [(f"{field.cohort} {field.label}", *read(field, mpp)) for field in fields]
    run.deadline = run.deadline.sooner(dense.EXPORT_S)

    def batch_loss(random: np.random.Generator) -> Tensor:
        side_px = int(random.choice(CROPS_PX))
        count = round(settings.batch * CROPS_PX[0] / side_px)
        rgb, targets = (as_batch(each, run.device) for each in sampler.batch(count, side_px, mpp, random))
        return _loss(network(rgb), targets)

    threshold = settings.threshold or (run.init and run.init.card.threshold) or 0.9
    stage, rate = Stage(name="labels", steps=settings.steps, share=1, readings=6), settings.learning_rate
    if run.init:
        stage = replace(stage, name="fine-tuning", steps=settings.fine_tune_steps, freeze_norms=True)
        rate = settings.fine_tune_learning_rate
    validate = partial(_kept, network, run.device, val, threshold)
    fit(run, stage, network, gentle_adamw(network, rate), batch_loss, validate)
    return dense.save(
        run,
        network,
        CROPS_PX[0],
        description="Benign, in-situ and invasive regions of the breast in H&E.",
        task="lesion",
        mpp=mpp,
        max_mpp=round(1.9 * mpp, 2),
        tile_px=512,  # a larger tile of this network would set the peak of memory
        margin_px=32,
        classes=[kind.key for kind in Lesion.rows()],
        threshold=threshold,
        limits=["It keeps benign and in-situ tissue out of the measurements. It is not a diagnosis."],
    )


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    weights, head_starts, allowed = targets[:, 0], targets[:, 1:2], targets[:, 2:]
    logits = torch.cat([logits[:, :1] + head_starts, logits[:, 1:].float()], dim=1)
    right = (logits.softmax(dim=1) * allowed).sum(dim=1)
    return -(weights * torch.log((right + LABEL_DOUBT) / (1 + LABEL_DOUBT))).sum() / weights.sum()


def _labelled(run: Run, split: Split, fields_per_slide: int) -> list[Sample]:
    samples = [sample for sample in run.split(split) if sample.label in LESIONS_OF_LABEL]
    return [field for sample in samples for field in run.fields(sample, FIELD_UM, fields_per_slide)]


def _prepare(run: Run, settings: LesionSettings, read: EpitheliumFinder, mpp: float) -> LesionSampler:
    sampler = LesionSampler(run, settings.shares, mpp=mpp, stain_variation=settings.stain_variation)
    by_label = defaultdict(list)
    for sample in _labelled(run, "train", settings.fields_per_slide):
        by_label[sample.label].append(sample)
    for label, samples in by_label.items():  # one by one, so that a short run still sees every label
        for sample in run.each(f"Reading {label}", samples, share=0.3 / len(by_label), at_least=4):
            sampler.add(sample, *read(sample, mpp))
    # With one side alone, a network learns to keep everything, or to drop every carcinoma.
    if "invasive" not in sampler.images or set(sampler.images) <= {"invasive", "malignant"}:
        raise InputError(
            "train lesion needs train rows that show epithelium: some with the label invasive, and some with "
            "normal, benign, in_situ, not_invasive or no_carcinoma. "
            f"The manifests have {', '.join(sampler.images) or 'none'}."
        )
    return sampler


def _kept(
    network: LesionNetwork, device: torch.device, val: list[ValImage], threshold: float
) -> dict[str, float]:
    """Return the share of epithelium that counts as invasive, cell by cell, for the curves."""
    tally = Tally()
    for name, rgb, epithelium in val:
        invasive = softmax(dense.logits_on(network, device, rgb)[0], axis=0)[0]
        fine = cv2.resize(invasive, None, fx=STRIDE_PX, fy=STRIDE_PX)[: rgb.shape[0], : rgb.shape[1]]
        is_kept = fine[epithelium > 127] > 1 - threshold
        tally.add_ratio(f"val kept {name}", is_kept.sum(), is_kept.size)
    return dict(sorted(tally.ratios().items()))
