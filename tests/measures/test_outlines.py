import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from label_maps import sparse, tumor

from mitostroma.geometry import PixelBox
from mitostroma.measure.outlines import Stencil, trace, trace_blocks


@settings(max_examples=200)
@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=2, max_dims=2, max_side=14),
        elements=st.integers(0, 3),
        fill=st.nothing(),
    )
)
def test_any_map_gives_valid_polygons_without_gaps_or_overlaps(labels):
    box = PixelBox(3, 5, labels.shape[1], labels.shape[0])
    polygons, values = trace(labels, box, 4)
    assert set(values) == set(labels.ravel())
    assert all(shapely.MultiPolygon(list(polygons[values == value])).is_valid for value in set(values))
    assert shapely.union_all(polygons).equals(shapely.box(*box.bounds_um(4)))
    assert shapely.area(polygons).sum() == pytest.approx(16 * labels.size)


def test_polygons_follow_the_pixels_across_seams_without_a_shift_and_are_simplified():
    labels = tumor(4800, 800)
    polygons, values = map(np.concatenate, zip(*trace_blocks(sparse(labels)), strict=True))
    y_um, x_um = 4 * np.indices(labels.shape) + 2
    for value in (1, 2, 3):
        shape = shapely.union_all(polygons[values == value])
        shapely.prepare(shape)
        assert np.mean(shapely.intersects_xy(shape, x_um, y_um) == (labels == value)) > 0.995
        assert shape.area == pytest.approx(16 * np.sum(labels == value), rel=0.01)
    island = np.pad(np.hypot(*np.indices((41, 41)) - 20) < 18, 3).astype(np.uint8)
    polygons, values = trace(island, PixelBox(0, 0, 47, 47), 4)
    (disc,) = polygons[values == 1]
    assert disc.centroid.distance(shapely.Point(94, 94)) < 0.3
    assert len(disc.exterior.coords) < 35


@given(st.integers(0, 10_000))
def test_a_stencil_marks_the_pixels_whose_centres_are_inside(seed):
    ring = np.random.default_rng(seed).uniform(-40, 200, (9, 2))
    shape = shapely.make_valid(shapely.Polygon(ring))
    y, x = 4 * np.mgrid[-2:28, 5:45] + 2
    assert (Stencil(shape, 4).mask(PixelBox(5, -2, 40, 30)) == shapely.contains_xy(shape, x, y)).all()
