"""The recipe for a new class in docs/architecture.md, followed in a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import made_slides
import numpy as np
import onnx
import pytest
from made_annotations import feature, polygon, square, write_geojson
from onnx import numpy_helper
from outputs import summary_rows
from stored_results import shapes
from tiny_models import tiny_mitosis_model, tiny_tissue_model

import mitostroma
from mitostroma.inputs.tables import read_table

# Each file, the text that is there, and what takes its place.
EDITS = [
    ("classes.py", "\n\n\nclass Lesion", '\n    MUCIN = 4, "Mucin", (0, 200, 200), False\n\n\nclass Lesion'),
    ("classes.py", "\n\n\nclass Cell", '\n    ATYPIA = 4, "Atypia", (90, 90, 0), False\n\n\nclass Cell'),
    ("datasets/labels.py", "TISSUE_OF_LABEL = {", 'TISSUE_OF_LABEL = {"mucin": Tissue.MUCIN,'),
    ("datasets/labels.py", "LESIONS_OF_LABEL = {", 'LESIONS_OF_LABEL = {"atypia": (Lesion.ATYPIA,),'),
]
COLUMN = "\n    benign_mm2:", '\n    atypia_mm2: Annotated[float | None, _area("Atypia", "sum")] = None'
DRAW = """
import sys
from pathlib import Path
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Draw
ring_um = [(0, 0), (500, 0), (500, 512), (0, 512)]
after = ReviewSession(ResultFolder(Path(sys.argv[1]))).apply(Draw(kind="atypia", ring_um=ring_um))
print(after.bed.area_mm2)
"""


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1
    path.write_text(text.replace(old, new), encoding="utf-8")


def add_a_silent_channel(path):
    model = onnx.load(path)
    for tensor, value in zip(model.graph.initializer, (0, -50), strict=True):
        values = numpy_helper.to_array(tensor)
        longer = np.concatenate([values, np.full_like(values[:1], value)])
        tensor.CopyFrom(numpy_helper.from_array(longer, tensor.name))
    onnx.save(model, path)


def test_a_new_tissue_class_and_a_new_lesion_class_need_only_their_rows_and_labels(run, tmp_path):
    package = tmp_path / "src/mitostroma"
    shutil.copytree(Path(mitostroma.__file__).parent, package)
    for name, old, new in EDITS:
        edit(package / name, old, new)
    extended = os.environ | {"PYTHONPATH": str(package.parent)}
    assert "lesion: " in run("models", env=extended).stdout  # cards that lack the new classes still hold

    colors = np.full((1024, 2048, 3), (215, 165, 205))
    colors[212:812, 100:700], colors[212:812, 1400:2000] = (150, 100, 175), (150, 38, 175)
    grain = made_slides.tissue(2048, 1024)[..., 1:2] / 4 - 30
    (tmp_path / "slides").mkdir()
    slide = made_slides.write_svs(tmp_path / "slides/P1.svs", (colors + grain).astype(np.uint8))
    dark_is_atypia = {"task": "lesion", "classes": ["atypia", "invasive"], "threshold": 0.7, "mpp": 2}
    dark_is_atypia["parameters"] = {"activation": "softmax", "mean": [0, -55, 0]}
    tissue = tiny_tissue_model(tmp_path / "tissue", stain="any", classes=["epithelium", "mucin", "stroma"])
    add_a_silent_channel(tissue / "model.onnx")
    lesion = tiny_tissue_model(tmp_path / "lesion", stain="any", **dark_is_atypia)
    options = ["--tissue-model", tissue, "--lesion-model", lesion]
    options += ["--mitosis-model", tiny_mitosis_model(tmp_path / "mitosis", stain="any")]
    run("analyze", slide, "-o", tmp_path / "out", *options, env=extended)
    (row,) = summary_rows(tmp_path / "out")
    folder = tmp_path / "out" / row["folder"]
    assert float(row["epithelium_mm2"]) == pytest.approx(0.09, rel=0.05)  # one of the two nests
    assert shapes(folder / "tissue.geojson", "Atypia")[0].centroid.x > 1400
    assert shapes(folder / "tissue.geojson", "Mucin")[0].area > 2048 * 1024 / 2
    drawn = subprocess.run([sys.executable, "-c", DRAW, folder], env=extended, capture_output=True, text=True)
    assert drawn.stdout.strip() == "0.0", drawn.stderr

    edit(package / "measure/columns.py", COLUMN[0], COLUMN[1] + COLUMN[0])
    run("analyze", slide, "-o", tmp_path / "with column", *options, env=extended)
    assert float(summary_rows(tmp_path / "with column")[0]["atypia_mm2"]) > 0.08

    write_geojson(slide.with_suffix(".geojson"), feature(polygon(square(850, 300, 400)), "Mucin"))
    run("import", "qupath", slide.parent, "-o", tmp_path / "labels.csv", env=extended)
    options = ["--data", tmp_path / "labels.csv", "--split", "train", "-o", tmp_path / "scores"]
    run("evaluate", tissue, *options, env=extended)
    (scores,) = read_table(tmp_path / "scores/metrics.csv", required=["right_other"])
    assert scores.number("right_other") == 1
