import numpy as np
import pytest
from made_annotations import feature, points, polygon, square, write_geojson
from PIL import Image

from mitostroma.datasets import read_cells, read_image, read_manifests, read_mask, read_points
from mitostroma.datasets.importers import import_dataset
from mitostroma.errors import InputError
from mitostroma.slides import GLASS

PINK, DARK = (230, 160, 200), (60, 20, 90)
FIGURES = [(150, 180), (700, 500)]


def area(class_name, x, y, side):
    return feature(polygon(square(x, y, side)), class_name)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "lab").mkdir()
    pixels = np.full((600, 800, 3), PINK, np.uint8)
    for x, y in FIGURES:
        pixels[y - 8 : y + 8, x - 8 : x + 8] = DARK
    Image.fromarray(pixels).save(tmp_path / "lab/P1_a.png")
    return tmp_path / "lab"


def imported(folder, *features, mpp=0.25):
    write_geojson(folder / "P1_a.geojson", *features)
    done = import_dataset("qupath", folder, folder / "manifest.csv", mpp=mpp)
    return read_manifests([folder / "manifest.csv"]), "\n".join(done.problems)


def test_masks_hold_what_was_drawn_and_nothing_else(folder):
    shapes = [area("Tumor", 140, 170, 20), area("Stroma", 100, 100, 200), area("Ignore*", 280, 280, 40)]
    (sample,), problems = imported(folder, *shapes, area("Necrosis", 400, 0, 40), area("Nerve", 500, 0, 40))
    mask = read_mask(sample)
    assert sample.mpp == 0.5
    assert np.bincount(mask.ravel())[1:].tolist() == [100, 10_000 - 100 - 100, 400]
    assert np.median(read_image(sample)[mask == 1], axis=0).tolist() == list(DARK)
    assert "unknown class 'Nerve'" in problems


@pytest.mark.parametrize("class_name", ["Counted", "Region*", None])
def test_only_the_searched_area_gives_negatives(folder, class_name):
    triangle = feature(polygon([[100, 100], [400, 100], [100, 400]]), class_name)
    lookalike = area("Not mitosis", 200, 120, 20)
    (field, patch), problems = imported(folder, triangle, feature(points(*FIGURES), "Mitosis"), lookalike)
    assert [found.tolist() for found in read_points(field)] == [[[50, 80]], [[110, 30]]]
    rgb = read_image(field)
    assert tuple(rgb[80, 50]) == DARK
    assert (rgb != GLASS).any(axis=2).sum() == pytest.approx(300 * 300 / 2, rel=0.01)
    assert (patch.label, patch.points, tuple(read_image(patch)[128, 128])) == ("mitosis", None, DARK)
    assert not problems


def test_an_area_without_marks_is_free_of_mitoses_only_if_it_was_counted(folder):
    samples, _ = imported(folder, area("Region*", 0, 0, 300), area("Tumor", 0, 0, 300))
    assert [sample.points for sample in samples] == [None]
    (field,), _ = imported(folder, area("Counted", 300, 0, 100))
    assert len(read_points(field)[0]) == 0


@pytest.mark.parametrize(("mpp", "fields"), [(0.25, 1), (5, 0)])
def test_a_mark_in_a_tumors_outline_makes_a_field_only_of_a_small_one(folder, mpp, fields):
    samples, _ = imported(folder, area("Tumor", 0, 0, 500), feature(points(FIGURES[0]), "Mitosis"), mpp=mpp)
    assert sum(bool(sample.points) for sample in samples) == fields
    assert sum(sample.label == "mitosis" for sample in samples) == 1 - fields


def test_each_mark_on_a_seam_or_an_edge_is_in_one_field(folder):
    Image.new("RGB", (2100, 100), PINK).save(folder / "P1_a.png")
    counted = feature(polygon([[0, 0], [2100, 0], [2100, 100], [0, 100]]), "Counted")
    fields, _ = imported(folder, counted, feature(points((0, 0), (1050, 50), (2100, 100)), "Mitosis"))
    assert [len(read_points(field)[0]) for field in fields] == [1, 2]


@pytest.mark.parametrize(
    ("shape", "mpp", "cause"),
    [
        (area("Tumor", 0, 0, 50), None, "--mpp"),
        (area("Tumor", 900, 0, 50), 0.25, "off the slide"),
        (area("Mitosis", 0, 0, 400), 0.25, "too large for one cell"),
        (area(None, 0, 0, 400), 0.25, "gave no labels"),
    ],
)
def test_what_cannot_be_imported_is_named(folder, shape, mpp, cause):
    with pytest.raises(InputError, match=f"P1_a.*{cause}"):
        imported(folder, shape, mpp=mpp)


def test_split_folders_are_kept_and_are_no_cases(folder):
    for name in ("train/P2", "train/P3", "test/P4"):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 64), PINK).save(folder / f"{name}.png")
        write_geojson(folder / f"{name}.geojson", area("Stroma", 0, 0, 50))
    samples, _ = imported(folder, area("Stroma", 0, 0, 50))
    assert [sample.case for sample in samples if sample.split == "test"] == ["P4"]
    assert len({sample.case for sample in samples}) == 4


def test_the_command_on_a_real_slide_with_its_own_scale(run, data, folder):
    for name in ("P1_b", "P2", "P3"):
        (folder / f"{name}.svs").symlink_to(data / "formats/slides/CMU-1-Small-Region.svs")
    for name in ("P1_a", "P1_b", "P2"):
        write_geojson(folder / f"{name}.geojson", area("Stroma", 100, 100, 200))
    done = run("import", "qupath", folder, "-o", folder / "m.csv", "--mpp", 1)
    samples = read_manifests([folder / "m.csv"])
    assert [(sample.case, sample.mpp) for sample in samples] == [("P1", 1), ("P1", 0.5), ("P2", 0.5)]
    assert {sample.split for sample in samples} == {"train", "val"}
    assert read_mask(samples[1]).astype(bool).sum() == pytest.approx((200 * 0.499 / 0.5) ** 2, rel=0.01)
    assert "no annotations of the same name): P3.svs" in done.stderr


NUCLEI = [
    feature(points((150, 180), (300, 300)), "Tumor"),
    feature({"type": "Point", "coordinates": [120, 110]}, "Immune cells"),
    feature(points((200, 250)), "Stromal"),
]


def cells_of(sample):
    return {cell.key: found.tolist() for cell, found in read_cells(sample).items()}


@pytest.mark.parametrize("class_name", ["Counted", "Region*", None])
def test_points_in_a_frame_become_cells_and_say_nothing_of_mitoses(run, folder, class_name):
    detected = feature(points((160, 160)), "Tumor", objectType="detection")
    write_geojson(folder / "P1_a.geojson", area(class_name, 100, 100, 300), *NUCLEI, detected)
    done = run("import", "qupath", folder, "-o", folder / "m.csv", "--mpp", 0.25)
    (field,) = read_manifests([folder / "m.csv"])
    assert cells_of(field) == {
        "epithelial": [[50, 80], [200, 200]],
        "lymphocyte": [[20, 10]],
        "stromal": [[100, 150]],
    }
    assert (field.points, field.mask, tuple(read_image(field)[80, 50])) == (None, None, DARK)
    assert "no nuclei but the 4 marked" in done.stderr
    assert "1 detections" in done.stderr


def test_points_without_a_frame_are_refused_with_the_remedy(run, folder):
    write_geojson(folder / "P1_a.geojson", area("Tumor", 100, 100, 300), *NUCLEI)
    done = run("import", "qupath", folder, "-o", folder / "m.csv", "--mpp", 0.25, status=1)
    assert "4 points on nuclei lie in no frame" in done.stderr
    assert "rectangle" in done.stderr
    assert [(bool(row.mask), row.cells) for row in read_manifests([folder / "m.csv"])] == [(True, None)]


@pytest.mark.parametrize("class_name", ["Counted", None])
def test_frames_of_cells_and_of_mitoses_stay_apart(folder, class_name):
    frames = area(class_name, 100, 100, 300), area(class_name, 600, 400, 150), area(None, 500, 0, 100)
    (cells, mitoses), problems = imported(folder, *frames, *NUCLEI, feature(points(FIGURES[1]), "Mitosis"))
    assert (cells.points, mitoses.cells, problems) == (None, None, "")
    assert read_points(mitoses)[0].tolist() == [[100, 100]]
    assert len(cells_of(cells)["epithelial"]) == 2


def test_a_frame_of_cells_inside_a_counted_area_leaves_that_searched(folder):
    (cells, searched), _ = imported(folder, area("Counted", 0, 0, 600), area(None, 100, 100, 300), *NUCLEI)
    assert [read_image(sample).shape[0] for sample in (cells, searched)] == [300, 600]
    assert (searched.cells, len(read_points(searched)[0])) == (None, 0)


def test_a_few_points_in_a_large_mitosis_frame_are_not_all_its_nuclei(folder):
    mitosis = feature(points(FIGURES[0]), "Mitosis")
    (field,), problems = imported(folder, area("Counted", 0, 0, 600), mitosis, *NUCLEI, mpp=1)
    assert (field.cells, len(read_points(field)[0])) == (None, 1)
    assert "4 in 0.36 mm² cannot be all of them" in problems


@pytest.mark.parametrize("class_name", ["Other", "Endothelial", None])
def test_a_point_of_no_class_of_cell_does_not_become_background(run, folder, class_name):
    shapes = area("Counted", 100, 100, 300), *NUCLEI, feature(points((350, 350)), class_name)
    with pytest.raises(InputError, match=r"frame at x = 100, y = 100.*no class of cell"):
        imported(folder, *shapes)
    meaning = f"{class_name or 'Unclassified'}=stromal"
    run("import", "qupath", folder, "-o", folder / "m.csv", "--mpp", 0.25, "--class", meaning)
    assert cells_of(read_manifests([folder / "m.csv"])[0])["stromal"] == [[100, 150], [250, 250]]


def test_an_ignored_area_is_cut_from_a_frame_of_cells(folder):
    (field,), problems = imported(folder, area(None, 100, 100, 300), area("Ignore*", 130, 160, 40), *NUCLEI)
    assert (cells_of(field)["epithelial"], problems) == ([[200, 200]], "")
    assert (read_image(field)[80, 50] == GLASS).all()


def test_detections_in_a_frame_are_no_cells(folder):
    detected = feature(points(*FIGURES), "Tumor", objectType="detection")
    with pytest.raises(InputError, match="gave no labels"):
        imported(folder, area(None, 0, 0, 600), detected)


def test_the_few_cases_with_cells_reach_both_train_and_val(folder):
    for number in range(2, 12):
        (folder / f"P{number}.png").write_bytes((folder / "P1_a.png").read_bytes())
        extra = [area(None, 100, 100, 300), *NUCLEI] if number == 2 else []
        write_geojson(folder / f"P{number}.geojson", area("Stroma", 0, 0, 50), *extra)
    samples, _ = imported(folder, area(None, 100, 100, 300), *NUCLEI)
    assert {sample.split for sample in samples if sample.cells} == {"train", "val"}
