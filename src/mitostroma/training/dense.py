"""The recipe and the sampler of the dense networks. Tissue and lesion add their labels, loss and stages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import nn

from mitostroma.datasets import Sample
from mitostroma.geometry import Points, Rgb
from mitostroma.models.card import Card
from mitostroma.models.dense import channels_first, mirrored
from mitostroma.strict import Strict
from mitostroma.training.augment import Tones, rescan, restain
from mitostroma.training.export import export, restore
from mitostroma.training.loop import outputs_of
from mitostroma.training.run import Item, Run
from mitostroma.training.store import ImageStore, Stored

EXPORT_S = 10
SIZE_MULTIPLE_PX = 16  # of the images that both networks take
FADED_SHARE = 0.1  # of crops lose both stains, and as many lose hematoxylin alone
PALEST = 0.3
MAX_BLUR_UM = 1.9  # from about here, the focus check leaves tissue out
FAR_OUT_OF_FOCUS_SHARE = 0.35  # of the blurred crops. The others keep enough detail to tell cells by.

Example = tuple[Rgb, NDArray[Any]]  # a crop, and the planes of its targets on a coarser grid
Shares = dict[Any, float]  # they weigh the kinds of label against each other


class DenseSettings(Strict):
    """The defaults are the tissue network's."""

    mpp: float = Field(0.9, ge=0.25, le=8)  # a fine-tuned model keeps its own
    steps: int = Field(12000, ge=2)
    fine_tune_steps: int = Field(1000, ge=1)
    batch: int = Field(13, ge=2)
    learning_rate: float = Field(1.5e-3, gt=0)
    fine_tune_learning_rate: float = Field(1e-4, gt=0)
    stain_variation: float = Field(1, ge=0, le=3)
    fields_per_slide: int = Field(50, ge=1)


@dataclass(frozen=True)
class StoredImage:
    sample: Sample
    mpp: float
    pixels: Stored
    spots_px: Points  # labelled places to centre crops on


def pick(items: Sequence[Item], random: np.random.Generator, odds: Sequence[float] | None = None) -> Item:
    return items[random.choice(len(items), p=None if odds is None else np.divide(odds, sum(odds)))]


class DenseSampler(ABC):
    def __init__(self, run: Run, shares: Shares, *, mpp: float, stain_variation: float) -> None:
        """`mpp` is the scale at which images are kept."""
        self._run, self._mpp, self._stain_variation = run, mpp, stain_variation
        self.shares, self.store, self._tones = shares, ImageStore(run.scratch), Tones()

    def batch(self, count: int, side_px: int, mpp: float, random: np.random.Generator) -> Example:
        """Return stacked crops at `mpp`."""
        rgb, targets = zip(*(self._draw(side_px, mpp, random) for _ in range(count)), strict=True)
        return np.stack(rgb), np.stack(targets)

    @abstractmethod
    def _draw(self, side_px: int, mpp: float, random: np.random.Generator) -> Example: ...

    def _worn(self, rgb: Rgb, sample: Sample, mpp: float, random: np.random.Generator) -> Rgb:
        """Restain and rescan a crop, and at times fade it: the maps must hold on old and blurred sections."""
        densities, variation = self._tones.densities(sample, random), self._stain_variation
        chance, left = random.random(), 1 - min(variation, 1) * random.uniform(0.2, 1 - PALEST)
        both = np.float32(left if chance < FADED_SHARE else 1)
        hematoxylin = left if chance > 1 - FADED_SHARE else 1
        rgb = restain(rgb, densities * both, random, variation, hematoxylin=hematoxylin)
        blur_um = MAX_BLUR_UM * (1 if random.random() < FAR_OUT_OF_FOCUS_SHARE else 0.5)
        return rescan(rgb, random, max_blur_px=max(blur_um / mpp, 0.5))


def start(run: Run, settings: DenseSettings, network: nn.Module) -> float:
    """Give the network the weights of the starting model, if there is one, and return its µm/px."""
    if run.init:
        restore(network, run.init, "model")
    return run.init.card.mpp if run.init else settings.mpp


def logits_on(network: nn.Module, device: torch.device, rgb: Rgb) -> list[NDArray[np.float32]]:
    """Return each output, channels first, for a whole image that is mirrored out to a size that fits."""
    padded = mirrored(rgb, multiple_px=SIZE_MULTIPLE_PX)
    return [output[0] for output in outputs_of(network, device, channels_first(padded[None]))]


def save(run: Run, network: nn.Module, crop_px: int, *, mpp: float, **card_fields: Any) -> Card:
    """Write the graph, and return its card."""
    export(network, run.out / "model.onnx", (1, 3, crop_px, crop_px), any_size=True)
    return Card(
        name=run.out.resolve().name,
        runner="network",
        parameters={"size_multiple_px": SIZE_MULTIPLE_PX, "activation": "softmax"},
        mpp=mpp,
        training_settings={"mpp": mpp},  # with --init it is the starting model's, whatever the settings say
        **card_fields,
    )
