"""A point lies where the axes' own labels say that it does."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from mitostroma.report.plots import Plot, Series, bin_edges, histogram


def read_back(plot):
    """Return the last shape's points, by the labels of the ticks alone."""
    svg = ElementTree.fromstring(plot.__html__())
    ticks = [text for text in svg.iter("text") if re.fullmatch(r"[-\d.]+", text.text)]
    points = np.array(re.findall(r"[\d.]+ [\d.]+", svg.findall("path")[-1].get("d").replace("h0", "")))
    columns = np.array([point.split() for point in points], float).T
    for column, axis, anchor, baseline_px in zip(columns, "xy", ("middle", "end"), (0, 4), strict=True):
        own = [(tick.get(axis), tick.text) for tick in ticks if tick.get("text-anchor") == anchor]
        column[:] = np.polyval(np.polyfit(*np.array(own, float).T, 1), column + baseline_px)
    return columns.T


def test_dots_lie_at_their_values_and_names_stay_text():
    points = [(-3, 0.25), (10, 0.9), (41, 0.5)]
    plot = Plot([Series("dots", [*points, (None, 1), (2, np.nan)], name="<b>&{0}")], "<x>", '"y"')
    assert read_back(plot) == pytest.approx(np.array(points), rel=0.03)
    assert {"<b>&{0}", "<x>", '"y"'} <= set(ElementTree.fromstring(plot.__html__()).itertext())


@pytest.mark.parametrize(
    ("values", "heights"), [([0, 0, 1, 3], [2, 1, 0, 1]), ([0], [1]), ([0.05, 1.15], [1, *[0] * 10, 1])]
)
def test_each_value_is_in_one_bar(values, heights):
    bars = histogram(values, bin_edges(values, is_percent=False))
    assert read_back(Plot([bars], "x", "y"))[2:-1:4, 1] == pytest.approx(heights, abs=0.01)


def test_the_picture_shows_a_lone_reading():
    picture = Plot([Series("dots", [(5, 1)], "#ff0000")], "Step", "Loss").picture()
    assert (np.asarray(picture) == (255, 0, 0)).all(axis=2).sum() > 50
