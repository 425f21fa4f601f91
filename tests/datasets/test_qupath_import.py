import numpy as np
import pytest
from made_annotations import feature, points, polygon, square, write_geojson
from PIL import Image

from mitostroma.datasets import read_image, read_manifests, read_mask, read_points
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
