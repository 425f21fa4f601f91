"""What a recipe is given: the data, the time, and a place for checkpoints."""

import math
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from rich.progress import Progress

from mitostroma.datasets import Sample, Split, fields_of
from mitostroma.files import atomic_path
from mitostroma.models.folder import Model
from mitostroma.training.curves import Curves

Item = TypeVar("Item")
Arrays = dict[str, NDArray[Any]]

CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class Deadline:
    """A moment on the monotonic clock. Without `--minutes` it never comes."""

    at_s: float = math.inf

    @property
    def left_s(self) -> float:
        return max(self.at_s - time.monotonic(), 0)

    def share(self, fraction: float) -> "Deadline":
        """Return the deadline of a stage that may use this fraction of the time left."""
        return Deadline(time.monotonic() + fraction * self.left_s)

    def sooner(self, seconds: float) -> "Deadline":
        return Deadline(self.at_s - seconds)

    def limit(self, items: Iterable[Item], *, at_least: int = 1) -> Iterator[Item]:
        """Yield items until the time is up. Shuffle them first, so that a part stands for the whole."""
        for count, item in enumerate(items):
            if count >= at_least and not self.left_s:
                return
            yield item


@dataclass
class Run:
    method: str
    samples: list[Sample]  # train and val only: test never reaches a recipe
    out: Path
    seed: int
    init: Model | None
    device: torch.device
    deadline: Deadline
    progress: Progress
    curves: Curves = field(default_factory=dict)

    @property
    def scratch(self) -> Path:
        """Survives an interruption, and is deleted once the model is whole."""
        return self.out / CHECKPOINTS

    @property
    def steps_done(self) -> dict[str, int]:
        return {stage: readings[-1][0] for stage, readings in self.curves.items()}

    def split(self, name: Split) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == name]

    def fields(self, sample: Sample, side_um: float, most: int) -> list[Sample]:
        """Return the sample, or fields of it if it is a whole slide."""
        return fields_of(sample, side_um, most, self.random("fields", sample.image.name, sample.label or ""))

    def random(self, *purpose: str | int) -> np.random.Generator:
        """Return a generator that depends only on the seed and the purpose, so a resumed run repeats it."""
        return np.random.default_rng([self.seed, zlib.crc32(repr(purpose).encode())])

    def say(self, message: str) -> None:
        self.progress.console.print(message, markup=False, highlight=False, soft_wrap=True)

    def each(self, title: str, items: Sequence[Item], *, share: float, at_least: int = 1) -> Iterator[Item]:
        """Yield the items in a seeded random order with a progress bar, for `share` of the time left."""
        order = self.random(title).permutation(len(items))
        task = self.progress.add_task(title, total=len(items))
        done = 0
        for index in self.deadline.share(share).limit(order, at_least=at_least):
            yield items[index]
            done += 1
            self.progress.advance(task)
        self.progress.remove_task(task)
        if done < len(items):
            self.say(f"{title}: there was time for {done} of {len(items)}. Give more --minutes to use all.")

    def remember(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """Compute a stage's arrays, unless an interrupted run has left them."""
        path = self.scratch / f"{name}.npz"
        if not path.exists():
            with atomic_path(path) as scratch:
                np.savez(scratch, allow_pickle=False, **compute())
        with np.load(path) as stored:
            return dict(stored)
