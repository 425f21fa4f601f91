"""The pretrained trunks that the bundled models start from."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from mitostroma.errors import MitostromaError

RESNET = "resnet18.a1_in1k"  # Wightman, Touvron and Jégou 2021; Apache-2.0
CONVNEXT = "convnext_tiny.fb_in22k"  # Liu et al. 2022; Apache-2.0
WIDTHS = (64, 128, 256)
CONVNEXT_WIDTHS = (96, 192, 384)
TRUNK_RATE_FACTOR = 1 / 6  # or a pretrained trunk forgets what lets it read labs that it has not seen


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

    def __init__(self, *, pretrained: bool, blocks: int = 2) -> None:
        """`blocks` is the number in each of the first two stages."""
        super().__init__()
        part = trunk(RESNET, pretrained=pretrained).get_submodule
        self.stem = nn.Sequential(part("conv1"), part("bn1"), part("act1"), part("maxpool"))
        early = (nn.Sequential(*list(part(name).children())[:blocks]) for name in ("layer1", "layer2"))
        self.stages = nn.ModuleList([*early, part("layer3.0")])

    def forward(self, rgb: Tensor) -> list[Tensor]:
        features = [self.stem(centred(rgb))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class ConvNextEncoder(nn.Module):
    """ConvNeXt-T up to some blocks of its third stage. Takes RGB in 0–255, gives each stage's features."""

    def __init__(self, *, pretrained: bool, last_blocks: int) -> None:
        super().__init__()
        part = trunk(CONVNEXT, pretrained=pretrained, drop_path_rate=0.1).get_submodule
        last = (part(f"stages.2.blocks.{block}") for block in range(last_blocks))
        first = nn.Sequential(part("stem"), part("stages.0"))
        self.stages = nn.ModuleList(
            [first, part("stages.1"), nn.Sequential(part("stages.2.downsample"), *last)]
        )
        # On a CPU, the gradients of these few weights would take half of the time.
        for name, weight in self.stages.named_parameters():
            weight.requires_grad_(not name.startswith("0.") and "conv_dw" not in name)

    def forward(self, rgb: Tensor) -> list[Tensor]:
        features = [(rgb - 115) / 58]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


def gentle_adamw(network: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    """For a network whose `encoder` learns more slowly than the rest."""
    rest = nn.ModuleList(part for name, part in network.named_children() if name != "encoder")
    return adamw((network.get_submodule("encoder"), TRUNK_RATE_FACTOR * learning_rate), (rest, learning_rate))


def adamw(*networks_and_rates: tuple[nn.Module, float]) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in network.parameters() if (p.ndim > 1) == decays], "lr": rate}
        | {"weight_decay": 0.05 * decays}
        for network, rate in networks_and_rates
        for decays in (True, False)
    ]
    return torch.optim.AdamW(groups, fused=True)
