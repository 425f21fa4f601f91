"""The lesion network."""

from torch import Tensor, nn
from torch.nn import functional

from mitostroma.classes import Lesion
from mitostroma.training.encoder import WIDTHS
from mitostroma.training.tissue.network import conv_block, encoder_of

STRIDE_PX = 16
WIDTH = 128
CONTEXT_CELLS = 7  # with what each cell sees, about 0.5 mm: enough to tell a filled duct from a sheet


class LesionNetwork(nn.Module):
    """Logits of the `Lesion` classes at a sixteenth of the input's size, itself a multiple of 16."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = encoder_of(1, pretrained=pretrained)
        self.local = conv_block(WIDTHS[2], WIDTH, 1)
        self.context = conv_block(WIDTH, WIDTH, 1)
        self.head = nn.Sequential(
            conv_block(WIDTH, WIDTH // 2, 1), nn.Conv2d(WIDTH // 2, len(Lesion.rows()), 1)
        )

    def forward(self, rgb: Tensor) -> Tensor:
        local = self.local(self.encoder(rgb)[-1])
        around = functional.avg_pool2d(local, CONTEXT_CELLS, 1, CONTEXT_CELLS // 2, count_include_pad=False)
        return self.head(local + self.context(around))
