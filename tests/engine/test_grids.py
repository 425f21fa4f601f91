import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mitostroma.engine.plan import ALIGN_PX, plan_blocks
from mitostroma.engine.sampling import label_box, sample_at_labels
from mitostroma.geometry import PixelBox
from mitostroma.models.card import Card
from mitostroma.raster import LABEL_MPP, SparseMap

scales = st.floats(0.25, 8) | st.sampled_from([0.5, 1, 1.5, 2])
boxes = st.builds(PixelBox, st.integers(0, 290), st.integers(0, 290), st.integers(1, 60), st.integers(1, 60))


@given(st.lists(boxes, min_size=1, max_size=4), scales, st.integers(100, 700), st.integers(100, 3000))
def test_every_pixel_of_tissue_belongs_to_one_tile(pieces, mpp, tile_px, block_px):
    mask = SparseMap(LABEL_MPP, PixelBox(0, 0, 300, 300))
    for piece in pieces:
        mask.write(piece, np.ones((piece.height, piece.width), np.uint8))
    card = Card(name="a", task="mitosis", runner="heatmap", mpp=mpp, tile_px=tile_px, threshold=0.5)
    extent = PixelBox.covering(mask.extent.bounds_um(LABEL_MPP), mpp)
    covered = np.zeros((300, 300), int)
    for block in plan_blocks("mitosis", card, mask, extent, block_px):
        for tile in block.tiles:
            covered[label_box(tile.core, mpp).slices] += 1
            assert tile.core.x % tile_px % ALIGN_PX == tile.core.y % tile_px % ALIGN_PX == 0
            assert tile.window.intersection(extent) == tile.window
    assert covered.max() == 1
    assert covered[mask.read(mask.extent) > 0].all()


@given(scales, st.sampled_from([1, 2, 4, 8]), st.integers(0, 400_000), st.integers(0, 400_000))
def test_sampling_shifts_nothing(mpp, stride_px, x, y):
    """A map of each cell's own position must come out as each label pixel's own position."""
    window = PixelBox(x, y, 160, 192)
    cells_um = (np.indices((192 // stride_px, 160 // stride_px)) + 0.5) * stride_px * mpp
    wanted = label_box(window.grown(-24), mpp)
    sampled = sample_at_labels(np.dstack(cells_um).astype(np.float32), window, mpp, wanted)
    expected_um = np.dstack((np.mgrid[wanted.slices] + 0.5) * LABEL_MPP) - (y * mpp, x * mpp)
    assert np.abs(sampled - expected_um).max() < 0.01
