"""The tissue network, and the larger teacher that can label images for it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mitostroma.training.encoder import CONVNEXT, WIDTHS, Encoder, trunk

STRIDE_PX = 4
CLASSES = 3
DECODER_WIDTH = 48
BORDER_WIDTH = 32
TEACHER_WIDTHS = (96, 192, 384)


def conv_block(inputs: int, outputs: int, size: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(
        inputs, outputs, size, padding=size // 2 * dilation, dilation=dilation, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def encoder_of(blocks: int, *, pretrained: bool) -> Encoder:
    """Return the encoder with one or two residual blocks in each of its first two stages."""
    encoder = Encoder(pretrained=pretrained)
    for stage in encoder.stages[:2]:
        assert isinstance(stage, nn.Sequential)
        del stage[blocks:]
    return encoder


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="nearest")


class TissueNetwork(nn.Module):
    """Logits of epithelium, stroma and other at a quarter of the input's size, itself a multiple of 16."""

    def __init__(self, encoder: nn.Module, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.encoder = encoder
        self.coarse = conv_block(widths[2], DECODER_WIDTH, 1)
        self.context = conv_block(DECODER_WIDTH, DECODER_WIDTH, 3, dilation=2)
        self.middle = conv_block(widths[1], DECODER_WIDTH, 1)
        self.regions = conv_block(DECODER_WIDTH, BORDER_WIDTH, 3)
        self.fine = conv_block(widths[0], BORDER_WIDTH, 1)
        self.head = nn.Sequential(
            conv_block(BORDER_WIDTH, BORDER_WIDTH, 3), nn.Conv2d(BORDER_WIDTH, CLASSES, 1)
        )

    def forward(self, rgb: Tensor) -> Tensor:
        fine, middle, coarse = self.encoder(rgb)
        coarse = self.coarse(coarse)
        regions = self.regions(self.middle(middle) + _doubled(coarse + self.context(coarse)))
        return self.head(self.fine(fine) + _doubled(regions))


class TeacherEncoder(nn.Module):
    """ConvNeXt-T up to its third stage. Takes RGB in 0–255, gives each stage's features."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = trunk(CONVNEXT, pretrained=True, features_only=True, out_indices=(0, 1, 2))
        # On a CPU, the gradients of these few weights would take half of the time.
        for name, weight in self.trunk.named_parameters():
            weight.requires_grad_(not name.startswith(("stem", "stages_0")) and "conv_dw" not in name)

    def forward(self, rgb: Tensor) -> list[Tensor]:
        return list(self.trunk((rgb - 115) / 58))


def teacher_optimizer(teacher: TissueNetwork, learning_rate: float) -> torch.optim.Optimizer:
    """The pretrained trunk learns more slowly than the decoder, or it forgets what makes it a teacher."""
    trunk = set(teacher.encoder.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for p in teacher.encoder.parameters() if p.requires_grad], "lr": learning_rate / 6},
        {"params": [p for p in teacher.parameters() if p not in trunk]},
    ]
    return torch.optim.AdamW(groups, learning_rate, fused=True)
