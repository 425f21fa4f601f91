import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_annotations import feature, points, polygon, square, write_geojson

from mitostroma.errors import InputError
from mitostroma.inputs.annotations.reading import read_objects
from mitostroma.inputs.annotations.regions import select_regions
from mitostroma.inputs.annotations.shapes import DrawnCore


def shape(class_name, x, side, **properties):
    return feature(polygon(square(x, 0, side)), class_name, **properties)


TUMOR, DCIS, NORMAL = shape("Tumor", 0, 100), shape("DCIS", 10, 20), shape("Normal", 200, 50)


@pytest.fixture
def select(tmp_path):
    def select_from(*features, **options):
        path = write_geojson(tmp_path / "roi.geojson", *features)
        return select_regions(path, mpp=1, slide_size_px=(1000, 500), **options)

    return select_from


def test_several_classes_need_a_choice(select):
    with pytest.raises(InputError, match=r"DCIS, Normal, Tumor.*--roi-class"):
        select(TUMOR, DCIS, NORMAL)
    with pytest.raises(InputError, match="Tumor, Unclassified"):
        select(TUMOR, shape(None, 200, 50))
    with pytest.raises(InputError, match="Normal, Tumor"):
        select(TUMOR, DCIS, NORMAL, exclude_classes=["DCIS"])


def test_classes_are_chosen_in_any_letter_case_with_their_subclasses(select):
    graded = shape("Tumor: High", 300, 10)
    (region,) = select(TUMOR, DCIS, NORMAL, graded, roi_classes=["tumor"], exclude_classes=["dcis"])
    assert (region.include_um.area, region.exclude_um.area) == (10_000 + 100 - 400, 400)
    assert region.notes == ("not used from the region file: Normal",)


def test_exclusions_alone_leave_the_bed_automatic(select):
    for regions in (select(DCIS, exclude_classes=["DCIS"]), select(shape("Ignore*", 10, 20))):
        assert [(region.include_um, region.exclude_um.area) for region in regions] == [(None, 400)]


def test_an_absent_class_is_an_error_that_lists_those_present(select):
    with pytest.raises(InputError, match=r"Invasive.*DCIS, Tumor"):
        select(TUMOR, DCIS, roi_classes=["Invasive"])


def test_a_slide_may_lack_an_excluded_class_but_a_misspelling_is_caught(select):
    assert (
        "no area of class DCIS" in select(TUMOR, roi_classes=["Tumor"], exclude_classes=["DCIS"])[0].notes[0]
    )
    with pytest.raises(InputError, match="DICS, but some have DCIS"):
        select(TUMOR, DCIS, roi_classes=["Tumor"], exclude_classes=["DICS"])


@pytest.mark.parametrize(("shapes", "chosen"), [([TUMOR, DCIS], ["Tumor"]), ([DCIS], [])])
def test_an_exclusion_under_another_name_is_not_analyzed(select, shapes, chosen):
    with pytest.raises(InputError, match="In situ, but the region would hold DCIS"):
        select(*shapes, roi_classes=chosen, exclude_classes=["In situ"])
    assert (
        select(TUMOR, NORMAL, roi_classes=["Tumor"], exclude_classes=["In situ"])[0].include_um.area == 10_000
    )


def test_per_region_gives_every_shape_a_name_of_its_own(select):
    names = ["A", "B", "B", "B 1", None]
    shapes = [shape("Tumor", 100 * at, 10 + at, name=name) for at, name in enumerate(names)]
    found = [(region.name, region.include_um.area) for region in select(*shapes, per_region=True)]
    assert found == [("A", 100), ("B 2", 121), ("B 3", 144), ("B 1", 169), ("Tumor", 196)]


def test_cells_and_points_are_no_regions(select):
    cell = shape("Immune cells", 500, 5, objectType="cell")
    (region,) = select(TUMOR, cell, feature(points((5, 5)), "Mitosis"))
    assert region.include_um.area == 10_000
    assert len(region.notes) == 2
    with pytest.raises(InputError, match="only points and lines"):
        select(feature(points((5, 5)), "Tumor"))
    with pytest.raises(InputError, match="no shapes"):
        select()


@pytest.mark.parametrize("kind", [{"objectType": "tmaCore"}, {"objectType": None, "object_type": "tma_core"}])
def test_microarray_cores_are_no_regions_but_what_is_drawn_in_them_is(select, tmp_path, kind):
    drawn = shape(None, 10, 20)
    cores = [
        shape(None, 0, 200, name="A-1", metadata={"Case ID": "P7"}, childObjects=[drawn], **kind),
        shape(None, 300, 200, name="A-2", isMissing=True, caseID=8, **kind),
    ]
    (region,) = select(*cores)
    assert region.include_um.area == 400 and "cores" in region.notes[0]
    assert [
        (core.name, core.case, core.is_missing, core.shape_px.centroid.x)
        for core in read_objects(tmp_path / "roi.geojson")
        if isinstance(core, DrawnCore)
    ] == [("A-1", "P7", False, 100), ("A-2", "8", True, 400)]
    with pytest.raises(InputError, match="--tma-map"):
        select(cores[1])


@pytest.mark.parametrize("others", [[], [TUMOR], [shape("DCIS", 3000, 10)]])
def test_a_region_off_the_slide_is_an_error_that_says_so(select, others):
    with pytest.raises(InputError, match=r"off the slide.*1000 × 500"):
        select(shape("Tumor", 1000, 50), *others)


def test_a_region_over_the_edge_is_cut_with_a_note(select):
    (region,) = select(shape("Tumor", 975, 100))
    assert (region.include_um.area, region.notes) == (2500, ("75% of the region lies off the slide",))


def test_a_region_with_nothing_left_is_an_error(select):
    with pytest.raises(InputError, match="cover all"):
        select(TUMOR, DCIS, roi_classes=["DCIS"], exclude_classes=["Tumor"])


@given(mpp=st.floats(0.1, 4), x=st.floats(0, 200_000), side=st.floats(1, 10_000))
def test_pixels_survive_the_trip_to_micrometres(tmp_path_factory, mpp, x, side):
    path = write_geojson(tmp_path_factory.mktemp("trip") / "a.json", shape(None, x, side))
    (region,) = select_regions(path, mpp=mpp, slide_size_px=(300_000, 100_000))
    back = [edge / mpp for edge in region.include_um.bounds]
    assert back == pytest.approx([x, 0, x + side, side], abs=1e-6)
