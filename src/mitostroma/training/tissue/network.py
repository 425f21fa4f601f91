"""The tissue network."""

from torch import Tensor, nn
from torch.nn import functional

from mitostroma.training.encoder import WIDTHS, Encoder

STRIDE_PX = 4
CLASSES = 3
DECODER_WIDTH = 48
BORDER_WIDTH = 32


def _block(inputs: int, outputs: int, size: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(
        inputs, outputs, size, padding=size // 2 * dilation, dilation=dilation, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="nearest")


class TissueNetwork(nn.Module):
    """Logits of epithelium, stroma and other at a quarter of the input's size, itself a multiple of 16."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(pretrained=pretrained)
        self.coarse = _block(WIDTHS[2], DECODER_WIDTH, 1)
        self.context = _block(DECODER_WIDTH, DECODER_WIDTH, 3, dilation=2)
        self.middle = _block(WIDTHS[1], DECODER_WIDTH, 1)
        self.regions = _block(DECODER_WIDTH, BORDER_WIDTH, 3)
        self.fine = _block(WIDTHS[0], BORDER_WIDTH, 1)
        self.head = nn.Sequential(_block(BORDER_WIDTH, BORDER_WIDTH, 3), nn.Conv2d(BORDER_WIDTH, CLASSES, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        fine, middle, coarse = self.encoder(rgb)
        coarse = self.coarse(coarse)
        regions = self.regions(self.middle(middle) + _doubled(coarse + self.context(coarse)))
        return self.head(self.fine(fine) + _doubled(regions))
