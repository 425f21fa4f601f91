"""The networks of the cascade."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from mitostroma.training.encoder import CONVNEXT, WIDTHS, Encoder, centred, trunk

CROP_PX = 48
# (size, stride): together they see SCREEN_FIELD_PX at a stride of SCREEN_STRIDE_PX.
SCREEN_LAYERS = ((4, 2), (3, 2), (3, 2), (3, 1), (3, 1))
SCREEN_WIDTHS = (16, 32, 48, 48, 16)


class Screener(nn.Module):
    """A logit per cell. Unpadded, so a training crop and a whole tile give the same value."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (inputs, outputs), (size, stride) in zip(
            pairwise((3, *SCREEN_WIDTHS)), SCREEN_LAYERS, strict=True
        ):
            layers += [
                nn.Conv2d(inputs, outputs, size, stride, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        self.layers = nn.Sequential(*layers, nn.Conv2d(SCREEN_WIDTHS[-1], 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            # The first convolution takes the shift as a bias, which spares a pass over every pixel.
            first = self.layers[0]
            assert isinstance(first, nn.Conv2d)
            shift = -160 * first.weight.sum(dim=(1, 2, 3))
            return self.layers[1:](nn.functional.conv2d(rgb, first.weight, shift, first.stride))
        return self.layers(rgb - 160)


class Verifier(nn.Module):
    """A logit for the cell at the centre of a crop, of which it sees the middle."""

    SEEN_PX, STRIDE_PX = 32, 16

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(pretrained=pretrained)
        self.attention = _centre_first(self.SEEN_PX // self.STRIDE_PX)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(WIDTHS[-1], 1))

    def forward(self, rgb: Tensor) -> Tensor:
        features = self.encoder(_middle(rgb, self.SEEN_PX))[-1].flatten(2)
        return self.head((features * self.attention.softmax(0)).sum(2))[:, 0]


class Referee(nn.Module):
    """ConvNeXt, cut within its third stage. Chromosomes are a pixel or two wide, so the crop is enlarged."""

    SEEN_PX, ENLARGED_PX, STRIDE_PX, WIDTH, LAST_BLOCKS = 36, 64, 16, 384, 4

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        part = trunk(CONVNEXT, pretrained=pretrained, drop_path_rate=0.15).get_submodule
        last = (part(f"stages.2.blocks.{block}") for block in range(self.LAST_BLOCKS))
        self.encoder = nn.Sequential(
            *map(part, ("stem", "stages.0", "stages.1", "stages.2.downsample")), *last
        )
        for name, weights in self.encoder.named_parameters():
            weights.requires_grad = "conv_dw" not in name  # their gradients cost a CPU a third of a step
        self.attention = _centre_first(self.ENLARGED_PX // self.STRIDE_PX)
        self.head = nn.Sequential(nn.LayerNorm(self.WIDTH), nn.Linear(self.WIDTH, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        seen = centred(_middle(rgb, self.SEEN_PX))
        features = self.encoder(nn.functional.interpolate(seen, self.ENLARGED_PX, mode="bilinear"))
        return (self.head(features.flatten(2).mT)[..., 0] * self.attention.softmax(0)).sum(1)


def _middle(rgb: Tensor, side_px: int) -> Tensor:
    seen = slice((CROP_PX - side_px) // 2, (CROP_PX + side_px) // 2)
    return rgb[:, :, seen, seen]


def _centre_first(side: int) -> nn.Parameter:
    """Logits of each cell's weight in the verdict."""
    from_centre = torch.linspace(-1.5, 1.5, side) ** 2
    return nn.Parameter(-(from_centre[:, None] + from_centre).ravel())
