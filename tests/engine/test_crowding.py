import numpy as np
import pytest

from mitostroma.engine.crowding import discount_crowded, doubt_per_mm2
from mitostroma.geometry import PixelBox
from mitostroma.raster import LABEL_MPP, SparseMap


def all_tissue(width_um, height_um):
    labels = SparseMap(LABEL_MPP, PixelBox(0, 0, int(width_um / LABEL_MPP), int(height_um / LABEL_MPP)))
    labels.write(labels.extent, np.ones((labels.extent.height, labels.extent.width), np.uint8))
    return labels


def lattice(width_um, height_um, score):
    """400 points per mm²."""
    points_um = np.mgrid[25:width_um:50, 25:height_um:50].reshape(2, -1).T.astype(float)
    return points_um, np.full(len(points_um), score, np.float32)


@pytest.mark.parametrize("size_um", [(2048, 2048), (352, 352), (3072, 200)])
def test_a_field_a_core_and_a_slide_read_alike(size_um):
    doubt = doubt_per_mm2(*lattice(*size_um, 0.5), all_tissue(*size_um))
    assert np.median(doubt) == pytest.approx(100, rel=0.2)


def test_a_true_hot_spot_keeps_its_scores():
    points_um = np.random.default_rng(0).uniform(0, 1024, (40, 2))
    scores = np.full(40, 0.95, np.float32)
    assert discount_crowded(points_um, scores, all_tissue(1024, 1024), 8) == pytest.approx(scores)


def test_only_the_figure_among_look_alikes_is_doubted():
    crowd_um, weak = lattice(500, 500, 0.3)
    points_um = np.array([(250, 250), (1500, 250), *crowd_um])
    scores = discount_crowded(points_um, np.array([0.8, 0.8, *weak], np.float32), all_tissue(2048, 512), 8)
    assert scores[0] < 0.4
    assert scores[1] == pytest.approx(0.8)


def test_no_candidates():
    assert len(discount_crowded(np.zeros((0, 2)), np.zeros(0, np.float32), all_tissue(100, 100), 8)) == 0
