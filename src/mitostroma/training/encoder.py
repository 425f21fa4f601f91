"""The pretrained trunk that both bundled models start from."""

import timm
import torch
from torch import Tensor, nn

from mitostroma.errors import MitostromaError

PRETRAINED = "resnet18.a1_in1k"  # Wightman, Touvron and Jégou 2021; Apache-2.0
WIDTHS = (64, 128, 256)


class Encoder(nn.Module):
    """ResNet-18 up to its third stage's first block. Takes RGB in 0–255, gives each stage's features."""

    def __init__(self, *, pretrained: bool, stem_stride: int = 2) -> None:
        super().__init__()
        try:
            resnet = timm.create_model(PRETRAINED, pretrained=pretrained)
        except (OSError, RuntimeError) as error:
            raise MitostromaError(
                f"The pretrained encoder timm/{PRETRAINED} could not be fetched ({error}). "
                "Connect to huggingface.co once, or start from a bundled model with --init."
            ) from error
        part = resnet.get_submodule
        part("conv1").stride = (stem_stride, stem_stride)  # type: ignore[assignment]
        self.stem = nn.Sequential(part("conv1"), part("bn1"), part("act1"), part("maxpool"))
        self.stages = nn.ModuleList([part("layer1"), part("layer2"), part("layer3.0")])

    def forward(self, rgb: Tensor) -> list[Tensor]:
        # Centred on tissue's own brightness, so that the zeros that convolutions pad with look like tissue.
        features = [self.stem((rgb - 160) / 58)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


def adamw(network: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, learning_rate, fused=True)
