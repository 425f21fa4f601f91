"""The networks of the cascade."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from mitostroma.training.encoder import WIDTHS, Encoder

CROP_PX = 48
REFEREE_PX = 40
# (size, stride): together they see SCREEN_FIELD_PX at a stride of SCREEN_STRIDE_PX.
SCREEN_LAYERS = ((4, 2), (3, 2), (3, 2), (3, 1), (3, 1))


class Screener(nn.Module):
    """A logit per cell. Unpadded, so a training crop and a whole tile give the same value."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (inputs, outputs), (size, stride) in zip(pairwise((3, *widths)), SCREEN_LAYERS, strict=True):
            layers += [
                nn.Conv2d(inputs, outputs, size, stride, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        self.layers = nn.Sequential(*layers, nn.Conv2d(widths[-1], 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            # The first convolution takes the shift as a bias, which spares a pass over every pixel.
            first = self.layers[0]
            assert isinstance(first, nn.Conv2d)
            shift = -160 * first.weight.sum(dim=(1, 2, 3))
            return self.layers[1:](nn.functional.conv2d(rgb, first.weight, shift, first.stride))
        return self.layers(rgb - 160)


class Verifier(nn.Module):
    """A logit for the cell at the centre of a crop, of which it sees the middle `seen_px`."""

    STEM_STRIDE = 2

    def __init__(self, seen_px: int, *, pretrained: bool) -> None:
        super().__init__()
        self._seen = slice((CROP_PX - seen_px) // 2, (CROP_PX + seen_px) // 2)
        self.encoder = Encoder(pretrained=pretrained, stem_stride=self.STEM_STRIDE)
        side = math.ceil(seen_px / (8 * self.STEM_STRIDE))
        from_centre = torch.linspace(-1.5, 1.5, side) ** 2
        self.attention = nn.Parameter(-(from_centre[:, None] + from_centre).ravel())
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(WIDTHS[-1], 1))

    def forward(self, rgb: Tensor) -> Tensor:
        features = self.encoder(rgb[:, :, self._seen, self._seen])[-1].flatten(2)
        return self.head((features * self.attention.softmax(0)).sum(2))[:, 0]


class Referee(Verifier):
    """Chromosomes are a pixel or two wide, so it keeps twice the resolution."""

    STEM_STRIDE = 1
