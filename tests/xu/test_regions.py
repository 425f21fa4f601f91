import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_slides import tissue
from scipy import linalg
from skimage.measure import label

from mitostroma.papers.xu import ncut
from mitostroma.papers.xu.design import Design
from mitostroma.papers.xu.regions import find_regions, sliding_windows, sub_images

SIDES = st.integers(1, 70)


def superpixels(rgb, kind, size_px=40):
    design = Design(
        features="dcnn", regions=kind, classifier="smc", size_px=size_px, step_px=20, overlap="mean"
    )
    return find_regions(rgb, design)


def holds(boxes, x, y):
    return (boxes[:, 0] <= x) & (x < boxes[:, 2]) & (boxes[:, 1] <= y) & (y < boxes[:, 3])


@given(SIDES, SIDES, st.integers(4, 25), st.integers(1, 3), st.integers(0, 999))
def test_a_pixel_takes_its_value_from_exactly_the_windows_that_hold_it(width, height, step, depth, seed):
    random = np.random.default_rng(seed)
    windows = sliding_windows(width, height, depth * step, step)
    values = random.random(len(windows.boxes_px), np.float32)
    means, surest = windows.paint(values, "mean"), windows.paint(values, "most-confident")
    assert means.shape == (height, width)
    for x, y in [(0, 0), (width - 1, height - 1), *random.integers((width, height), size=(5, 2))]:
        votes = values[holds(windows.boxes_px, x, y)]
        assert len(votes) == depth**2
        assert means[y, x] == pytest.approx(votes.mean())
        assert surest[y, x] == max(votes, key=lambda vote: abs(vote - 0.5))


@given(SIDES, SIDES, st.integers(0, 999))
def test_labels_are_counted_within_each_window(width, height, seed):
    mask = np.random.default_rng(seed).integers(4, size=(height, width), dtype=np.uint8)
    windows = sliding_windows(width, height, 20, 10)
    for (left, top, right, bottom), counts in zip(
        windows.boxes_px.clip(0), windows.count(mask, 4), strict=True
    ):
        assert counts.tolist() == np.bincount(mask[top:bottom, left:right].ravel(), minlength=4).tolist()


def test_windows_beyond_the_edge_are_mirrored():
    rgb = tissue(60, 40)
    (image,) = sub_images(rgb, np.array([[-25, -25, 25, 25]]), 50)
    np.testing.assert_array_equal(image, np.pad(rgb[:25, :25], ((25, 0), (25, 0), (0, 0)), "symmetric"))


def test_resizing_is_bicubic():
    """Of the usual filters up to that order, only a cubic one overshoots at an edge."""
    rgb = np.full((16, 16, 3), 100, np.uint8)
    rgb[:, 8:] = 200
    (image,) = sub_images(rgb, np.array([[0, 0, 16, 16]]), 32)
    assert image.min() < 100 and image.max() > 200


@pytest.mark.parametrize("kind", ["slic", "ncut"])
def test_superpixels_are_connected_of_the_asked_size_and_follow_a_border(kind):
    y, x = np.mgrid[:240, :320]
    inside = (np.hypot(x - 150, y - 110) < 77).astype(np.uint8)
    noise = np.random.default_rng(0).integers(-15, 15, (240, 320, 3))
    rgb = (np.array([(230, 170, 210), (120, 70, 160)])[inside] + noise).astype(np.uint8)
    regions, grid = superpixels(rgb, kind), sliding_windows(320, 240, 40, 40)
    assert 36 <= len(regions.boxes_px) <= 60  # 48 are asked for
    assert label(regions.cell_of_pixel + 1, connectivity=1).max() == len(regions.boxes_px)
    assert regions.count(inside, 2).min(axis=1).sum() < grid.count(inside, 2).min(axis=1).sum() / 3


def test_the_cut_uses_the_smallest_generalized_eigenvectors():
    ties = ncut.affinities(np.random.default_rng(0).normal(0, 8, (12, 15, 3)).astype(np.float32))
    degrees = np.diag(ties.sum(axis=1))
    exact = linalg.eigh(degrees - ties.toarray(), degrees, subset_by_index=(0, 5))[1]
    assert linalg.subspace_angles(ncut.eigenvectors(ties, 6), exact).max() < 0.01


def test_a_line_between_two_like_pixels_cuts_their_tie():
    lab = np.zeros((5, 7, 3), np.float32)
    lab[:, 3] = 60
    ties = ncut.affinities(lab).toarray()
    assert ties[2, 4] < ties[0, 2] / 100


@pytest.mark.parametrize("kind", ["slic", "ncut"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (20, 400), (400, 21), (57, 57), (130, 90)])
def test_blank_images_and_slivers_are_covered(kind, shape):
    regions = superpixels(np.full((*shape, 3), 242, np.uint8), kind)
    assert regions.cell_of_pixel.shape == shape
    assert regions.count(np.zeros(shape, np.uint8), 1).min() > 0
