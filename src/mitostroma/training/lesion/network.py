"""The lesion network."""

from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from mitostroma.classes import Lesion
from mitostroma.training.encoder import CONVNEXT_WIDTHS, ConvNextEncoder

STRIDE_PX = 16
LAST_BLOCKS = 6  # with more, a larger and slower network told the classes apart no better
WIDTH = 128
CONTEXT_CELLS = 7  # with what each cell sees, about 0.5 mm: enough to tell a filled duct from a sheet


class LesionNetwork(nn.Module):
    """Logits of the `Lesion` classes at a sixteenth of the input's size, itself a multiple of 16."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = ConvNextEncoder(pretrained=pretrained, last_blocks=LAST_BLOCKS)
        self.local = Conv2dNormActivation(CONVNEXT_WIDTHS[2], WIDTH, 1)
        self.context = Conv2dNormActivation(WIDTH, WIDTH, 1)
        self.head = nn.Sequential(
            Conv2dNormActivation(WIDTH, WIDTH // 2, 1), nn.Conv2d(WIDTH // 2, len(Lesion.rows()), 1)
        )

    def forward(self, rgb: Tensor) -> Tensor:
        local = self.local(self.encoder(rgb)[-1])
        around = functional.avg_pool2d(local, CONTEXT_CELLS, 1, CONTEXT_CELLS // 2, count_include_pad=False)
        return self.head(local + self.context(around))
