"""The pretrained trunks that the bundled models start from."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from mitostroma.errors import MitostromaError

RESNET = "resnet18.a1_in1k"  # Wightman, Touvron and Jégou 2021; Apache-2.0
CONVNEXT = "convnext_tiny.fb_in22k"  # Liu et al. 2022; Apache-2.0
WIDTHS = (64, 128, 256)


def trunk(name: str, *, pretrained: bool, **options: Any) -> nn.Module:
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        raise MitostromaError(
            f"The pretrained encoder timm/{name} could not be fetched ({error}). "
            "Connect to huggingface.co once, or start from a bundled model with --init."
        ) from error


def centred(rgb: Tensor) -> Tensor:
    """On tissue's own brightness, so that the zeros that convolutions pad with look like tissue."""
    return (rgb - 160) / 58


class Encoder(nn.Module):
    """ResNet-18 up to its third stage's first block. Takes RGB in 0–255, gives each stage's features."""

    def __init__(self, *, pretrained: bool, stem_stride: int = 2) -> None:
        super().__init__()
        part = trunk(RESNET, pretrained=pretrained).get_submodule
        part("conv1").stride = (stem_stride, stem_stride)  # type: ignore[assignment]
        self.stem = nn.Sequential(part("conv1"), part("bn1"), part("act1"), part("maxpool"))
        self.stages = nn.ModuleList([part("layer1"), part("layer2"), part("layer3.0")])

    def forward(self, rgb: Tensor) -> list[Tensor]:
        features = [self.stem(centred(rgb))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


def adamw(*networks_and_rates: tuple[nn.Module, float]) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in network.parameters() if (p.ndim > 1) == decays], "lr": rate}
        | {"weight_decay": 0.05 * decays}
        for network, rate in networks_and_rates
        for decays in (True, False)
    ]
    return torch.optim.AdamW(groups, fused=True)
