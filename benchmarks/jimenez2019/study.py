"""What the parts of the comparison share: the fields, the models and the form of a table."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from mitostroma.datasets import Sample, Split, read_manifests, write_manifest
from mitostroma.errors import UsageError
from mitostroma.evaluation.metrics import Estimate
from mitostroma.files import write_text
from mitostroma.models.folder import Model
from mitostroma.papers.jimenez.candidates import PAPER_MPP
from mitostroma.papers.jimenez.color import ColorStatistics
from mitostroma.papers.jimenez.training import alexnet, unet
from mitostroma.papers.jimenez.training.fields import Field, Preparation, color_target
from mitostroma.papers.jimenez.training.patches import Patches
from mitostroma.training.job import train
from mitostroma.training.run import Deadline, Run
from mitostroma.training.store import ImageStore

SEED = 0
HELD_OUT_EVERY = 4  # of the contest's training fields, for val
CONTEST_STEPS_SHARE = 1 / 3  # it has fewer mitoses; AlexNet's epochs shrink by themselves


@dataclass
class Study:
    manifest: Path
    out: Path
    effort: float
    contest: Path | None = None
    maps_only: bool = False  # for pictures that may be published without the data

    def __post_init__(self) -> None:
        splits = {sample.split for sample in self.samples}
        if splits != {"train", "val", "test"} or not any(sample.outlines for sample in self.samples):
            raise UsageError(f"{self.manifest} needs fields with points in each split, and outlines in test.")
        if self.contest and any(sample.split != "train" for sample in read_manifests([self.contest])):
            raise UsageError(f"{self.contest} has val or test rows. Give --contest training fields only.")
        stamp = self.out / "study.txt"
        identity = f"{hashlib.sha256(self.manifest.read_bytes()).hexdigest()} {self.effort:g}\n"
        if (
            self.out.exists()
            and any(self.out.iterdir())
            and not (stamp.exists() and stamp.read_text() == identity)
        ):
            raise UsageError(f"{self.out} holds other work. Choose another -o.")
        self.out.mkdir(parents=True, exist_ok=True)
        write_text(stamp, identity)

    @cached_property
    def samples(self) -> list[Sample]:
        return [sample for sample in read_manifests([self.manifest]) if sample.points]

    @cached_property
    def target(self) -> ColorStatistics:
        return color_target(self.run("color"))

    @cached_property
    def fields(self) -> list[Field]:
        preparation, store = Preparation(PAPER_MPP, with_masks=True), ImageStore(self.out)
        return [preparation.field(sample, store, self.target) for sample in self.samples]

    def run(self, name: str) -> Run:
        """Return a run whose checkpoints are kept, so that a finished training is only loaded again."""
        samples = [sample for sample in self.samples if sample.split != "test"]
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        run = Run(name, samples, self.out / name, SEED, None, device, Deadline(), Progress(disable=True))
        run.scratch.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(SEED)
        return run

    def scaled(self, length: int) -> int:
        return max(round(length * self.effort), 1)

    def default_model(self, method: str) -> Model:
        """Return what `mitostroma train METHOD` gives."""
        return self._trained(method, method, self.manifest, steps_share=1)

    def contest_model(self, method: str, contest: Path) -> Model:
        """Return the same, trained on the contest's training fields alone.

        The contest splits by field, which a manifest refuses, so the held-out fields get cases of their own.
        The others keep theirs: the card names them, and `evaluate` warns of patients already seen.
        """
        samples = read_manifests([contest])
        for index in range(HELD_OUT_EVERY - 1, len(samples), HELD_OUT_EVERY):
            samples[index] = replace(samples[index], split="val", case=f"{samples[index].case} held out")
        write_manifest(manifest := self.out / "contest.csv", samples)
        return self._trained(f"{method}-contest", method, manifest, steps_share=CONTEST_STEPS_SHARE)

    def _trained(self, name: str, method: str, manifest: Path, *, steps_share: float) -> Model:
        settings = self.out / f"{name}.toml"
        if method == "alexnet":
            write_text(settings, f"epochs = {self.scaled(alexnet.AlexNetSettings().epochs)}\n")
        else:
            write_text(settings, f"steps = {self.scaled(round(unet.UNetSettings().steps * steps_share))}\n")
        return train(method, [manifest], self.out / name, settings_file=settings, seed=SEED)


def samples_of(patches: Patches) -> list[Sample]:
    return [patches.fields[index].sample for index in patches.rows["field"]]


def in_split(patches: Patches, split: Split) -> Patches:
    return patches[np.array([sample.split == split for sample in samples_of(patches)], bool)]


def shuffled(patches: Patches) -> Patches:
    return patches[np.random.default_rng(SEED).permutation(len(patches))]


def percent(estimate: Estimate | None) -> str:
    return "–" if estimate is None else f"{100 * estimate.value:.2f}"


def with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "–"
    interval = "" if estimate.low is None else f" ({estimate.low:.2f}–{estimate.high:.2f})"
    return f"{estimate.value:.2f}{interval}"


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines) + "\n"
