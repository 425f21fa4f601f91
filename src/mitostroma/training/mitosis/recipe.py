"""Train the screener in rounds on its own mistakes, then the verifier on what the screener proposes."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mitostroma.errors import InputError
from mitostroma.mitosis.cascade import SCREEN_FIELD_PX, CascadeParameters
from mitostroma.models.card import Card, Strict
from mitostroma.training.encoder import adamw
from mitostroma.training.export import export, restore
from mitostroma.training.loop import Stage, as_batch, fit, predictor
from mitostroma.training.mitosis.examples import MPP, Examples, Kind, Sites
from mitostroma.training.mitosis.networks import CROP_PX, Screener, Verifier
from mitostroma.training.mitosis.sampler import Sampler
from mitostroma.training.recipes import Recipe
from mitostroma.training.run import Run

EXPORT_S = 14
MINING_FLOOR = 0.04
MOST_SITES = 200_000
SHARES = {
    Kind.FIELD_MITOSIS: 0.10,
    Kind.PATCH_MITOSIS: 0.24,
    Kind.NOT_MITOSIS: 0.30,
    Kind.NOT_EPITHELIUM: 0.12,
    Kind.UNMARKED: 0.16,
    Kind.RIM: 0.08,
}


class Settings(Strict):
    screener_steps: int = Field(3000, ge=1)  # in each round
    screener_rounds: int = Field(3, ge=1)
    verifier_steps: int = Field(12000, ge=1)
    fine_tune_steps: int = Field(1000, ge=1)
    batch: int = Field(64, ge=8)  # the screener takes twice as many
    learning_rate: float = Field(1.5e-3, gt=0)
    fine_tune_learning_rate: float = Field(1e-4, gt=0)
    stain_variation: float = Field(1, ge=0, le=3)
    screen_floor: float = Field(0.3, gt=0, lt=1)
    views: int = Field(4, ge=1, le=8)


def train(run: Run, settings: Settings) -> Card:
    examples = Examples(run, stain_variation=settings.stain_variation)
    marked = _prepare(run, examples)
    screener, verifier = Screener(), Verifier(pretrained=run.init is None)
    if run.init:
        restore(screener, run.init, "screener")
        restore(verifier, run.init, "verifier")
    for number in range(1, 1 + (0 if run.init else settings.screener_rounds)):
        sites = marked if number == 1 else _mine(run, examples, screener, marked, f"round-{number}")
        stage = Stage(name=f"screener-{number}", steps=settings.screener_steps, share=0.08, readings=5)
        _fit(run, stage, screener, examples, sites, 2 * settings.batch, 4e-3, _screener_batch)
    export(screener, run.out / "screener.onnx", (1, 3, 64, 64), any_size=True)
    sites = _mine(run, examples, screener, marked[marked["score"] > 0], "verifier")
    steps, rate = settings.verifier_steps, settings.learning_rate
    if run.init:
        steps, rate = settings.fine_tune_steps, settings.fine_tune_learning_rate
    stage = Stage(name="verifier", steps=steps, share=0.8, readings=10, freeze_norms=run.init is not None)
    _fit(run, stage, verifier, examples, sites, settings.batch, rate, _verifier_batch)
    export(verifier, run.out / "verifier.onnx", (1, 3, CROP_PX, CROP_PX))
    parameters = CascadeParameters(
        crop_px=CROP_PX, screen_floor=settings.screen_floor, second_look=0.15, views=settings.views
    )
    return Card(
        name=run.out.resolve().name,
        description="Mitotic figures in H&E.",
        task="mitosis",
        runner="cascade",
        parameters=parameters.model_dump(),
        mpp=MPP,
        tile_px=1024,
        margin_px=32,
        threshold=0.7,
        merge_um=15,
    )


def _prepare(run: Run, examples: Examples) -> Sites:
    indices = [index for index, sample in enumerate(run.samples) if sample.split == "train"]
    fields = [index for index in indices if run.samples[index].points]
    others = [index for index in indices if not run.samples[index].points]
    found = [
        examples.add(index)
        for title, group in (("Reading fields", fields), ("Reading other images", others))
        for index in run.each(title, group, share=0.12, at_least=8)
    ]
    sites = np.concatenate(found)
    if not (sites["kind"] <= Kind.PATCH_MITOSIS).any():
        raise InputError(
            "train mitosis needs train rows with mitoses: a points file that marks some, or patches with "
            "the label mitosis. The manifests have neither."
        )
    return sites


def _mine(run: Run, examples: Examples, screener: Screener, marked: Sites, purpose: str) -> Sites:
    def mine() -> dict[str, Sites]:
        screen = predictor(screener.to(run.device), run.device)
        indices = run.each(f"Mining for {purpose}", sorted(examples.images), share=0.1, at_least=8)
        mined = np.concatenate([examples.mine(index, screen, MINING_FLOOR) for index in indices])
        return {
            "sites": np.concatenate([marked, mined[np.argsort(-mined["score"], kind="stable")[:MOST_SITES]]])
        }

    return run.remember(f"sites-{purpose}", mine)["sites"]


Batch = tuple[NDArray[np.uint8], NDArray[np.float64]]


def _screener_batch(examples: Examples, sites: Sites, random: np.random.Generator) -> Batch:
    """A mitosis counts fully within 2 µm of a cell and not at all from 6 µm, which makes peaks precise."""
    positive = sites["kind"] <= Kind.PATCH_MITOSIS
    shifts_px = random.normal(0, 1, (len(sites), 2)) * np.where(positive, 4.5, 2.5)[:, None]
    targets = positive * ((12 - np.hypot(*shifts_px.T)) / 8).clip(0, 1)
    crops = [
        examples.crop(site, SCREEN_FIELD_PX, shift, random)
        for site, shift in zip(sites, shifts_px, strict=True)
    ]
    return np.stack(crops), targets


def _verifier_batch(examples: Examples, sites: Sites, random: np.random.Generator) -> Batch:
    crops = [examples.crop(site, CROP_PX, random.normal(0, 1.3, 2), random) for site in sites]
    return np.stack(crops), np.where(sites["kind"] <= Kind.PATCH_MITOSIS, 0.98, 0.005)


def _fit(
    run: Run,
    stage: Stage,
    network: nn.Module,
    examples: Examples,
    sites: Sites,
    batch: int,
    learning_rate: float,
    make_batch: Callable[[Examples, Sites, np.random.Generator], Batch],
) -> None:
    # A resumed run may have had time to read fewer images than the run that mined the sites.
    sampler = Sampler(sites, SHARES, usable=np.isin(sites["image"], list(examples.images)))

    def loss(random: np.random.Generator) -> Tensor:
        drawn = sampler.draw(batch, random)
        crops, targets = make_batch(examples, sites[drawn], random)
        logits = network(as_batch(crops, run.device)).float().ravel()
        sampler.learn(drawn, logits)
        return binary_cross_entropy_with_logits(logits, torch.from_numpy(targets).to(logits))

    fit(run, stage, nn.ModuleList([network, sampler]), adamw(network, learning_rate), loss)


RECIPE = Recipe(Settings, train, fine_tunes=True)
