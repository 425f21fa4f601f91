import json
import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from made_annotations import (
    asap_shape,
    feature,
    imagescope_region,
    points,
    polygon,
    square,
    write_asap,
    write_geojson,
    write_imagescope,
)
from skimage.measure import points_in_poly

from mitostroma.errors import InputError
from mitostroma.inputs.annotations.reading import read_annotations

RING = polygon(square(0, 0, 100), square(10, 10, 20))
TUMOR = feature(RING, "Tumor")
OLD_TUMOR = {
    "type": "Feature",
    "id": "PathAnnotationObject",
    "geometry": RING,
    "properties": {"classification": {"name": "Tumor", "colorRGB": -3670016}, "measurements": []},
}
ROOT = {"type": "Feature", "properties": {"objectType": "root", "childObjects": [TUMOR]}}


def read_json(folder, document):
    (folder / "a.geojson").write_text(json.dumps(document))
    return read_annotations(folder / "a.geojson")


def areas(annotations):
    return [(annotation.class_name, annotation.shape_px.area) for annotation in annotations]


@pytest.mark.parametrize(
    ("document", "class_name"),
    [
        ({"type": "FeatureCollection", "features": [TUMOR]}, "Tumor"),
        ([TUMOR], "Tumor"),
        (TUMOR, "Tumor"),
        (RING, None),
        ([RING], None),
        ([OLD_TUMOR], "Tumor"),
        (ROOT, "Tumor"),
        (feature(RING), None),
        (TUMOR | {"properties": None}, None),
        (feature(RING, classification="Tumor"), "Tumor"),
        (feature(RING, classification={"names": ["Tumor", "Positive"]}), "Tumor: Positive"),
        (feature({"type": "GeometryCollection", "geometries": [RING]}), None),
    ],
)
def test_every_qupath_dialect_gives_the_same_shape(tmp_path, document, class_name):
    assert areas(read_json(tmp_path, document)) == [(class_name, 9600)]


def test_a_multipolygon_keeps_its_holes_and_islands(tmp_path):
    parts = [RING["coordinates"], [square(15, 15, 10)], [square(200, 0, 10)]]
    assert areas(read_json(tmp_path, {"type": "MultiPolygon", "coordinates": parts})) == [(None, 9800)]


@pytest.mark.parametrize("typed", [{"id": "PathCellObject"}, {"properties": {"object_type": "detection"}}])
def test_detections_are_told_in_every_version(tmp_path, typed):
    assert read_json(tmp_path, {"type": "Feature", "geometry": RING} | typed)[0].is_detection


def test_ground_that_a_pen_circles_twice_is_no_hole(tmp_path):
    spiral = [[0, 0], [100, 0], [100, 100], [10, 100], [10, 10], [90, 10], [90, 90], [0, 90]]
    (annotation,) = read_json(tmp_path, polygon(spiral))
    assert annotation.shape_px.is_valid
    assert annotation.shape_px.area == 100 * 100 - 10 * 10


def test_a_retraced_line_loses_no_area_and_a_keyhole_stays_open(tmp_path):
    retraced = [[0, 0], [0, 10], [10, 0], [0, 10], [0, 0], [10, 0], [0, 10]]
    keyhole = [*square(0, 0, 100), *square(10, 10, 20)[::-1]]
    assert areas(read_json(tmp_path, [polygon(retraced), polygon(keyhole)])) == [(None, 50), (None, 9600)]


def test_both_lobes_of_a_figure_of_eight_count(tmp_path):
    assert areas(read_json(tmp_path, polygon([[0, 0], [10, 10], [10, 0], [0, 10]]))) == [(None, 50)]


def test_asap_shapes(tmp_path):
    corners = square(0, 0, 10)[:4]
    kinds = ("Dot", "PointSet", "Polygon", "Spline", "Rectangle", "Measurement")
    shapes = read_annotations(write_asap(tmp_path / "a.XML", *(asap_shape(kind, corners) for kind in kinds)))
    assert [each.shape_px.area for each in shapes] == [0, 0, 100, 100, 100, 0]
    assert {each.class_name for each in shapes} == {None}


def test_asap_decimal_commas_and_nested_groups(tmp_path):
    shape = asap_shape("Polygon", [("0,5", 0), ("10,500", 0), ("10,5", "4,25"), ("0,5", "4,25")], "High")
    path = write_asap(tmp_path / "a.xml", shape, groups='<Group Name="High" PartOfGroup="Tumor"/>')
    assert areas(read_annotations(path)) == [("Tumor: High", 42.5)]


def test_asap_counts_from_the_files_corner_and_qupath_from_the_scanned_bounds(tmp_path):
    asap = write_asap(tmp_path / "a.xml", asap_shape("Polygon", square(1000, 500, 10)))
    qupath = write_geojson(tmp_path / "a.json", polygon(square(100, 100, 10)))
    for path in (asap, qupath):
        assert read_annotations(path, origin_px=(900, 400))[0].shape_px.bounds == (100, 100, 110, 110)


def test_imagescope_holes_ellipses_and_unnamed_layers(tmp_path):
    hole = imagescope_region(square(10, 10, 20)[:4], negative=1)
    path = write_imagescope(
        tmp_path / "a.xml",
        ("Tumor", hole, imagescope_region(square(0, 0, 100)[:4]), imagescope_region(square(15, 15, 5))),
        ("", imagescope_region([(0, 0), (200, 100)], kind=2), imagescope_region([(0, 0), (9, 9)], kind=4)),
    )
    assert areas(read_annotations(path)) == [
        ("Tumor", 9600),
        ("Tumor", 25),
        ("Layer 2", pytest.approx(math.pi * 100 * 50, rel=1e-4)),
        ("Layer 2", 0),
    ]


def test_an_imagescope_layer_of_holes_cuts_the_others(tmp_path):
    holes = ("", imagescope_region(square(10, 10, 20), negative=1))
    path = write_imagescope(tmp_path / "a.xml", ("", imagescope_region(square(0, 0, 100))), holes)
    assert areas(read_annotations(path)) == [("Layer 1", 9600)]


def test_the_real_imagescope_file_has_the_areas_that_imagescope_wrote_into_it(data):
    annotations = read_annotations(next((data / "formats/annotations/aperio").iterdir()))
    assert [each.class_name for each in annotations] == ["CaP", "Layer 3", "Layer 4"]
    written = [3050322256.4, 1064952.4, 28651504.4]  # signed sums, in which a reversed loop subtracts
    assert [each.shape_px.area for each in annotations] == pytest.approx(written, rel=0.01)
    assert all(each.shape_px.is_valid for each in annotations)


def test_real_qupath_and_asap_files_lose_no_shape(data):
    for folder, opening in (("qupath", '"geometry"'), ("asap", "<Annotation ")):
        for path in (data / "formats/annotations" / folder).iterdir():
            annotations = read_annotations(path)
            assert len(annotations) == path.read_text().count(opening) > 0, path
            assert all(each.shape_px.is_valid for each in annotations)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson", "", "not valid JSON"),
        ("a.geojson", json.dumps(TUMOR)[:-20], "not valid JSON"),
        ("a.geojson", '{"images": []}', "not a GeoJSON"),
        ("a.geojson", json.dumps(feature(None, "Tumor")), "no geometry"),
        ("a.geojson", json.dumps(polygon([[0, 0], [1, math.nan], [2, 2]])), "not a pair of finite numbers"),
        ("a.geojson", json.dumps(points((1, None))), "not a pair of finite numbers"),
        ("a.geojson", json.dumps(polygon([[0, 0], [1], [2, 2]])), "not a pair"),
        ("a.xml", "<Annotations><Annotation>", "not valid XML"),
        ("a.xml", '<?xml version="1.0" encoding="none"?><Annotations/>', "not valid XML"),
        ("a.xml", "<OME/>", "neither ASAP's nor ImageScope's"),
        ("a.qpdata", "", "not an annotation file"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_annotations(tmp_path / name)


def test_xml_entities_are_not_expanded(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    for definition in ('"private"', f'SYSTEM "{tmp_path / "private.txt"}"'):
        (tmp_path / "a.xml").write_text(
            f"<!DOCTYPE a [<!ENTITY e {definition}>]><Annotations><Annotation>&e;</Annotation></Annotations>"
        )
        with pytest.raises(InputError, match="entities, which are never expanded"):
            read_annotations(tmp_path / "a.xml")


VERTEX = st.tuples(st.integers(0, 400), st.integers(0, 400)).map(lambda xy: (xy[0] / 4, xy[1] / 4))


@given(ring=st.lists(VERTEX, min_size=3, max_size=12))
def test_any_scribble_is_one_valid_shape_in_all_three_formats(tmp_path_factory, ring):
    folder = tmp_path_factory.mktemp("scribble")
    paths = (
        write_geojson(folder / "a.json", feature(polygon(ring))),
        write_asap(folder / "a.xml", asap_shape("Polygon", ring)),
        write_imagescope(folder / "b.xml", ("", imagescope_region(ring))),
    )
    first, *others = (read_annotations(path)[0].shape_px for path in paths)
    assert first.is_valid
    assert first.area <= shapely.MultiPoint(ring).convex_hull.area + 1e-6
    probes = np.random.default_rng(0).uniform(*np.sort(ring, axis=0)[[0, -1]], (50, 2))
    assert (shapely.contains_xy(first, probes) >= points_in_poly(probes, ring)).all()  # at least even-odd
    assert [other.area for other in others] == pytest.approx([first.area] * 2)


WORDS = st.sampled_from(
    ["type", "features", "geometry", "properties", "coordinates", "classification", "name"]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(junk=JUNK)
def test_junk_anywhere_in_geojson_is_read_or_refused_by_name(tmp_path_factory, junk):
    folder = tmp_path_factory.mktemp("junk")
    kinds = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon")
    geometries = [{"type": kind, "coordinates": junk} for kind in kinds]
    for document in (junk, *geometries, TUMOR | {"properties": junk}, feature(RING, classification=junk)):
        try:
            assert all(each.shape_px.is_valid for each in read_json(folder, document))
        except InputError as error:
            assert "a.geojson" in str(error)
