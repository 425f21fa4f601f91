"""How both networks learn: by cross-entropy against a truth for each patch, or for each pixel."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mitostroma.training.loop import Stage, fit
from mitostroma.training.run import Run

Batch = tuple[NDArray[np.float32], NDArray[np.bool_]]  # the network's input, and the truth
Draw = Callable[[np.random.Generator], Batch]


def learn(
    run: Run, stage: Stage, network: nn.Module, optimizer: torch.optim.Optimizer, draw: Draw, val: list[Batch]
) -> None:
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
