"""A whole study of format 2: two lists, an array, regions and two readers. The sample is never edited."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from outputs import summary_rows
from PIL import Image
from stored_results import rows, shapes
from tiny_models import tiny_tissue_model

from mitostroma import analyze
from mitostroma.report.exports import refresh
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import load_results, rebuild_tables
from mitostroma.review.log import Draw, Open, Review, SignOff, Withdraw

STORED = Path(__file__).with_name("format2-study")
THEN = {(row["slide"], row["case"]): row for row in summary_rows(STORED / "out")}
SIGNED = ["reviewer", *(name for name in THEN["signed.png", "P1"] if "reviewed_" in name), "tubules", "grade"]


@pytest.fixture
def study(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "study", copy_function=shutil.copy))


def folder_of(study, slide, case):
    return ResultFolder(study / "out" / THEN[slide, case]["folder"])


def run_with_a_newer_model(study):
    tissue = tiny_tissue_model(study / "newer", mpp=5, max_mpp=8, stain="any")
    models = {"tissue_model": tissue, "lesion_model": None, "mitosis_model": study / "models/mitosis"}
    return analyze(study / "list.csv", study / "out", hotspot_area=0.4, workers=1, **models)


def some(table, names):
    return [[row[name] for name in names] for row in table]


@pytest.mark.parametrize("table", ["summary.csv", "cases.csv"])
def test_the_tables_are_rebuilt_with_every_figure(study, table):
    rebuild_tables(study / "out")
    then = rows(STORED / "out" / table)
    names = [name for name in then[0] if name != "notes"]
    assert some(rows(study / "out" / table), names) == some(then, names)


def test_signed_rows_and_cases_keep_their_figures_under_a_newer_model(study):
    run_with_a_newer_model(study)
    now = {(row["slide"], row["case"]): row for row in summary_rows(study / "out")}
    assert now["signed.png", "P1"]["stroma_percent"] != THEN["signed.png", "P1"]["stroma_percent"]
    assert now.keys() == THEN.keys()
    assert some(map(now.get, THEN), SIGNED) == some(THEN.values(), SIGNED)
    assert all(now[key]["folder"] == row["folder"] for key, row in THEN.items() if row["status"] == "ok")
    names = ["case", *SIGNED[1:]]
    assert some(rows(study / "out/cases.csv"), names) == some(rows(STORED / "out/cases.csv"), names)


@pytest.mark.parametrize("reader", [None, "Reviewer B"])
def test_each_review_opens_on_the_bed_and_the_figures_that_were_signed(study, reader):
    run_with_a_newer_model(study)
    signed = [result for result in load_results(study / "out", reader) if result.review.signed]
    assert len(signed) == (1 if reader else 6)
    for result in signed:
        shown = ReviewSession(ResultFolder(result.folder), reader).current()
        then = result.review.signed.get("mitoses") or result.review.signed["bed"]
        assert shown.figures == then
        assert (shown.bed.epithelium_mm2, shown.bed.stroma_mm2) == (then.epithelium_mm2, then.stroma_mm2)
        assert (shown.layout.bed_source, shown.mitoses.counted.sum()) == (then.bed_source, then.mitoses)
        assert shown.layout.has_tumor == (result.slide != "sparse.png")


AROUND_ALL = ((-1e4, -1e4), (1e4, -1e4), (1e4, 1e4), (-1e4, 1e4))


def test_a_drawn_bed_with_little_epithelium_gets_its_figures(study):
    (folder,) = map(ResultFolder, (study / "out").glob("sparse-*"))
    session = ReviewSession(folder)
    session.apply(Draw(kind="bed", ring_um=AROUND_ALL))
    session.apply(SignOff(part="bed", name="Reviewer A"))
    assert folder.result().reviewed_stroma_percent == pytest.approx(97.2, abs=0.05)
    assert folder.result().reviewed_reason != "no_invasive"


def test_such_a_bed_that_was_signed_without_figures_stays_so(study):
    (folder,) = map(ResultFolder, (study / "out").glob("sparse-*"))
    stored = json.loads((folder.path / "review.json").read_bytes())
    stored["actions"].insert(0, Draw(kind="bed", ring_um=AROUND_ALL).model_dump(mode="json"))
    steps = [step for step in stored["actions"] if step["kind"] != "sign"]
    unsigned = Review(actions=steps)
    for step in (step for step in stored["actions"] if step["kind"] == "sign"):
        step["seen"]["steps"] = unsigned.digest(step["part"])
    (folder.path / "review.json").write_text(json.dumps(stored))
    result = folder.result()
    assert (result.review_state, result.reviewed_reason) == ("reviewed", "no_invasive")
    assert result.reviewed_stroma_percent is ReviewSession(folder).current().figures.stroma_percent is None


def test_the_report_and_the_outlines_are_written_again_as_they_were_signed(study):
    run_with_a_newer_model(study)
    folder = folder_of(study, "signed.png", "P1")
    (folder.path / "report.html").unlink()
    refresh(folder)
    report = (folder.path / "report.html").read_text()
    assert ("76.5" in report, "83.5" in report) == (True, True)
    for name, kind in (("tissue.geojson", "Tumor bed"), ("mitoses.geojson", "Mitosis")):
        assert shapes(folder.path / name, kind) == shapes(STORED / "out" / folder.path.name / name, kind)


def test_the_lists_are_still_known_and_a_dropped_row_comes_back_signed(study):
    listed = study / "list.csv"
    text = listed.read_text().replace("slides/second.png,4,,P1", "slides/dropped.png,4,,P7")
    listed.write_text(text.replace("slides/earlier.png,4,,P2,,,North\n", ""))
    run_with_a_newer_model(study)
    reviewers = {row["slide"]: row["reviewer"] for row in summary_rows(study / "out")}
    assert "second.png" not in reviewers
    assert reviewers["dropped.png"] == reviewers["earlier.png"] == "Reviewer A"  # the other list names that


def test_a_slide_whose_file_has_changed_but_not_its_pixels_keeps_its_review(study):
    with Image.open(path := study / "slides/second.png") as image:
        image.copy().save(path, compress_level=1)
    assert run_with_a_newer_model(study)[1].reviewed_mitoses == 2


def test_remove_finds_a_damaged_result_and_spares_the_patient_whose_folder_a_failure_took(run, study):
    out, taken = study / "out", folder_of(study, "second.png", "P1").path
    failure = {
        "format_version": 2,
        "path": THEN["second.png", "P1"]["path"],
        "case": "P2",
        "status": "failed",
    }
    (taken / "failure.json").write_text(json.dumps(failure))
    (folder_of(study, "earlier.png", "P2").path / "result.json").write_text("{")
    run("remove", out, "--case", "P2", "--yes")
    assert not list(out.glob("earlier-*"))
    assert not any(b",P2," in path.read_bytes() for path in out.glob("*.csv"))
    assert rows(out / "cases.csv")[0]["grade"] == rows(STORED / "out/cases.csv")[0]["grade"] != ""


def test_verdicts_and_drawings_go_on_to_the_newer_analysis(study):
    run_with_a_newer_model(study)
    session = ReviewSession(folder_of(study, "signed.png", "P1"))
    session.apply(Withdraw(part="bed"))
    shown = session.apply(Open())
    assert shown.figures.hotspot_mm2 == 0.4
    assert {"accepted", "rejected", "added"} <= set(shown.mitoses.verdicts)
    assert not shown.bed.labels.at(np.array([(300, 2300)])).any()  # the exclusion
