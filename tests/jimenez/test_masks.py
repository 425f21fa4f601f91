import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from made_slides import glass
from tiny_models import draw_figures

from mitostroma.datasets import read_image, read_manifests, read_outlines, read_points
from mitostroma.papers.jimenez.training.fields import derive_masks
from mitostroma.papers.jimenez.unet import find_mitoses

SUPERPIXELS = Path(__file__).resolve().parents[2] / "benchmarks/jimenez2019/superpixels.py"
DOT_UM2 = np.pi * 4**2


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_a_figure_is_scored_placed_and_outlined_whatever_its_height():
    heat = np.zeros((100, 160), np.float32)
    heat[20:36, 30:50], heat[60:76, 100:120], heat[80, 20] = 0.9, 0.2, 1
    found = find_mitoses(heat, mpp=0.5)
    np.testing.assert_allclose(found.scores, [0.9, 0.2], atol=0.01)  # and the speck is no figure
    np.testing.assert_allclose(found.points_px, [(40, 28), (110, 68)], atol=0.01)
    np.testing.assert_allclose(shapely.Polygon(found.outlines_px[1]).bounds, (100, 60, 120, 76), atol=0.3)


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 70), st.sampled_from([0.25, 0.5]))
def test_any_map_gives_valid_outlines_centred_on_their_points(seed, rows, columns, mpp):
    heat = np.random.default_rng(seed).random((rows, columns), np.float32) * 0.9 + 0.1
    found = find_mitoses(heat, mpp=mpp)
    assert len(found.scores)
    for point_px, outline_px in zip(found.points_px, found.outlines_px, strict=True):
        shape = shapely.Polygon(outline_px)
        assert shape.is_valid and shapely.box(0, 0, columns, rows).contains(shape)
        np.testing.assert_allclose(shape.centroid.coords[0], point_px, atol=1e-3)


@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_a_derived_mask_takes_the_marked_cell_and_not_its_neighbour(mpp):
    image = draw_figures(glass(round(60 / mpp), round(40 / mpp)), [(20, 20), (31, 20)], mpp)
    mask = derive_masks(image, np.array([(21, 19), (500, 5)]) / mpp, mpp=mpp)
    assert mask.sum() * mpp**2 == pytest.approx(DOT_UM2, rel=0.15)
    assert not mask[:, round(26 / mpp) :].any()


def test_a_point_between_the_halves_of_a_late_figure_takes_both():
    image = draw_figures(glass(160, 160), [(11.5, 20), (28.5, 20)], 0.25)
    mask = derive_masks(image, np.array([(80.0, 80.0)]), mpp=0.25)
    assert cv2.connectedComponents(mask.astype(np.uint8))[0] == 3 and not mask[80, 80]


def test_a_point_on_nothing_gets_a_small_disc():
    assert derive_masks(glass(99, 99), np.array([(50.0, 50.0)]), mpp=0.25).sum() == pytest.approx(201, abs=10)


def test_slic_gives_the_superpixel_at_the_centre():
    slic_mask = runpy.run_path(str(SUPERPIXELS))["slic_mask"]
    image = draw_figures(glass(128, 128), [(16, 16), (5, 5)], 0.25)
    dot = draw_figures(glass(128, 128), [(16, 16)], 0.25)[..., 0] < 128
    assert dice(slic_mask(image, across=5), dot) > 0.8


def test_derived_masks_agree_with_drawn_outlines(data):
    sample = next(sample for sample in read_manifests([data / "mitosis/fields.csv"]) if sample.outlines)
    derived = derive_masks(read_image(sample), read_points(sample)[0], mpp=sample.mpp)
    assert dice(derived, read_outlines(sample)) > 0.6
