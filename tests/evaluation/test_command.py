"""Made images and models whose right answers are known."""

import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
import shapely
from made_slides import glass, tissue, write_image
from stored_results import rows as read_csv
from stored_results import shapes
from tiny_models import tiny_mitosis_model, tiny_tissue_model

from mitostroma.datasets import Sample, read_manifests, write_manifest

ODD_COHORT = r"=<script>$\oops$"


def plain(side_px, *, dark, dots=()):
    """Tissue that the tiny segmenter calls epithelium where `dark`, else stroma."""
    texture = tissue(side_px, side_px).astype(np.float32)
    texture = (texture - cv2.GaussianBlur(texture, (0, 0), 4)).clip(-25, 25)
    color = np.where(np.reshape(dark, (1, -1, 1)), (160, 85, 170), (230, 160, 205))
    rgb = (color + texture).clip(0, 255).astype(np.uint8)
    for dot in dots:
        cv2.circle(rgb, dot, 8, (35, 15, 70), -1)
    return rgb


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    samples = []

    def add(name, cohort, rgb, *, marks=None, mask=None, mpp=0.5, **labels):
        if marks is not None:
            labels["points"] = folder / f"{name}.csv"
            labels["points"].write_text("x,y,label\n" + "".join(f"{x},{y},mitosis\n" for x, y in marks))
        if mask is not None:
            labels["mask"] = folder / f"{name}.mask.png"
            cv2.imwrite(str(labels["mask"]), np.broadcast_to(mask, rgb.shape[:2]).astype(np.uint8))
        samples.append(Sample(write_image(folder / f"{name}.png", rgb), name, cohort, "test", mpp, **labels))

    dots = [(100, 100), (300, 120), (200, 300)]
    field, across = plain(400, dark=True, dots=dots), np.arange(400)
    add("all-found", "fields", field, marks=dots)
    add("one-off", "fields", field, marks=[(113, 100), (300, 138)])  # 6.5 and 9 µm from a dot
    add("only-glass", "fields", glass(400, 400), marks=[(50, 50)])
    add("no-mitoses", ODD_COHORT, field, marks=[])
    halves = plain(400, dark=across < 200)
    add("right", "masks", halves, mask=np.where(across < 200, 1, 2))
    add("quarter-off", "masks", halves, mask=np.where(across < 100, 1, 2))
    add("unlabelled", "masks", halves, mask=0)
    add("glass-labelled", "refused", glass(400, 400), mask=np.where(across < 200, 1, 2))
    add("too-coarse", "refused", halves, mask=1, mpp=4)
    add("damaged", "refused", halves, mask=2)
    samples[-1].image.write_bytes(b"not an image")
    for label, dark in [("epithelium", True), ("stroma", False), ("lymphocytes", True), ("debris", False)]:
        add(label, "tiles", plain(160, dark=dark), label=label)
    add("fat", "tiles", glass(160, 160), label="fat")
    for name, label, dot, atypical in [
        ("normal", "mitosis", (32, 32), "false"),
        ("off-centre", "mitosis", (12, 12), "TRUE"),
        ("lookalike", "lookalike", (12, 50), ""),
    ]:
        add(name, "figures", plain(64, dark=True, dots=[dot]), label=label, extra={"atypical": atypical})
    write_manifest(folder / "all.csv", samples)
    tiny_tissue_model(folder / "segmenter", training_data=[{"cohort": "elsewhere", "cases": ["Quarter-Off"]}])
    tiny_tissue_model(folder / "classifier", task="patch", stain="any")
    tiny_mitosis_model(folder / "detector")
    tiny_mitosis_model(folder / "blind", threshold=1)
    return folder


@pytest.fixture(scope="module")
def evaluated(lab, run):
    models = ["segmenter", "classifier", "detector", "blind"]
    done = run(
        "evaluate", *models, "--data=all.csv", "--tissue-model=segmenter", "--workers=3", "-o", "out", cwd=lab
    )
    return {(row["model"], row["cohort"]): row for row in read_csv(lab / "out/metrics.csv")}, done


def check(row, tolerance=0.0001, **expected):
    found = {name: float(row[name]) if row[name] else None for name in expected}
    assert found == pytest.approx(expected, abs=tolerance)


def test_points(evaluated):
    row = evaluated[0]["detector", "fields"]
    assert (row["labels"], row["positive_class"]) == ("points", "mitosis")
    check(row, tp=4, fp=2, fn=2, tn=None, f1=2 / 3, count_bias_percent=0, accuracy=None, dice=None)
    check(row, images=3, refused=1, false_per_mm2=2 / 0.08)
    assert float(row["f1_low"]) < float(row["f1"]) < float(row["f1_high"])
    assert float(row["seconds_per_mm2"]) > 0


def test_undefined_figures_are_empty(evaluated):
    rows = evaluated[0]
    check(rows["blind", "fields"], f1=0, recall=0, precision=None, count_bias_percent=-100)
    check(rows["detector", f"'{ODD_COHORT}"], f1=None, recall=None, fp=3, precision=0, precision_low=None)


def test_masks(evaluated):
    row = evaluated[0]["segmenter", "masks"]
    assert row["positive_class"] == "epithelium"
    check(row, 0.015, accuracy=7 / 8, tpr=1, tnr=4 / 5, ppv=3 / 4, stroma_dice=8 / 9, called_neither=0)
    check(row, 1, stroma_percent_bias=-12.5, stroma_percent_error=12.5)
    assert 0.85 < float(row["auc"]) < 0.95


def test_refused_images_count_as_all_missed(evaluated):
    rows, done = evaluated
    check(rows["segmenter", "refused"], refused=3, accuracy=0, called_neither=1, stroma_percent_bias=None)
    assert "3 of 3 images were refused" in done.stderr


def test_tiles(evaluated):
    row = evaluated[0]["segmenter", "tiles"]
    check(row, right_epithelium=1, right_stroma=1, right_fat=1, right_debris=0, right_glass=None)
    check(row, lymphocytes_not_epithelium=0, accuracy=3 / 5, tile_accuracy=3 / 5, f1=2 / 3, refused=0)


def test_patch_classes(evaluated):
    check(evaluated[0]["classifier", "tiles"], images=3, tp=1, fn=0, fp=1, tn=1, accuracy=2 / 3, mcc=0.5)


def test_patches_of_a_figure(evaluated):
    check(evaluated[0]["detector", "figures"], recall=0.5, recall_normal=1, recall_atypical=0, tnr=1)


def test_a_training_case_is_warned_of(evaluated, lab):
    rows, done = evaluated
    check(rows["segmenter", "masks"], cases_trained_on=1)
    assert done.stderr.count("training cases") == 1
    assert "training cases (quarter-off)" in done.stderr
    assert "training cases (quarter-off)" in (lab / "out/report.html").read_text(encoding="utf-8")


def test_the_page_is_self_contained_and_keeps_names_as_text(evaluated, lab):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((lab / "out/report.html").read_text(encoding="utf-8"))
    assert {ODD_COHORT, "False mitoses", "Missed mitoses", "Worst maps", "Wrong classes"} <= set(texts)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    sources = {attributes["src"].partition(";")[0] for tag, attributes in tags if tag == "img"}
    assert sources == {"data:image/jpeg"}
    assert {
        "True positive rate (ROC) by False positive rate",
        "Recall (free-response ROC) by False mitoses per mm²",
        "Precision by Recall",
        "Mitoses found per case by Labelled",
        "Stroma found per case, % by Labelled",
    } <= {attributes["aria-label"] for tag, attributes in tags if tag == "svg"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["segmenter", "--data=all.csv", "--split=val"], 1, "Give --split test"),
        (["nowhere", "--data=all.csv"], 2, "nowhere is not a model"),
        (["detector", "--tissue-model=segmenter", "--data=masks.csv"], 1, "rows have points"),
        (["segmenter", "--data=mismatched.csv"], 1, "Export both at one size"),
    ],
)
def test_wrong_calls_say_what_to_do(lab, run, tmp_path, arguments, status, message):
    masked = [sample for sample in read_manifests([lab / "all.csv"]) if sample.cohort == "masks"]
    write_manifest(lab / "masks.csv", masked)
    write_manifest(lab / "mismatched.csv", [replace(masked[0], image=lab / "stroma.png")])
    assert message in run("evaluate", *arguments, "-o", tmp_path, status=status, cwd=lab).stderr
    assert not any(tmp_path.iterdir())


def test_only_our_own_files_are_replaced(evaluated, lab, run, tmp_path):
    (tmp_path / "metrics.csv").write_bytes((lab / "out/metrics.csv").read_bytes())
    (tmp_path / "report.html").write_text("mine")
    done = run("evaluate", "segmenter", "--data=all.csv", "-o", tmp_path, status=2, cwd=lab)
    assert "report.html is yours" in done.stderr
    assert (tmp_path / "report.html").read_text() == "mine"


def test_the_plain_install_evaluates_and_is_told_what_training_needs(lab, tmp_path):
    without = "import sys; sys.modules.update(dict.fromkeys(['torch', 'matplotlib', 'sklearn', 'onnx']))"
    program = [sys.executable, "-c", f"{without}; from mitostroma.cli import main; main()"]

    def run_plain(command, model):
        arguments = [command, model, "--data", lab / "all.csv", "-o", tmp_path / command]
        return subprocess.run(program + arguments, cwd=lab, capture_output=True, text=True, check=False)

    assert "classifier on tiles test: Accuracy 0.667" in run_plain("evaluate", "classifier").stdout
    done = run_plain("train", "tissue")
    assert done.returncode == 2
    assert "mitostroma[train]" in done.stderr and "pip install" in done.stderr


def test_figures_are_those_of_analyze_on_real_fields(data, run, tmp_path):
    rows = read_manifests([data / "mitosis/fields.csv", data / "tissue/fields.csv"])
    field, core = (
        next(row for row in rows if (row.cohort, row.split) == (name, "test")) for name in ("ICPR2012", "NKI")
    )
    write_manifest(tmp_path / "two.csv", [field, core])
    run("evaluate", "tissue", "mitosis", "--data", tmp_path / "two.csv", "-o", tmp_path / "evaluated")
    run("analyze", tmp_path / "two.csv", "-o", tmp_path / "analyzed")
    metrics = {row["model"]: row for row in read_csv(tmp_path / "evaluated/metrics.csv")}
    summary = {row["slide"]: row for row in read_csv(tmp_path / "analyzed/summary.csv")}
    folders = {name: tmp_path / "analyzed" / row["folder"] for name, row in summary.items()}
    counted = int(metrics["mitosis"]["tp"]) + int(metrics["mitosis"]["fp"])
    assert counted == len(shapes(folders[field.image.name] / "mitoses.geojson", "Mitosis")) > 0
    mask, right = cv2.imread(str(core.mask), cv2.IMREAD_GRAYSCALE)[::3, ::3], []
    for value, name in enumerate(("Epithelium", "Stroma"), 1):
        y, x = 3 * np.array(np.nonzero(mask == value)) + 0.5
        called = shapely.union_all(shapes(folders[core.image.name] / "tissue.geojson", name))
        right.append(shapely.intersects_xy(called, x, y))
    check(metrics["tissue"], 0.01, accuracy=np.concatenate(right).mean())
