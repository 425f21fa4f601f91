from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mitostroma.classes import Cell
from mitostroma.datasets import (
    Sample,
    credit_for,
    read_cells,
    read_image,
    read_manifests,
    read_mask,
    read_points,
    write_manifest,
)
from mitostroma.errors import InputError

HEADER = "image,case,cohort,split,mpp,label\n"


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "tiles").mkdir()
    for name in "ab":
        Image.new("RGB", (2000, 20), "pink").save(tmp_path / f"tiles/{name}.png")

    def write(content, name="manifest.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def sample(manifest):
    return read_manifests([manifest(HEADER + "tiles/a.png,P1,Lab,val,0.5,stroma")])[0]


def test_a_spreadsheets_manifest_reads_as_a_clean_one(tmp_path, manifest, sample):
    saved = "\ufeffMy set;;\nImage;Case;Cohort;Split;MPP;Label\n\ntiles\\a.png;P1;Lab;Validation;0,5;Stroma\n"
    assert read_manifests([manifest(saved)]) == [sample]
    assert sample == Sample(tmp_path / "tiles/a.png", "P1", "Lab", "val", 0.5, label="stroma")


def test_a_case_in_two_splits_is_refused_within_and_across_manifests(manifest):
    train, test = "tiles/a.png,P1,Lab,train,0.5,\n", "tiles/b.png,p1,Lab,test,0.5,\n"
    apart = [manifest(HEADER + train, "one.csv"), manifest(HEADER + test, "two.csv")]
    for paths in ([manifest(HEADER + train + test)], apart):
        with pytest.raises(InputError, match=r"case 'P1'.*train \(.*line 2\) and test \("):
            read_manifests(paths)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "no rows"),
        (
            "tiles/a.png,P1,,train,0.5,\ntiles/a.png,P2,,val,0.5,",
            "image 'tiles/a.png' is in more than one split",
        ),
        ("x.png,P1,,train,0.5,\ny.png,P1,,train,0.5,", r"(?s)'x\.png' was not found.*'y\.png' was not found"),
        ("tiles/a.png,,,train,0.5,", "line 2: no value for case"),
        ("tiles/a.png,P1,,holdout,0.5,", "split is 'holdout'"),
        ("tiles/a.png,P1,,train,352.78,", "no microscope's scale"),
        ("tiles/a.png,P1,,train,0.5,nerve", "unknown label 'nerve'"),
    ],
)
def test_a_faulty_manifest_is_refused_by_row(manifest, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_manifests([manifest(HEADER + rows)])


def test_a_row_listed_twice_counts_once(manifest, sample):
    row = "tiles/a.png,P1,Lab,val,0.5,stroma\n"
    assert read_manifests([manifest(HEADER + row * 2), manifest(HEADER + row, "again.csv")]) == [sample]


def test_points_from_a_spreadsheet(manifest, sample):
    saved = manifest("X;Y;Label\n1.234,5;2;Mitosis\n3;4,5;look-alike\n", "points.csv")
    mitoses, lookalikes = read_points(replace(sample, points=saved))
    assert (mitoses.tolist(), lookalikes.tolist()) == ([[1234.5, 2]], [[3, 4.5]])
    assert read_points(replace(sample, points=manifest("x,y,label\n", "points.csv")))[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("2,900,mitosis", "lies outside"), ("2,,mitosis", "empty"), ("2,2,cell", "label 'cell'")],
)
def test_faulty_points_are_refused(manifest, sample, row, cause):
    with pytest.raises(InputError, match=cause):
        read_points(replace(sample, points=manifest(f"x,y,label\n{row}", "points.csv")))


@pytest.mark.parametrize(("mode", "color"), [("L", 2), ("P", 2), ("I;16", 2), ("RGBA", (2, 2, 2, 255))])
def test_a_mask_may_be_stored_in_any_mode(tmp_path, sample, mode, color):
    image = Image.new(mode, (2000, 20), color)
    if mode == "P":
        image.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    image.save(tmp_path / "m.png")
    mask = read_mask(replace(sample, mask=tmp_path / "m.png"))
    assert (mask.shape, mask.dtype, np.unique(mask).tolist()) == ((20, 2000), np.uint8, [2])


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("m.png", Image.new("L", (2000, 20), 255), "values 255"),
        ("m.png", Image.new("L", (1000, 10), 1), "1000 × 10"),
        ("m.png", Image.new("RGB", (2000, 20), "red"), "colors"),
        ("m.jpg", Image.new("L", (2000, 20), 1), "JPEG"),
    ],
)
def test_a_faulty_mask_is_refused(tmp_path, sample, name, image, cause):
    image.save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_mask(replace(sample, mask=tmp_path / name))


def test_an_image_comes_at_the_scale_asked_for(sample):
    assert [read_image(sample, mpp).shape[:2] for mpp in (None, 2, 0.25)] == [
        (20, 2000),
        (5, 500),
        (40, 4000),
    ]


NAMES = st.text('aé=@;," 1', min_size=1).map(str.strip).filter(bool)


@given(case=NAMES, cohort=NAMES, mpp=st.floats(0.05, 40), split=st.sampled_from(["train", "val", "test"]))
def test_any_manifest_comes_back_as_it_was_written(tmp_path_factory, case, cohort, mpp, split):
    folder = tmp_path_factory.mktemp("manifest")
    (image := folder / "=a, b.png").touch()
    samples = [Sample(image, case, cohort, split, mpp, mask=image, cells=image)]
    write_manifest(folder / "m.csv", samples)
    assert read_manifests([folder / "m.csv"]) == samples


def test_every_real_cohort_has_its_credit(data):
    cohorts = {sample.cohort for path in data.glob("*/*.csv") for sample in read_manifests([path])}
    assert {"NKI", "BACH", "AtNorM-MD"} < cohorts
    assert all(all(credit_for(cohort)) for cohort in cohorts)
    assert credit_for("My lab") == ("", "")


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        *((typed, "in_situ") for typed in ("in_situ", "In situ", "in-situ", "InSitu")),
        ("No carcinoma", "no_carcinoma"),
        ("no-epithelium", "no_epithelium"),
    ],
)
def test_a_lesion_label_is_read_however_it_is_spaced(typed, label, tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "labels.csv").write_text(f"image,case,split,mpp,label\na.png,P1,train,1,{typed}\n")
    assert read_manifests([tmp_path / "labels.csv"])[0].label == label


def test_the_cells_column_gives_the_nuclei_of_each_class(manifest):
    rows = "image,case,split,mpp,Cells\ntiles/a.png,P1,train,0.5,cells.csv\n"
    with pytest.raises(InputError, match=r"'cells\.csv' was not found"):
        read_manifests([manifest(rows)])
    manifest("X;Y;Label\n1.234,5;2;Epithelial\n3;4,5;stromal\n7;8;stromal\n", "cells.csv")
    cells = read_cells(read_manifests([manifest(rows)])[0])
    assert {cell: found.tolist() for cell, found in cells.items()} == {
        Cell.EPITHELIAL: [[1234.5, 2]],
        Cell.LYMPHOCYTE: [],
        Cell.STROMAL: [[3, 4.5], [7, 8]],
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y,label\n2,900,stromal", "lies outside"),
        ("x,y,label\n2,,stromal", "line 2.*empty"),
        ("x,y,label\n2,2,mitosis", "line 2.*label 'mitosis'.*epithelial"),
        ("x,y\n2,2", "label"),
    ],
)
def test_faulty_cells_are_refused(manifest, sample, content, cause):
    with pytest.raises(InputError, match=rf"cells\.csv.*{cause}"):
        read_cells(replace(sample, cells=manifest(content, "cells.csv")))
