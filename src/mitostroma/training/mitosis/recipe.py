"""Train the screener in rounds on its own mistakes, then the referee and its pupil, the verifier."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from timm.optim import Muon
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, smooth_l1_loss

from mitostroma.datasets import LESIONS_OF_LABEL, LOOKALIKE, MITOSIS, Sample
from mitostroma.errors import InputError
from mitostroma.models.card import Card
from mitostroma.training.calibration import calibrate_detector, require_val_fields
from mitostroma.training.encoder import adamw
from mitostroma.training.export import export, restore
from mitostroma.training.loop import Stage, as_batch, clip_gradients, fit, partly_back, predictor
from mitostroma.training.mitosis.networks import CROP_PX, Referee, Screener, Verifier
from mitostroma.training.mitosis.sampler import SiteSampler
from mitostroma.training.mitosis.settings import CASCADE, RANGE, MitosisSettings
from mitostroma.training.mitosis.sites import FIELD_UM, MPP, SiteImages, SiteKind, Sites, is_benign
from mitostroma.training.mitosis.validation import ValCrops
from mitostroma.training.run import Run
from mitostroma.training.store import Pixels

EXPORT_S = 15
MINING_FLOOR = 0.06
MOST_SITES = 200_000
SCREENER_RATE_FACTOR, VERIFIER_RATE_FACTOR = 3, 0.7
DISGUISE_RATE_FACTOR = 0.2
DISGUISED_SHARE = 0.12  # of the other crops, mitoses too, lest the disguise alone mean no
DRAWS_PER_DISGUISE = 12  # about half of them are plain enough to try
PLAIN_BELOW = 0.3  # the belief in a site that is surely no unmarked mitosis
MARKED_SHARE = 0.95  # of true mitoses: see `_loss`
TAUGHT_SHARE = 0.75  # of the verifier's loss is the referee's verdict, the rest the marks
AGREEMENT_WEIGHT, SURE_LOGIT = 0.2, 4  # between two crops of one cell, unless both verdicts are sure
AIMED_LOGITS = 3.9, -5.3  # for a mitosis and for the rest, since no mark is certain
HEAD_START_WITHOUT_MITOSES = -1.0  # see `_head_starts`
SHARES = {
    SiteKind.FIELD_MITOSIS: 0.08,
    SiteKind.PATCH_MITOSIS: 0.30,
    SiteKind.NOT_MITOSIS: 0.18,
    SiteKind.NOT_TUMOR: 0.04,
    SiteKind.UNMARKED: 0.04,
    SiteKind.RIM: 0.15,
    SiteKind.BENIGN: 0.14,
    SiteKind.LOOKALIKE: 0.07,
}


@dataclass(frozen=True)
class _Trainer:
    run: Run
    settings: MitosisSettings
    images: SiteImages

    def fit_screener(self, name: str, screener: Screener, sites: Sites, *, steps: int, share: float) -> None:
        run, settings, sampler = self.run, self.settings, self._sampler(sites)
        rate = settings.fine_tune_learning_rate if run.init else settings.learning_rate

        def loss(random: np.random.Generator) -> Tensor:
            drawn = sampler.draw(2 * settings.batch, random)
            crops, targets = self.images.screener_batch(sites[drawn], random)
            logits = screener(as_batch(crops, run.device)).float().ravel()
            sampler.learn(drawn, logits)
            return _loss(logits, torch.from_numpy(targets).to(logits))

        # Without pretrained weights, Muon (Jordan et al. 2024) gets further than AdamW in the same steps.
        optimizer = Muon(screener.parameters(), SCREENER_RATE_FACTOR * rate, weight_decay=0.02, nesterov=True)
        fit(run, self._stage(name, steps, share), nn.ModuleList([screener, sampler]), optimizer, loss)

    def fit_judges(self, referee: nn.Module, verifier: Verifier, sites: Sites, val: ValCrops) -> None:
        """Both see the same crops, so the referee's verdicts teach the verifier at no further cost.

        Each cell is seen twice, the second time spoiled, and both verdicts are to agree.
        """
        run, settings, sampler = self.run, self.settings, self._sampler(sites)
        head_starts = _head_starts(run, settings.head_start)

        def loss(random: np.random.Generator, *, disguises: bool) -> Tensor:
            drawn = sampler.draw((settings.batch - disguises * (settings.batch // 4)) // 2, random)
            seen, share = np.tile(sites[drawn], 2), disguises * DISGUISED_SHARE
            crops = self.images.judges_batch(seen, random, disguised_share=share, spoiled_from=len(drawn))
            if disguises:
                fooling, more = self._best_disguises(sampler, verifier, settings.batch // 4, random)
                seen, crops = np.concatenate([seen, fooling]), np.concatenate([crops, more])
            batch = as_batch(crops, run.device)
            teacher, pupil = referee(batch).float(), verifier(batch).float()
            sampler.learn(drawn, (2 * teacher + pupil)[: len(drawn)] / 3)
            starts = torch.from_numpy(head_starts[seen["image"]]).to(pupil)
            aims = np.where(seen["kind"] <= SiteKind.PATCH_MITOSIS, *AIMED_LOGITS)
            marks = (torch.from_numpy(aims).to(pupil) + starts).sigmoid()
            taught = binary_cross_entropy_with_logits(pupil, teacher.detach().sigmoid())
            learnt = _loss(teacher + starts, marks) + _loss(pupil + starts, marks).lerp(taught, TAUGHT_SHARE)
            twins = torch.stack([teacher, pupil]).clamp(-SURE_LOGIT, SURE_LOGIT).split(len(drawn), dim=1)
            return learnt + AGREEMENT_WEIGHT * smooth_l1_loss(*twins[:2])

        def validate() -> dict[str, float]:
            return val.measure(
                referee=predictor(referee, run.device), verifier=predictor(verifier, run.device)
            )

        def teach(stage: Stage, rates: NDArray[np.float64]) -> None:
            optimizer = adamw((referee, float(rates[0])), (verifier, float(rates[1])))
            clip_gradients(optimizer, list(referee.parameters()))
            modules = nn.ModuleList([referee, verifier, sampler])
            # Disguises are picked in a pass of their own, which must leave the norms' statistics alone.
            fit(run, stage, modules, optimizer, partial(loss, disguises=stage.freeze_norms), validate)

        if run.init:
            last = self._stage("referee", settings.fine_tune_steps, 1)
            rates = np.full(2, settings.fine_tune_learning_rate)
        else:
            rates = np.array([settings.referee_learning_rate, VERIFIER_RATE_FACTOR * settings.learning_rate])
            teach(self._stage("referee", settings.referee_steps, 0.8), rates)
            last = replace(self._stage("disguises", settings.disguise_steps, 1), freeze_norms=True)
            rates *= DISGUISE_RATE_FACTOR
        with partly_back(settings.fine_tune_kept, referee, verifier):
            teach(last, rates)

    def _best_disguises(
        self, sampler: SiteSampler, verifier: Verifier, count: int, random: np.random.Generator
    ) -> tuple[Sites, Pixels]:
        """Disguise plain nuclei, and return those that fool the verifier most.

        Mitoses come from hundreds of cases and look-alikes from a few labs, so a new stain would mean yes.
        """
        drawn = sampler.draw(DRAWS_PER_DISGUISE * count, random)
        sites, is_plain = sampler.sites[drawn], sampler.belief[drawn].cpu().numpy() < PLAIN_BELOW
        sites = sites[(sites["kind"] > SiteKind.PATCH_MITOSIS) & is_plain]
        crops = self.images.judges_batch(sites, random, disguised_share=1)
        with torch.no_grad():
            best = verifier(as_batch(crops, self.run.device)).argsort(descending=True)[:count].cpu().numpy()
        return sites[best], crops[best]

    def _sampler(self, sites: Sites) -> SiteSampler:
        # A resumed run may have had time to read fewer images than the run that mined the sites.
        cohorts = np.unique([sample.cohort for sample in self.run.samples], return_inverse=True)[1]
        was_read = np.isin(sites["image"], list(self.images.stored))
        return SiteSampler(sites, SHARES, np.where(was_read, cohorts[sites["image"]], -1))

    def _stage(self, name: str, steps: int, share: float) -> Stage:
        readings = int(np.clip(self.run.deadline.left_s * share / 60, 2, 10))
        return Stage(name=name, steps=steps, share=share, readings=readings, freeze_norms=bool(self.run.init))


def train(run: Run, settings: MitosisSettings) -> Card:
    if run.init:
        settings = settings.starting_from(run.init)
    run.samples = _usable(run, settings)
    require_val_fields(run)
    screener = Screener()
    verifier, referee = Verifier(pretrained=not run.init), Referee(pretrained=not run.init)
    if run.init:
        for name, network in {"screener": screener, "verifier": verifier, "referee": referee}.items():
            restore(network, run.init, name)
    images = SiteImages(run, settings)
    trainer = _Trainer(run, settings, images)
    end, run.deadline = run.deadline, run.deadline.share(0.93).sooner(EXPORT_S)
    sites = marked = _prepare(run, images)

    if run.init:
        sites = _mine(run, images, screener, verifier, marked, "fine-tuning")
        with partly_back(settings.fine_tune_kept, screener):
            trainer.fit_screener("screener", screener, sites, steps=settings.fine_tune_steps, share=0.1)
    else:
        for number in range(1, settings.screener_rounds + 1):
            name, steps = f"screener-{number}", settings.screener_steps
            if number < settings.screener_rounds:
                steps = math.ceil(steps * number / (6 * settings.screener_rounds))
            trainer.fit_screener(name, screener, sites, steps=steps, share=0.06)
            sites = _mine(run, images, screener, None, marked, name)
    val = ValCrops(run, predictor(screener, run.device), settings)
    trainer.fit_judges(referee, verifier, sites, val)

    export(screener, run.out / "screener.onnx", (1, 3, 64, 64), any_size=True)
    export(verifier, run.out / "verifier.onnx", (1, 3, CROP_PX, CROP_PX))
    export(referee, run.out / "referee.onnx", (1, 3, CROP_PX, CROP_PX))
    run.deadline = end
    return calibrate_detector(run, _card(run, settings), to_probabilities=True)


def _usable(run: Run, settings: MitosisSettings) -> list[Sample]:
    """An unmarked image of carcinoma gives no negatives. A whole slide to train on gives some fields."""
    rows = (
        replace(row, split="val") if row.case in settings.val_cases else row
        for row in run.samples
        if row.points or is_benign(row) or not (row.label in LESIONS_OF_LABEL or row.cells)
    )
    return [
        field
        for row in rows
        for field in (run.fields(row, FIELD_UM, settings.fields_per_slide) if row.split == "train" else [row])
    ]


def _card(run: Run, settings: MitosisSettings) -> Card:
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


def _head_starts(run: Run, only_mitoses: float) -> NDArray[np.float64]:
    """Return, per sample, what is added to the network's logit in training alone.

    Where a row can give only one class, its look alone predicts the class. The head start explains that, so
    that the network has less cause to learn a lab instead of a mitosis.
    """
    two_sided = {sample.cohort for sample in run.samples if sample.points or sample.label == LOOKALIKE}
    is_marked = np.array([bool(row.points) or row.label in (MITOSIS, LOOKALIKE) for row in run.samples])
    is_one_sided = np.array([row.cohort not in two_sided for row in run.samples])
    return np.where(is_marked, only_mitoses * is_one_sided, HEAD_START_WITHOUT_MITOSES)


def _prepare(run: Run, images: SiteImages) -> Sites:
    indices = [at for at, sample in enumerate(run.samples) if sample.split == "train"]
    fields = [index for index in indices if run.samples[index].points]
    others = [index for index in indices if not run.samples[index].points]
    found = [
        images.add(index)
        for title, group in (("Reading fields", fields), ("Reading other images", others))
        for index in run.each(title, group, share=0.12, at_least=8)
    ]
    sites = np.concatenate(found)
    if not (sites["kind"] <= SiteKind.PATCH_MITOSIS).any():
        raise InputError(
            "train mitosis needs train rows with mitoses: a points file that marks some, or patches with "
            "the label mitosis. The manifests have neither."
        )
    return sites


def _mine(
    run: Run, images: SiteImages, screener: Screener, verifier: Verifier | None, marked: Sites, purpose: str
) -> Sites:
    def mine() -> dict[str, Sites]:
        screen = predictor(screener.to(run.device), run.device)
        verify = predictor(verifier.to(run.device), run.device) if verifier else None
        indices = run.each(f"Mining ({purpose})", sorted(images.stored), share=0.1, at_least=8)
        mined = np.concatenate([images.mine(index, screen, verify, MINING_FLOOR) for index in indices])
        hardest = mined[np.argsort(-mined["score"], kind="stable")[:MOST_SITES]]
        return {"sites": np.concatenate([marked, hardest])}

    return run.remember(f"sites-{purpose}", mine)["sites"]


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy that allows for unmarked mitoses, so that one among the negatives does little harm."""
    unmarked = torch.log1p(-MARKED_SHARE * logits.sigmoid())
    return -(targets * logsigmoid(logits) + (1 - targets) * unmarked).mean()
