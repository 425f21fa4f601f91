import io
import re

import numpy as np
import pytest
from PIL import Image

from mitostroma.geometry import PixelBox
from mitostroma.measure.patch_score import call_patch, confidence_score
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.report.patch_scores import MAX_SIDE_PX, heat_map, patch_figures


def columns_of(probabilities):
    """Return a map with a column for each probability, in a wide frame that was not analyzed."""
    found = SparseMap(LABEL_MPP, PixelBox(0, 0, 9000, 600))
    values = np.tile(1 + np.rint(254 * np.array(probabilities)).astype(np.uint8), (10, 1))
    found.write(PixelBox(254, 300, len(probabilities), 10), values)
    return found


def test_equation_4():
    np.testing.assert_allclose(confidence_score([0, 0.2, 0.5, 0.9, 1]), [-3, -2.4, 1.5, 2.7, 3])


def test_the_mean_confidence_decides_rather_than_the_majority():
    patch_class, score = call_patch(columns_of([0.6, 0.6, 0.6, 0]))
    assert (patch_class, score) == ("stroma", pytest.approx(-3 * 0.55, abs=0.01))
    assert call_patch(columns_of([1, 1])) == ("epithelium", 3)


def test_nothing_analyzed_has_no_class_and_no_figure():
    assert call_patch(columns_of([])) == (None, None)
    assert not patch_figures(columns_of([]))


def test_the_section_shows_the_map_and_the_share_of_each_score():
    png, histogram = patch_figures(columns_of([0, 1, 1, 1]))
    pixels = np.array(Image.open(io.BytesIO(png)))
    assert pixels.shape == (10, 4, 4)
    assert pixels[0, :, :3].argmax(axis=1).tolist() == [2, 0, 0, 0]  # blue, then red
    bars = re.findall(r'd="M\S+ (\S+) \S+ (\S+) [^"]+" fill="#', histogram.__html__())
    first, *between, last = (float(floor) - float(top) for floor, top in bars)
    assert (first / last, any(between)) == (pytest.approx(1 / 3, abs=0.01), False)


def test_a_whole_slide_gets_a_small_heat_map():
    assert MAX_SIDE_PX / 4 <= heat_map(columns_of([0.9] * 8000)).width <= MAX_SIDE_PX
