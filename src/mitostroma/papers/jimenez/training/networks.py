"""AlexNet (Krizhevsky et al. 2012) and the U-Net (Ronneberger et al. 2015): 0–255 in, logits out."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import Conv2dNormActivation

from mitostroma.training.loop import Stage, fit
from mitostroma.training.run import Run

MID_TONE, TONE_SPREAD = 150, 50
U_NET_LEVELS = 5
RARE_LOGIT = -4.5  # about a cell's share of a patch: starting there saves learning that most is background
Batch = tuple[NDArray[np.float32], NDArray[np.bool_]]  # the network's input, and the truth
Draw = Callable[[np.random.Generator], Batch]


class AlexNet(nn.Module):
    """For 71 px patches, which its poolings bring to one cell. Batch norm replaces local response norm."""

    def __init__(self, width: float) -> None:
        super().__init__()
        first, second, middle, dense = (max(round(width * full), 1) for full in (96, 256, 384, 4096))
        self.layers = nn.Sequential(
            Conv2dNormActivation(3, first, 11, stride=4, padding=0),
            nn.MaxPool2d(3, 2),
            Conv2dNormActivation(first, second, 5),
            nn.MaxPool2d(3, 2),
            Conv2dNormActivation(second, middle, 3),
            Conv2dNormActivation(middle, middle, 3),
            Conv2dNormActivation(middle, second, 3),
            nn.MaxPool2d(3, 2),
            nn.Flatten(),
            nn.Linear(second, dense),
            nn.ReLU(inplace=True),
            nn.Dropout(),
            nn.Linear(dense, dense),
            nn.ReLU(inplace=True),
            nn.Dropout(),
            nn.Linear(dense, 1),
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.layers((image - MID_TONE) / TONE_SPREAD)


class UNet(nn.Module):
    """23 convolutions, padded so that the maps of mitosis and non-mitosis are the size of the image."""

    def __init__(self, width: int, *, channels: int, batch_norm: bool) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(U_NET_LEVELS)]

        def convolution(inputs: int, outputs: int) -> nn.Module:
            block = Conv2dNormActivation(inputs, outputs, norm_layer=nn.BatchNorm2d if batch_norm else None)
            if not batch_norm:
                nn.init.kaiming_normal_(block[0].weight, nonlinearity="relu")
            return block

        def pair(inputs: int, outputs: int) -> nn.Sequential:
            return nn.Sequential(convolution(inputs, outputs), convolution(outputs, outputs))

        self.down = nn.ModuleList(pair(*step) for step in pairwise([channels, *widths]))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*step, 2, 2) for step in pairwise(widths[::-1]))
        self.up = nn.ModuleList(pair(*step) for step in pairwise(widths[::-1]))
        self.maps = nn.Conv2d(width, 2, 1)
        self.maps.bias = nn.Parameter(torch.full((2,), RARE_LOGIT))

    def forward(self, image: Tensor) -> Tensor:
        levels = [self.down[0]((image - MID_TONE) / TONE_SPREAD)]
        for down in self.down[1:]:
            levels.append(down(nn.functional.max_pool2d(levels[-1], 2)))
        features = levels.pop()
        for enlarge, up in zip(self.enlarge, self.up, strict=True):
            features = up(torch.cat([levels.pop(), enlarge(features)], dim=1))
        return self.maps(features)


def learn(
    run: Run, stage: Stage, network: nn.Module, optimizer: torch.optim.Optimizer, draw: Draw, val: list[Batch]
) -> None:
    """Train either network by cross-entropy against a truth for each patch, or for each pixel."""

    def logits_and_truth(batch: Batch) -> tuple[Tensor, Tensor]:
        inputs, truth = (torch.from_numpy(part).to(run.device) for part in batch)
        logits = network(inputs.to(memory_format=torch.channels_last))
        return logits.float().reshape(truth.shape), truth.float()

    def batch_loss(random: np.random.Generator) -> Tensor:
        return binary_cross_entropy_with_logits(*logits_and_truth(draw(random)))

    def validate() -> dict[str, float]:
        logits, truth = map(torch.cat, zip(*map(logits_and_truth, val), strict=True))
        marked = logits > 0
        return {
            "val_loss": binary_cross_entropy_with_logits(logits, truth).item(),
            "val_accuracy": (marked == truth).float().mean().item(),
            "val_dice": (2 * truth[marked].sum() / (truth.sum() + marked.sum()).clip(1)).item(),
        }

    fit(run, stage, network, optimizer, batch_loss, validate)
