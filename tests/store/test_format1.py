"""What the first release stored opens whole. `format1` and `format1-result` are never edited."""

import itertools
import json
import shutil
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from outputs import summary_rows
from stored_results import rows
from tiny_models import tiny_tissue_model

from mitostroma import analyze, load_results
from mitostroma.measure import layout
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import rebuild_tables
from mitostroma.review.log import Open

STORED = Path(__file__).with_name("format1")
THEN = {row["slide"]: row for row in summary_rows(STORED / "out")}
SIGNED = ["reviewer", *(name for name in THEN["signed.jpg"] if "reviewed_" in name), "tubules", "grade"]


class Killed(BaseException):
    pass


@pytest.fixture
def study(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "study", copy_function=shutil.copy))


def run_again(study, **changes):
    models = {"tissue_model": study / "models/tissue", "mitosis_model": study / "models/mitosis"}
    options = models | {"lesion_model": None, "hotspot_area": 0.2, "workers": 1} | changes
    return analyze(study / "list.csv", study / "out", **options)


def columns(table, names):
    return {row["slide"]: [row[name] for name in names] for row in table}


def test_the_tables_are_rebuilt_with_every_figure(study):
    rebuild_tables(study / "out")
    names = [name for name in THEN["signed.jpg"] if name != "notes"]
    assert columns(summary_rows(study / "out"), names) == columns(THEN.values(), names)
    then, now = (rows(folder / "out" / "cases.csv") for folder in (STORED, study))
    for old, new in zip(then, now, strict=True):
        assert {name: new[name] for name in old if name != "notes"} | {"notes": old["notes"]} == old
    by_slide = {result.slide: result for result in load_results(study / "out")}
    assert [by_slide[name].reviewed_mitoses for name in ("region.jpg", "tma.jpg [B-1]")] == [1, 2]
    assert (by_slide["lapsed.jpg"].review.stage, by_slide["glass.jpg"].reason) == ("lapsed", "no_tissue")


def test_signed_numbers_do_not_depend_on_how_this_release_measures(study, monkeypatch):
    def halved(labels, *_, cut_bed=layout.cut_bed):
        return cut_bed(labels, shapely.box(0, 0, 130, 2000))

    monkeypatch.setattr(layout, "cut_bed", halved)
    rebuild_tables(study / "out")
    assert columns(summary_rows(study / "out"), SIGNED) == columns(THEN.values(), SIGNED)


def test_numbers_that_were_stored_for_another_state_of_the_review_are_not_taken(study):
    path = study / "out" / THEN["signed.jpg"]["folder"] / "review.json"
    stored = json.loads(path.read_bytes())
    path.write_text(json.dumps(stored | {"actions": stored["actions"][1:]}))  # the exclusion is undone
    result = ResultFolder(path.parent).result()
    assert (result.reviewed_stroma_percent, result.review.stage) == (None, "lapsed")


def test_an_old_review_that_is_restored_after_a_new_analysis_opens_on_its_own(study):
    run_again(study)
    folder = ResultFolder(study / "out" / THEN["signed.jpg"]["folder"])
    shutil.copy(folder.path / "before-upgrade/review.json", folder.path)
    assert (folder.result().grade, folder.result().review.is_of_earlier_analysis) == (3, True)
    shutil.rmtree(folder.path / "signed")
    assert (folder.result().review.signed, folder.result().review.stage) == ({}, "lapsed")


def test_reading_writes_nothing_and_the_upgrade_keeps_the_old_reviews(study):
    def files():
        return {path: path.read_bytes() for path in study.rglob("*") if path.is_file()}

    before = files()
    reviewers = {result.slide: result.reviewer or "" for result in load_results(study / "out")}
    assert reviewers == {slide: row["reviewer"] for slide, row in THEN.items()}
    assert files() == before
    run_again(study)
    reviews = [path for path in before if path.name == "review.json"]
    assert [(path.parent / "before-upgrade/review.json").read_bytes() for path in reviews] == [
        before[path] for path in reviews
    ]
    assert [json.loads(path.read_bytes())["format_version"] for path in reviews] == [3] * 4


def test_a_single_result_with_every_kind_of_step(tmp_path):
    folder = ResultFolder(Path(shutil.copytree(STORED.with_name("format1-result"), tmp_path / "stored")))
    result = folder.result()
    assert (result.mitoses, result.stroma_percent) == (3, 25)
    assert (result.reviewer, result.reviewed_mitoses, result.tubules) == ("Reviewer A", 2, 3)
    assert result.reviewed_stroma_percent == pytest.approx(100 / 3, abs=0.01)


def test_signed_rows_keep_their_figures_under_newer_models_in_a_moved_study(study, tmp_path):
    run_again(study, tissue_model=tiny_tissue_model(tmp_path / "newer", mpp=2, max_mpp=4), hotspot_area=0.1)
    now = summary_rows(study / "out")
    assert len(now) == len(THEN)
    then = THEN | {"glass.jpg": THEN["glass.jpg"] | {"folder": ""}}  # a failure has none any more
    assert columns(now, ["folder", *SIGNED]) == columns(then.values(), ["folder", *SIGNED])
    assert all(row["path"].startswith(str(study)) for row in now)

    session = ReviewSession(ResultFolder(study / "out" / THEN["signed.jpg"]["folder"]))
    assert session.current().figures.hotspot_mm2 == 0.2
    assert session.apply(Open()).figures.hotspot_mm2 == 0.1
    assert (session.current().mitoses.verdicts == "rejected").sum() == 2


def test_a_signed_slide_is_known_after_a_renaming_but_not_after_a_new_scan(study):
    (study / "slides/signed.jpg").rename(study / "slides/other.jpg")
    (study / "list.csv").write_text((study / "list.csv").read_text().replace("signed.jpg", "other.jpg"))
    shifted = np.roll(cv2.imread(str(study / "slides/region.jpg")), 2, axis=0)
    cv2.imwrite(str(study / "slides/region.jpg"), shifted)
    reviewers = {result.slide: result.reviewer for result in run_again(study)}
    assert (reviewers["other.jpg"], reviewers["region.jpg"]) == ("Reviewer A", None)


def test_a_kill_at_any_step_of_the_upgrade_loses_nothing(tmp_path, monkeypatch):
    replace, folder = Path.replace, THEN["signed.jpg"]["folder"]
    for allowed in itertools.count():
        study = tmp_path / str(allowed)
        for part in ("models", "slides", f"out/{folder}"):
            shutil.copytree(STORED / part, study / part)
        (study / "list.csv").write_text("image,mpp,case\nslides/signed.jpg,2,P1")
        steps = itertools.count()

        def until_killed(path, target, steps=steps, allowed=allowed):
            if next(steps) >= allowed:
                raise Killed
            return replace(path, target)

        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "replace", until_killed)
            run_again(study)
            break
        run_again(study)
        assert columns(summary_rows(study / "out"), SIGNED) == columns([THEN["signed.jpg"]], SIGNED)
        assert ReviewSession(ResultFolder(study / "out" / folder)).current().figures.hotspot_count == 4
    assert allowed > 10
