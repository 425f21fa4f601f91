"""Train the screener in rounds on its own mistakes, then the verifier and the referee on what it proposes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from mitostroma.datasets import LESIONS_OF_LABEL, LOOKALIKE, MITOSIS, Sample
from mitostroma.errors import InputError
from mitostroma.mitosis.cascade import SCREEN_FIELD_PX
from mitostroma.models.card import Card
from mitostroma.training.calibration import calibrate_detector, require_val_fields
from mitostroma.training.encoder import adamw
from mitostroma.training.export import export, restore
from mitostroma.training.loop import Stage, as_batch, fit, predictor
from mitostroma.training.mitosis.examples import BENIGN_LABELS, COARSE_FROM_MPP, MPP, Examples, Kind, Sites
from mitostroma.training.mitosis.networks import CROP_PX, REFEREE_PX, Referee, Screener, Verifier
from mitostroma.training.mitosis.sampler import Sampler
from mitostroma.training.mitosis.settings import CASCADE, RANGE, Settings
from mitostroma.training.mitosis.validation import ValCrops
from mitostroma.training.recipes import Recipe
from mitostroma.training.run import Run

EXPORT_S = 12
MINING_FLOOR = 0.06
MOST_SITES = 200_000
SCREENER_RATE_FACTOR = 3
REFEREE_BOLDNESS = 0.7  # it judges by fine detail, which the boldest changes wipe out
MARKED_SHARE = 0.95  # of true figures: see `_loss`
HEAD_STARTS = {"verifier": (0.8, 0.0), "referee": (1.3, -1.0)}  # see `_head_starts`
SHARES = {
    Kind.FIELD_MITOSIS: 0.10,
    Kind.PATCH_MITOSIS: 0.30,
    Kind.NOT_MITOSIS: 0.24,
    Kind.NOT_TUMOR: 0.09,
    Kind.UNMARKED: 0.14,
    Kind.RIM: 0.13,
}
BENIGN_SHARES = SHARES | {Kind.NOT_TUMOR: 0.22}
BENIGN_RATE_FACTOR = 0.2
COARSENED_SHARE = 0.12

Batch = tuple[NDArray[np.uint8], NDArray[np.float64]]
MakeBatch = Callable[[Examples, Sites, np.random.Generator], Batch]


@dataclass(frozen=True)
class _Trainer:
    run: Run
    settings: Settings
    examples: Examples

    def sampler(self, sites: Sites, shares: dict[Kind, float] = SHARES) -> Sampler:
        # A resumed run may have had time to read fewer images than the run that mined the sites.
        return Sampler(sites, shares, usable=np.isin(sites["image"], list(self.examples.images)))

    def fit(
        self,
        name: str,
        network: nn.Module,
        sampler: Sampler,
        *,
        steps: int,
        share: float,
        rate_factor: float = 1,
        stage: str = "",
        validate: Callable[[], dict[str, float]] = dict,
    ) -> None:
        run, settings = self.run, self.settings
        batch, rate = settings.batch, rate_factor * settings.learning_rate
        if run.init:
            steps, rate = settings.fine_tune_steps, settings.fine_tune_learning_rate
        boldness = REFEREE_BOLDNESS if isinstance(network, Referee) else 1
        make_batch: MakeBatch = partial(_verifier_batch, boldness=boldness)
        if isinstance(network, Screener):
            batch, rate, make_batch = 2 * batch, SCREENER_RATE_FACTOR * rate, _screener_batch
        head_starts = _head_starts(run, name)

        def loss(random: np.random.Generator) -> Tensor:
            drawn = sampler.draw(batch, random)
            sites = sampler.sites[drawn]
            crops, targets = make_batch(self.examples, sites, random)
            logits = network(as_batch(crops, run.device)).float().ravel()
            sampler.learn(drawn, logits)
            logits = logits + torch.from_numpy(head_starts[sites["image"]]).to(logits)
            return _loss(logits, torch.from_numpy(targets).to(logits))

        readings = int(np.clip(run.deadline.left_s * share / 15, 2, 10))
        title = f"{name}-{stage}" if stage else name
        plan = Stage(name=title, steps=steps, share=share, readings=readings, freeze_norms=bool(run.init))
        fit(run, plan, nn.ModuleList([network, sampler]), adamw(network, rate), loss, validate)


def train(run: Run, settings: Settings) -> Card:
    if run.init:
        settings = settings.starting_from(run.init)
    run.samples = _usable(run.samples, settings)
    require_val_fields(run)
    screener = Screener(settings.screener_widths)
    verifier = Verifier(settings.verifier_px, pretrained=not run.init)
    referee = Referee(REFEREE_PX, pretrained=False)
    networks = {"screener": screener, "verifier": verifier, "referee": referee}
    if run.init:
        for name, network in networks.items():
            restore(network, run.init, name)
    examples = Examples(
        run,
        stain_variation=settings.stain_variation,
        negatives_from_epithelium=settings.negatives_from_epithelium,
    )
    trainer = _Trainer(run, settings, examples)
    end, run.deadline = run.deadline, run.deadline.share(0.93).sooner(EXPORT_S)
    marked = _prepare(run, examples)

    if run.init:
        sites = _mine(run, examples, screener, marked, "fine-tuning")
        trainer.fit("screener", screener, trainer.sampler(sites), steps=settings.fine_tune_steps, share=0.1)
    else:
        sites = marked
        for number in range(1, settings.screener_rounds + 1):
            name, steps = f"screener-{number}", settings.screener_steps
            if number < settings.screener_rounds:
                steps = math.ceil(steps * number / (2 * settings.screener_rounds))
            trainer.fit(name, screener, trainer.sampler(sites), steps=steps, share=0.06)
            sites = _mine(run, examples, screener, marked, name)

    # One sampler, so that the referee starts on what the verifier finds hard.
    sampler, val = trainer.sampler(sites), ValCrops(run, predictor(screener, run.device))
    for name, steps, share in (
        ("verifier", settings.verifier_steps, 0.3),
        ("referee", settings.referee_steps, 0.8 if _benign_rows(run) else 1),
    ):
        if name == "referee" and not run.init:  # the verifier's crops cost a quarter as much
            referee.encoder.load_state_dict(verifier.encoder.state_dict())
        validate = partial(val.measure, predictor(networks[name], run.device))
        trainer.fit(name, networks[name], sampler, steps=steps, share=share, validate=validate)

    if _benign_rows(run):
        _learn_benign(trainer, networks, sampler)

    export(screener, run.out / "screener.onnx", (1, 3, 64, 64), any_size=True)
    export(verifier, run.out / "verifier.onnx", (1, 3, CROP_PX, CROP_PX))
    export(referee, run.out / "referee.onnx", (1, 3, CROP_PX, CROP_PX))
    run.deadline = end
    # Crowding changes scores after the cascade, so a line fitted to them would not hold within it.
    return calibrate_detector(run, _card(run, settings), to_probabilities=not settings.usual_doubt_per_mm2)


def _usable(samples: list[Sample], settings: Settings) -> list[Sample]:
    """An unmarked image of carcinoma gives no negatives."""
    return [
        replace(row, split="val") if row.case in settings.val_cases else row
        for row in samples
        if row.points or row.label in BENIGN_LABELS or row.label not in LESIONS_OF_LABEL
    ]


def _benign_rows(run: Run) -> list[int]:
    rows = enumerate(run.samples)
    return [at for at, row in rows if row.split == "train" and row.label in BENIGN_LABELS and not row.points]


def _learn_benign(trainer: _Trainer, networks: Mapping[str, nn.Module], earlier: Sampler) -> None:
    """End with benign tissue, whose small dark nuclei are look-alikes that carcinoma lacks."""
    run, settings, examples = trainer.run, trainer.settings, trainer.examples
    rows = list(run.each("Reading benign tissue", _benign_rows(run), share=0.1))
    for index in rows:
        examples.add(index)

    def mine() -> dict[str, Sites]:
        screen, verify = (predictor(networks[name], run.device) for name in ("screener", "verifier"))
        return {
            "sites": np.concatenate([examples.mine(at, screen, settings.screen_floor, verify) for at in rows])
        }

    sites = np.concatenate([earlier.sites, run.remember("sites-benign", mine)["sites"]])
    sampler = trainer.sampler(sites, BENIGN_SHARES)
    sampler.belief[: len(earlier.belief)] = earlier.belief
    if any(run.samples[index].mpp >= COARSE_FROM_MPP for index in rows):
        examples.coarsened_share = COARSENED_SHARE
    for name, share in (("verifier", 0.25), ("referee", 1)):
        steps, factor = settings.benign_steps, BENIGN_RATE_FACTOR
        trainer.fit(
            name, networks[name], sampler, steps=steps, share=share, rate_factor=factor, stage="benign"
        )


def _card(run: Run, settings: Settings) -> Card:
    return Card(
        name=run.out.resolve().name,
        description="Mitotic figures in H&E.",
        task="mitosis",
        runner="cascade",
        parameters={"crop_px": CROP_PX, **settings.model_dump(mode="json", include=CASCADE)},
        mpp=MPP,
        tile_px=1024,
        margin_px=32,
        threshold=0.5,  # until it is calibrated
        merge_um=15,
        training_settings=settings.model_dump(mode="json"),
        **settings.model_dump(include=RANGE),
    )


def _head_starts(run: Run, name: str) -> NDArray[np.float64]:
    """Return, per sample, what is added to the network's logit in training alone.

    Where only one class is marked in a cohort, its look alone predicts the class. The head start explains
    that, so that the network has less cause to learn a lab instead of a mitosis.
    """
    only_mitoses, no_mitoses = HEAD_STARTS.get(name, (0, 0))
    positive = {sample.cohort for sample in run.samples if sample.points or sample.label == MITOSIS}
    negative = {sample.cohort for sample in run.samples if sample.points or sample.label == LOOKALIKE}
    by_cohort = dict.fromkeys(positive - negative, only_mitoses) | dict.fromkeys(positive & negative, 0)
    return np.array([by_cohort.get(sample.cohort, no_mitoses) for sample in run.samples], float)


def _prepare(run: Run, examples: Examples) -> Sites:
    later = set(_benign_rows(run))
    indices = [at for at, sample in enumerate(run.samples) if sample.split == "train" and at not in later]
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
        indices = run.each(f"Mining ({purpose})", sorted(examples.images), share=0.1, at_least=8)
        mined = np.concatenate([examples.mine(index, screen, MINING_FLOOR) for index in indices])
        return {
            "sites": np.concatenate([marked, mined[np.argsort(-mined["score"], kind="stable")[:MOST_SITES]]])
        }

    return run.remember(f"sites-{purpose}", mine)["sites"]


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy that allows for unmarked mitoses, so that one among the negatives does little harm."""
    unmarked = torch.log1p(-MARKED_SHARE * logits.sigmoid())
    return -(targets * logsigmoid(logits) + (1 - targets) * unmarked).mean()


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


def _verifier_batch(examples: Examples, sites: Sites, random: np.random.Generator, boldness: float) -> Batch:
    crops = [examples.crop(site, CROP_PX, random.normal(0, 1.3, 2), random, boldness) for site in sites]
    return np.stack(crops), np.where(sites["kind"] <= Kind.PATCH_MITOSIS, 0.98, 0.005)


RECIPE = Recipe(Settings, train, fine_tunes=True)
