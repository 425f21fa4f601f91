"""The networks of the cascade."""

import torch
from torch import Tensor, nn

from mitostroma.training.encoder import WIDTHS, Encoder

CROP_PX = 48
# (inputs, outputs, size, stride): together they see SCREEN_FIELD_PX at a stride of SCREEN_STRIDE_PX.
SCREEN_LAYERS = ((3, 16, 4, 2), (16, 32, 3, 2), (32, 64, 3, 2), (64, 64, 3, 1), (64, 32, 3, 1))


class Screener(nn.Module):
    """A logit per cell. Unpadded, so a training crop and a whole tile give the same value."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, size, stride in SCREEN_LAYERS:
            layers += [
                nn.Conv2d(inputs, outputs, size, stride, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        self.layers = nn.Sequential(*layers, nn.Conv2d(SCREEN_LAYERS[-1][1], 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            # The first convolution takes the shift as a bias, which spares a pass over every pixel.
            first = self.layers[0]
            assert isinstance(first, nn.Conv2d)
            shift = -160 * first.weight.sum(dim=(1, 2, 3))
            return self.layers[1:](nn.functional.conv2d(rgb, first.weight, shift, first.stride))
        return self.layers(rgb - 160)


class Verifier(nn.Module):
    """A logit for the cell at the centre of a crop."""

    STEM_STRIDE = 2
    TRIM_PX = 0

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(pretrained=pretrained, stem_stride=self.STEM_STRIDE)
        side = (CROP_PX - 2 * self.TRIM_PX) // (8 * self.STEM_STRIDE)
        from_centre = torch.linspace(-1.5, 1.5, side) ** 2
        self.attention = nn.Parameter(-(from_centre[:, None] + from_centre).ravel())
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(WIDTHS[-1], 1))

    def forward(self, rgb: Tensor) -> Tensor:
        seen = slice(self.TRIM_PX, CROP_PX - self.TRIM_PX)
        features = self.encoder(rgb[:, :, seen, seen])[-1].flatten(2)
        return self.head((features * self.attention.softmax(0)).sum(2))[:, 0]


class Referee(Verifier):
    """Chromosomes are a pixel or two wide, so it keeps twice the resolution, at three times the cost."""

    STEM_STRIDE = 1
    TRIM_PX = 4
