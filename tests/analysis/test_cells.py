"""Nuclei through the real commands, with a model that takes each dark dot for one."""

import csv
import gzip

import cv2
import made_slides
import numpy as np
import pytest
import shapely
from made_regions import write_regions
from scipy.spatial import KDTree
from stored_results import rows, shapes
from tiny_models import CELL_COLORS, tiny_cell_model, tiny_tissue_model

from mitostroma import analyze
from mitostroma.errors import ModelError

# Some lie on the seams of the tiny model's tiles, at multiples of 256 µm.
POINTS_UM = np.array([(x, y) for x in range(16, 600, 24) for y in range(16, 290, 24)], float)
CLASSES = np.array(list(CELL_COLORS))[np.arange(len(POINTS_UM)) % 3]


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    rgb = ((215, 165, 205) + made_slides.tissue(1216, 608)[..., 1:2] / 8 - 15).astype(np.uint8)
    for point_um, name in zip(POINTS_UM, CLASSES, strict=True):
        cv2.circle(rgb, (2 * point_um).astype(int).tolist(), 7, CELL_COLORS[name], cv2.FILLED)
    return made_slides.write_svs(tmp_path_factory.mktemp("cells") / "dots.svs", rgb)


def cells_of(slide, out, model, **options):
    [result] = analyze(slide, out, tissue_model=model, lesion_model=None, only="tissue", **options)
    assert result.status == "ok", result.error
    if not (path := result.folder / "cells.csv.gz").exists():
        return None
    table = list(csv.DictReader(gzip.decompress(path.read_bytes()).decode().splitlines()))
    return np.array([(row["x"], row["y"]) for row in table], float), [row["class"] for row in table]


def test_each_nucleus_is_written_once_in_full_resolution_pixels(slide, tmp_path):
    points_px, classes = cells_of(slide, tmp_path / "out", tiny_cell_model(tmp_path / "model"))
    distances_um, nearest = KDTree(POINTS_UM).query(points_px / 2)
    assert sorted(nearest) == list(range(len(POINTS_UM)))
    assert distances_um.max() < 2
    assert classes == CLASSES[nearest].tolist()
    (path,) = tmp_path.glob("out/*/cells.geojson")
    for name in CELL_COLORS:  # one object for each class, since the slide is under 1 mm wide
        (group,) = shapes(path, name.capitalize())
        assert shapely.get_coordinates(group).tolist() == points_px[np.array(classes) == name].tolist()


def test_a_region_gets_its_own_cells_alone(slide, tmp_path):
    roi = write_regions(tmp_path / "a.geojson", {"left": ("Tumor", shapely.box(0, 0, 400, 608))})
    points_px, _ = cells_of(slide, tmp_path / "out", tiny_cell_model(tmp_path / "model"), roi=roi)
    assert len(points_px) == np.count_nonzero(POINTS_UM[:, 0] < 200)


def test_a_model_without_cells_or_too_coarse_a_scan_leaves_no_earlier_table(slide, tmp_path):
    coarse = tiny_cell_model(tmp_path / "coarse", cells_max_mpp=0.4)
    plain = tiny_tissue_model(tmp_path / "plain", stain="any")
    for model, cause in ((coarse, "0.4 µm/px or finer"), (plain, "finds no cells")):
        assert cells_of(slide, tmp_path / "out", tiny_cell_model(tmp_path / "model"))
        assert cells_of(slide, tmp_path / "out", model) is None
        (row,) = rows(tmp_path / "out/summary.csv")
        assert row["til_percent"] == "" and cause in row["notes"]
        assert not list(tmp_path.glob("out/*/cells.*"))


def test_a_card_with_cells_needs_a_graph_that_has_them(slide, tmp_path):
    cells = {"classes": list(CELL_COLORS), "threshold": 0.5, "max_mpp": 1}
    model = tiny_tissue_model(tmp_path / "model", stain="any", cells=cells)
    try:
        [result] = analyze(slide, tmp_path / "out", tissue_model=model, lesion_model=None, only="tissue")
        message = result.error
    except ModelError as error:
        message = str(error)
    assert "call for a second output" in message


def test_evaluate_scores_each_class_against_the_marks(run, slide, tmp_path):
    marked = np.where(CLASSES == "stromal", "lymphocyte", CLASSES)
    lines = (f"{2 * x},{2 * y},{name}" for (x, y), name in zip(POINTS_UM, marked, strict=True))
    (tmp_path / "marks.csv").write_text("\n".join(["x,y,label", *lines]))
    (tmp_path / "one.csv").write_text(f"image,case,split,mpp,cells\n{slide},a,test,0.5,marks.csv\n")
    models = tiny_cell_model(tmp_path / "model"), tiny_tissue_model(tmp_path / "plain", stain="any")
    done = run("evaluate", *models, "--data", tmp_path / "one.csv", "-o", tmp_path / "out")
    found, plain = rows(tmp_path / "out/metrics.csv")
    names = "epithelial_f1", "lymphocyte_f1", "stromal_f1", "lymphocyte_count_bias_percent"
    assert [float(found[name]) for name in names] == pytest.approx([1, 2 / 3, 0, -50], abs=0.01)
    assert plain["refused"] == "1"
    assert "finds no cells" in done.stderr
