"""The network that maps the tissue and finds its nuclei, and the larger teacher that labels images for it."""

from collections.abc import Sequence

from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from mitostroma.classes import Cell, Tissue
from mitostroma.training.encoder import WIDTHS

MAP_STRIDE_PX = 4
CELL_STRIDE_PX = 2  # lymphocytes lie as close as 5 µm, and each needs a peak of its own
REGION_WIDTH = 96
BORDER_WIDTH = 48
HEAD_WIDTH = 32


class TissueNetwork(nn.Module):
    """Gives logits of the `Tissue` classes, and those of a nucleus's centre and of its `Cell` class.

    The input's sides are multiples of 16.
    """

    def __init__(self, encoder: nn.Module, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        finer = MAP_STRIDE_PX // CELL_STRIDE_PX
        self.encoder = encoder
        self.doubled = nn.Upsample(scale_factor=2)
        self.coarse = Conv2dNormActivation(widths[2], REGION_WIDTH, 1)
        self.context = Conv2dNormActivation(REGION_WIDTH, REGION_WIDTH, 3, dilation=2)
        self.middle = Conv2dNormActivation(widths[1], REGION_WIDTH, 1)
        self.regions = Conv2dNormActivation(REGION_WIDTH, BORDER_WIDTH, 3)
        self.fine = Conv2dNormActivation(widths[0], BORDER_WIDTH, 1)
        self.map_head = nn.Sequential(
            Conv2dNormActivation(BORDER_WIDTH, HEAD_WIDTH, 3), nn.Conv2d(HEAD_WIDTH, len(Tissue.rows()), 1)
        )
        self.cell_head = nn.Sequential(
            Conv2dNormActivation(BORDER_WIDTH, BORDER_WIDTH, 3),
            nn.Conv2d(BORDER_WIDTH, (1 + len(Cell.rows())) * finer**2, 1),
            nn.PixelShuffle(finer),
        )

    def shift_cell_classes(self, offsets: Sequence[float]) -> None:
        biases = self.cell_head.get_parameter("1.bias").data.view(1 + len(offsets), -1)
        biases[1:] += biases.new_tensor(offsets)[:, None]

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        fine, middle, coarse = self.encoder(rgb)
        coarse = self.coarse(coarse)
        regions = self.regions(self.middle(middle) + self.doubled(coarse + self.context(coarse)))
        features = self.fine(fine) + self.doubled(regions)
        return self.map_head(features), self.cell_head(features)
