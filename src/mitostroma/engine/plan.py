"""Which tiles to run, and how they are grouped into blocks.

Tiles are anchored at the slide's origin and shaped by the tissue mask alone. Blocks only group them, so their
size changes no result.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2

from mitostroma.geometry import PixelBox
from mitostroma.measure.bed import bounding_box
from mitostroma.models.card import Card
from mitostroma.raster import SparseMap

BLOCK_PX = 2048  # at the model's scale: about a second of work
BLOCK_UM = 2048  # a wider block would seldom be skipped
ALIGN_PX = 32  # the coarsest stride of a network: a window moved by this gives the same values
LEAST_HALF_PX = 128
LEAST_SAVING = 0.05


@dataclass(frozen=True)
class Tile:
    core: PixelBox  # the part of a tile that holds tissue
    window: PixelBox  # the core with its margin, cut to the image


@dataclass(frozen=True)
class Block:
    """Neighbouring tiles of one layer: the unit of work."""

    layer: str
    tiles: tuple[Tile, ...]

    @property
    def core(self) -> PixelBox:
        return bounding_box(tile.core for tile in self.tiles)

    @property
    def pixels(self) -> int:
        return sum(tile.core.width * tile.core.height for tile in self.tiles)


def plan_blocks(layer: str, card: Card, mask: SparseMap, extent: PixelBox, block_px: int) -> list[Block]:
    """Return blocks that cover every pixel of `mask`. `extent` is the image on the model's grid."""
    side_px = max(min(block_px, int(BLOCK_UM / card.mpp)) // card.tile_px, 1) * card.tile_px
    grouped: dict[tuple[int, int], list[Tile]] = defaultdict(list)
    for whole in _tiles_near_tissue(card, mask, extent):
        for core in _fitted_to_tissue(whole.intersection(extent), card, mask):
            window = core.grown(card.margin_px).intersection(extent)
            grouped[whole.y // side_px, whole.x // side_px].append(Tile(core, window))
    return [Block(layer, tuple(tiles)) for _, tiles in sorted(grouped.items())]


def _tiles_near_tissue(card: Card, mask: SparseMap, extent: PixelBox) -> list[PixelBox]:
    boxes = (PixelBox.covering(chunk.bounds_um(mask.mpp), card.mpp) for chunk in mask.chunks)
    return sorted({tile for box in boxes for tile in box.intersection(extent).tiles(card.tile_px)})


def _fitted_to_tissue(tile: PixelBox, card: Card, mask: SparseMap) -> list[PixelBox]:
    """Cover a tile's tissue with one box, or with two where that spares enough glass to pay for a margin."""

    def cost(cores: list[PixelBox]) -> int:
        return sum(window.width * window.height for window in (core.grown(card.margin_px) for core in cores))

    core = _shrunk_to_tissue(tile, card.mpp, mask)
    if core.is_empty:
        return []
    options = (
        [part for half in halves if not (part := _shrunk_to_tissue(half, card.mpp, mask)).is_empty]
        for halves in _halvings(core)
    )
    best = min(options, key=cost, default=[core])
    if cost(best) > (1 - LEAST_SAVING) * cost([core]):
        return [core]
    return [part for half in best for part in _fitted_to_tissue(half, card, mask)]


def _halvings(box: PixelBox) -> Iterator[tuple[PixelBox, PixelBox]]:
    left, top = (side // (2 * ALIGN_PX) * ALIGN_PX for side in (box.width, box.height))
    if left >= LEAST_HALF_PX:
        yield replace(box, width=left), replace(box, x=box.x + left, width=box.width - left)
    if top >= LEAST_HALF_PX:
        yield replace(box, height=top), replace(box, y=box.y + top, height=box.height - top)


def _shrunk_to_tissue(tile: PixelBox, mpp: float, mask: SparseMap) -> PixelBox:
    under = PixelBox.covering(tile.bounds_um(mpp), mask.mpp)
    x, y, width, height = cv2.boundingRect(mask.read(under))
    if width == 0:
        return PixelBox(tile.x, tile.y, 0, 0)
    tissue_um = PixelBox(under.x + x, under.y + y, width, height).bounds_um(mask.mpp)
    inner = PixelBox.covering(tissue_um, mpp).intersection(tile).relative_to(tile)
    left, top = inner.x - inner.x % ALIGN_PX, inner.y - inner.y % ALIGN_PX
    right, bottom = inner.right + -inner.right % ALIGN_PX, inner.bottom + -inner.bottom % ALIGN_PX
    return PixelBox(tile.x + left, tile.y + top, right - left, bottom - top).intersection(tile)
