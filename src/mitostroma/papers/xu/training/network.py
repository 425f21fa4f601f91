"""The network of §4.3: 20 and 50 filters of 5×5, each with 2×2 max pooling, then 500 and 100 units."""

import torch
from torch import Tensor, nn

from mitostroma.papers.xu.design import NETWORK_INPUT_PX
from mitostroma.papers.xu.segmenter import CLASSES

INPUT_SHAPE = (1, 3, NETWORK_INPUT_PX, NETWORK_INPUT_PX)
FEATURE_COUNT = 100


class CentredSigmoid(nn.Module):
    """The logistic function, shifted to a mean near 0 and scaled to a slope of 1.

    The next layer's weights and bias can undo both, so the network can express just what the paper's can.
    Left in 0–1 with a slope of a quarter, four such layers hardly learn in the same number of steps.
    """

    def forward(self, values: Tensor) -> Tensor:
        return 4 * torch.sigmoid(values) - 2


class Standardize(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", images.mean(dim=(0, 2, 3), keepdim=True))
        self.register_buffer("spread", images.std(dim=(0, 2, 3), keepdim=True).clamp(min=1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.spread


def hidden_layers(activation: str, images: Tensor) -> nn.Sequential:
    """Return the scaling of RGB in 0–255, as fits `images`, and the four layers that lead to the features."""
    unit = CentredSigmoid if activation == "sigmoid" else nn.ReLU
    # Pooling before a rising activation gives the same values as pooling after it, for a quarter of the work.
    return nn.Sequential(
        Standardize(images),
        nn.Sequential(nn.Conv2d(3, 20, 5), nn.MaxPool2d(2), unit()),
        nn.Sequential(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), unit()),
        nn.Sequential(nn.Flatten(), nn.Linear(50 * 5 * 5, 500), unit()),
        nn.Sequential(nn.Linear(500, FEATURE_COUNT), unit()),
    )


@torch.no_grad()
def fit_to_inputs(layer: nn.Module, inputs: Tensor) -> None:
    """Scale and shift a fresh layer's weights so that no unit starts saturated or dead on these inputs."""
    *before, _ = layer.children()
    weighted = next(part for part in before if isinstance(part, nn.Conv2d | nn.Linear))
    assert weighted.bias is not None
    weighted.bias.zero_()
    sums = nn.Sequential(*before)(inputs).transpose(0, 1).flatten(1)
    spread = sums.std(dim=1).mean().clamp(min=1e-3)
    weighted.weight /= spread
    weighted.bias -= sums.mean(dim=1) / spread


def softmax_layer(inputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, len(CLASSES))
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
