"""Ordinary slips with lists and files change, move or delete no patient's figures, or the run says so."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import cv2
import made_slides
import numpy as np
import pytest
import shapely
import tifffile
from made_regions import write_regions
from outputs import summary_rows
from PIL import Image
from stored_results import rows
from studies import MPP, coarse_models, picture, sign_all

from mitostroma import analyze, load_results
from mitostroma.analysis import Progress, batch, placing
from mitostroma.analysis import slide as one_slide
from mitostroma.errors import MitostromaError
from mitostroma.results.folder import ResultFolder
from mitostroma.results.removal import remove_case
from mitostroma.viewer.cohort import groups
from mitostroma.viewer.opened import OpenResult

# The real command, killed as it is about to delete or replace its n-th file.
KILLED_REMOVE = """
import os, sys
from mitostroma.cli import main
nth = int(sys.argv.pop(1))
def watch(event, arguments):
    global nth
    if event in ("os.remove", "os.rename", "os.rmdir") and (nth := nth - 1) == 0:
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
main()
"""


class Study:
    def __init__(self, home):
        self.home, self.out, self.options = home, home / "out", coarse_models(home / "models")

    def write(self, name, rgb):
        return made_slides.write_image(self.home / name, rgb)

    def run(self, *lines, name="list.csv", header="image,case", **options):
        """Write a list and run it."""
        (self.home / name).write_text("\n".join([f"mpp,{header}", *(f"{MPP},{line}" for line in lines)]))
        return analyze(self.home / name, self.out, **self.options | options)

    def command(self, *inputs):
        options = [
            part for key, value in self.options.items() for part in (f"--{key.replace('_', '-')}", value)
        ]
        return ["analyze", *inputs, "-o", self.out, *options]

    def cases(self, column="grade"):
        return {row["case"]: row[column] for row in rows(self.out / "cases.csv")}

    def files(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}


LIST = ("a.png,P1", "b.png,P1", "c.png,P2")


@pytest.fixture
def study(tmp_path):
    """P1 has two signed slides that score 3 and 1, and P2 has one that scores 2."""
    made = Study(tmp_path)
    for name, mitoses, nest_px in (("a.png", 3, 70), ("b.png", 0, 62), ("c.png", 1, 66)):
        made.write(name, picture(mitoses, nest_px))
    for result in made.run(*LIST):
        sign_all(result.folder)
    assert made.cases() == {"P1": "3", "P2": "2"}
    return made


@pytest.mark.parametrize("name", ["list.csv", "other.csv"])
@pytest.mark.parametrize("has_new_file", [False, True])
def test_remove_spares_the_patient_whose_slide_was_at_that_path(run, study, name, has_new_file):
    away = (study.home / "a.png").rename(study.home / "away")
    if has_new_file:
        study.write("a.png", picture(2, 70))
    study.run("a.png,P5", *LIST[1:], name=name)
    run("remove", study.out, "--case", "P5", "--yes")
    if name != "list.csv" or not has_new_file:
        assert study.cases() == {"P1": "3", "P2": "2"}
    away.replace(study.home / "a.png")
    study.run(*LIST)
    assert study.cases() == {"P1": "3", "P2": "2"}


@pytest.mark.parametrize("fault", ["missing", "cut short", "glass"])
def test_a_slide_that_fails_now_takes_nothing_away(run, study, fault):
    path, stroma = study.home / "a.png", study.cases("reviewed_stroma_percent")
    content = path.read_bytes()
    path.unlink()
    if fault != "missing":
        path.write_bytes(content[:200]) if fault == "cut short" else study.write(
            "a.png", made_slides.glass(99, 99)
        )
    run(*study.command(study.home / "list.csv"), status=1)
    assert (study.cases(), study.cases("reviewed_stroma_percent")) == ({"P1": "3", "P2": "2"}, stroma)
    assert [bool(row["error"]) for row in summary_rows(study.out)] == [True, False, False]
    assert "latest failed: a.png" in study.cases("notes")["P1"]
    path.write_bytes(content)
    study.run(*LIST)
    assert [row["error"] for row in summary_rows(study.out)] == [""] * 3


@pytest.mark.parametrize("missing", ["P1/a.png", "P1"])
def test_a_slide_that_is_missing_from_a_listed_folder_stays_until_it_is_excluded(study, caplog, missing):
    (study.home / "P1").mkdir()
    for name in ("a.png", "b.png"):
        (study.home / name).rename(study.home / "P1" / name)
    study.run("P1,P1", "c.png,P2")
    (study.home / missing).rename(study.home / "away")
    study.run("P1,P1", "c.png,P2")
    assert (study.cases("mitoses")["P1"], study.cases()["P1"]) == ("3", "" if missing == "P1" else "3")
    assert "Missing, but kept until a row excludes it: a.png of case P1" in caplog.text
    if missing != "P1":
        study.run("P1/a.png,P1,wrong block", "P1,P1,", header="image,case,exclude")
        assert study.cases("reviewed_mitoses") == {"P1": "0"}


def test_a_missing_region_file_takes_nothing_away(study):
    (roi := study.home / "regions").mkdir()
    for name in "abc":
        write_regions(roi / f"{name}.json", {"all": ("Tumor", shapely.box(0, 0, 160, 160))})
    for result in study.run(*LIST, roi=roi):
        sign_all(result.folder)
    (roi / "a.json").unlink()
    assert "no region file" in study.run(*LIST, roi=roi)[0].error
    assert study.cases() == {"P1": "3", "P2": "2"}
    assert [bool(row["error"]) for row in summary_rows(study.out)] == [True, False, False]


def test_a_missing_file_that_the_list_spells_in_capitals_takes_nothing_away(study):
    study.run("A.PNG,P1", *LIST[1:])
    (study.home / "a.png").unlink()
    study.run("A.PNG,P1", *LIST[1:])
    assert study.cases() == {"P1": "3", "P2": "2"}


def test_a_study_that_moves_with_a_file_missing_keeps_its_figures(study, tmp_path_factory):
    moved = Study(shutil.copytree(study.home, tmp_path_factory.mktemp("elsewhere") / "study"))
    (moved.home / "a.png").unlink()
    moved.run(*LIST)
    assert (moved.cases(), len(summary_rows(moved.out))) == ({"P1": "3", "P2": "2"}, 3)


@pytest.mark.parametrize("named", ["a.png", "."])
def test_a_slide_that_is_named_without_its_list_is_analyzed_as_the_list_has_it(study, blocks_run, named):
    write_regions(
        study.home / "c.json",
        {"top": ("Tumor", shapely.box(0, 0, 160, 120)), "x": ("Fat", shapely.box(0, 130, 9, 160))},
    )
    study.run(
        "a.png,P1,,North",
        "b.png,P1,,North",
        "c.png,P2,c.json,South",
        header="image,case,roi,site",
        roi_class="Tumor",
    )
    before = [(study.out / table).read_text() for table in ("summary.csv", "cases.csv")]
    results = analyze(study.home / named, study.out, **study.options)
    assert (results[0].case, results[0].grade) == ("P1", 3)
    assert [(study.out / table).read_text() for table in ("summary.csv", "cases.csv")] == before
    assert not blocks_run


def test_a_file_that_was_moved_over_another_takes_nothing_away_without_a_list(study):
    (study.home / "c.png").replace(study.home / "a.png")
    analyze(study.home, study.out, **study.options)
    assert study.cases() == {"P1": "3", "P2": "2"}


def test_a_region_or_a_list_without_cases_changes_no_case(study):
    before = study.cases("reviewed_stroma_percent")
    roi = write_regions(study.home / "a.json", {"top": ("Tumor", shapely.box(0, 0, 160, 80))})
    assert analyze(study.home / "a.png", study.out, roi=roi, mpp=MPP, **study.options)[0].case is None
    study.run("a.png", "c.png", name="names.csv", header="image")
    assert study.cases("reviewed_stroma_percent") == before
    study.run(*LIST[:2], "c.png,")
    assert study.cases() == {"P1": "3"}


@pytest.mark.parametrize("is_one_call", [False, True])
def test_a_slide_stays_until_no_list_names_it(study, is_one_call):
    if is_one_call:
        shutil.copy(study.home / "list.csv", study.home / "other.csv")
        analyze([study.home / "list.csv", study.home / "other.csv"], study.out, **study.options)
    else:
        study.run(*LIST, name="other.csv")
    study.run(*LIST[:2])
    assert study.cases() == {"P1": "3", "P2": "2"}
    study.run(*LIST[:2], name="other.csv")
    assert study.cases() == {"P1": "3"}


def test_two_lists_give_two_regions_of_one_slide_to_two_patients(run, study):
    study.write("both.png", np.hstack([picture(2), picture(1)]))
    for case, left in (("P7", 0), ("P8", 160)):
        write_regions(study.home / f"{case}.json", {"own": ("Tumor", shapely.box(left, 0, left + 160, 160))})
        sign_all(
            study.run(f"both.png,{case},{case}.json", name=f"{case}.csv", header="image,case,roi")[0].folder
        )
    assert study.cases("reviewed_mitoses") == {"P1": "3", "P2": "1", "P7": "2", "P8": "1"}
    run("remove", study.out, "--case", "P8", "--yes")
    assert study.cases("reviewed_mitoses") == {"P1": "3", "P2": "1", "P7": "2"}


def test_the_run_says_what_a_copy_of_the_list_changes_and_what_it_lacks(run, study):
    (study.home / "copy.csv").write_text(f"image,case,mpp\nb.png,P1,{MPP}\nc.png,P3,{MPP}")
    said = run(*study.command(study.home / "copy.csv")).stderr
    assert "Moved from case P2 to case P3: c.png." in said
    assert "Not in copy.csv, but kept because of list.csv: a.png of case P1." in said
    assert study.cases() == {"P1": "3", "P3": "2"}
    (study.home / "list.csv").write_text(f"image,case,mpp\nb.png,P1,{MPP}")
    assert "Left case P1 and the tables: a.png." in run(*study.command(study.home / "list.csv")).stderr


def test_a_case_with_a_failed_slide_is_not_reviewed_until_that_is_excluded(study):
    study.run(*LIST, "lost.png,P1")
    assert study.cases() == {"P1": "", "P2": "2"}
    assert next(groups(load_results(study.out), is_blind=False)).stage == "failed"
    study.run(*LIST, "lost.png,P1,no block", header="image,case,exclude")
    assert study.cases() == {"P1": "3", "P2": "2"}


def test_a_case_is_not_reviewed_while_a_slide_waits_for_its_shard_or_lacks_its_count(study):
    study.write("d.png", picture(2, 66))
    study.run(*LIST, "d.png,P2", shard="1/4")
    assert (study.cases()["P2"], summary_rows(study.out)[-1]["status"]) == ("", "pending")
    study.run(*LIST, "d.png,P2", only="tissue")
    assert study.cases() == {"P1": "3", "P2": ""}


def test_a_damaged_review_empties_its_case_and_does_not_lower_it(study):
    (load_results(study.out)[0].folder / "review.json").write_text("{")
    study.run(*LIST)
    assert study.cases() == {"P1": "", "P2": "2"}


def test_a_lost_roster_costs_no_review_and_a_damaged_one_is_named(study):
    roster = study.out / "roster.jsonl"
    with roster.open("ab") as file:
        file.write(b'{"format_version": 3, "rows": [{"pa')  # as a kill leaves it
    study.run(*LIST[:2], "c.png,P3")
    assert study.cases() == {"P1": "3", "P3": "2"}
    roster.write_text("?\n")
    with pytest.raises(MitostromaError, match=r"roster\.jsonl cannot be read.*run your lists again"):
        study.run(*LIST)
    roster.unlink()
    study.run(*LIST)
    assert (study.cases(), len(summary_rows(study.out))) == ({"P1": "3", "P2": "2"}, 3)


def holds(study, word):
    return [path for path, content in study.files().items() if word in content or word.decode() in path.name]


@pytest.mark.parametrize("nth", [1, 6, 17, 27])
def test_a_removal_that_is_killed_is_finished_by_the_next(run, study, nth):
    arguments = ["remove", str(study.out), "--case", "P1", "--yes"]
    others = {path: content for path, content in study.files().items() if path.parent.name.startswith("c-")}
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_REMOVE, str(nth), *arguments], capture_output=True, check=False
    )
    assert killed.returncode == -signal.SIGKILL
    run(*arguments)
    assert not holds(study, b"a.png") + holds(study, b'"P1"') + list(study.out.glob("[ab]-*"))
    assert others.items() <= study.files().items()
    assert (study.cases(), len(list(study.out.glob(".findings/*")))) == ({"P2": "2"}, 1)


def test_remove_takes_a_damaged_result_and_names_one_that_could_be_anybodys(run, study):
    (load_results(study.out)[0].folder / "result.json").write_text("{")
    (stray := study.out / "copied-0123456789").mkdir()
    (stray / "result.json").write_text("{")
    assert "but left copied-0123456789" in run("remove", study.out, "--case", "P1", "--yes", status=1).stderr
    assert (list(study.out.glob("[ab]-*")), stray.exists()) == ([], True)


def test_remove_follows_a_slide_that_was_given_to_another_case(run, study):
    write_regions(study.home / "c.json", {"top": ("Tumor", shapely.box(0, 0, 160, 80))})
    for case in ("P2", "P3"):
        study.run(*LIST[:2], f"c.png,{case},c.json", header="image,case,roi")
    run("remove", study.out, "--case", "P2", "--yes", status=2)
    run("remove", study.out, "--case", "P3", "--yes")
    assert not holds(study, b"c.png")


def test_an_open_viewer_brings_nothing_of_a_removed_patient_back(study):
    opened = OpenResult(ResultFolder(load_results(study.out)[0].folder), None)
    assert not isinstance(opened.slide(), str)
    remove_case(study.out, "P1")
    opened.crop((100, 100))
    assert not list(study.out.glob("[ab]-*"))


def test_remove_is_refused_beside_a_run(run, study):
    class Removing(Progress):
        def input_finished(self, entry):
            if entry.path.name == "a.png":
                said.append(run("remove", study.out, "--case", "P2", "--yes", status=1).stderr)

    said = []
    study.run(*LIST, progress=Removing())
    assert "Nothing was removed" in said[0]
    assert study.cases() == {"P1": "3", "P2": "2"}


CORES_PX = [(125 + 200 * column, 125 + 200 * row) for row in range(3) for column in range(3)]
GRID, ARRAY = "T1,T2,T3\nT4,T5,T6\nT7,T8,T9\n", {"header": "image,tma_map"}


@pytest.fixture
def array(tmp_path):
    made, rgb = Study(tmp_path), made_slides.glass(650, 650)
    is_core = cv2.circle(np.zeros((160, 160), np.uint8), (80, 80), 75, 1, -1) > 0
    for at, (x, y) in enumerate(CORES_PX):
        rgb[y - 80 : y + 80, x - 80 : x + 80][is_core] = picture(at % 4)[is_core]
    made.write("tma.png", rgb)
    (tmp_path / "map.csv").write_text(GRID)
    made.run("tma.png,map.csv", **ARRAY)
    assert list(made.cases("mitoses").values()) == list("012301230")
    return made


@pytest.mark.parametrize("name", ["tma.png", "map.csv"])
def test_an_arrays_patients_stay_when_its_slide_or_map_is_missing(array, name):
    before = array.cases("mitoses")
    (array.home / name).unlink()
    assert array.run("tma.png,map.csv", **ARRAY)[0].status == "failed"
    assert (array.cases("mitoses"), len(summary_rows(array.out))) == (before, 9)


def test_the_patients_of_an_array_that_never_ran_are_counted_as_failed(study):
    (study.home / "map.csv").write_text("P1,T2\nT3,(liver)")
    study.run("tma.png,map.csv", name="arrays.csv", **ARRAY)
    assert study.cases() == {"P1": "", "P2": "2", "T2": "", "T3": ""}


def test_a_patient_withdraws_from_an_array_as_remove_advises(run, array):
    others = {case: count for case, count in array.cases("mitoses").items() if case != "T5"}
    assert "write (withdrawn)" in run("remove", array.out, "--case", "T5", "--yes").stdout
    assert not list(array.out.glob("*.jpg"))
    for cell, has_failed in (("", True), ("(withdrawn)", False)):
        (array.home / "map.csv").write_text(GRID.replace("T5", cell))
        assert ("(withdrawn)" in (array.run("tma.png,map.csv", **ARRAY)[0].error or "")) == has_failed
        assert array.cases("mitoses") == others
    assert not holds(array, b'"T5"')
    rgb = np.asarray(Image.open(next(array.out.glob("*-array.jpg"))), int)
    is_stained = rgb[..., 0] - rgb[..., 1] > 30
    left, middle, right = map(np.mean, np.array_split(np.array_split(is_stained, 3)[1], 3, axis=1))
    assert middle < 0.005 < 0.2 < min(left, right)


def write_tiff(path, rgb, label=None):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(rgb, tile=(64, 64), metadata=None)
        if label is not None:
            tiff.write(label, description="label 1", metadata=None)


@pytest.mark.parametrize("name", ["d.tif", "anonymous.tif"])
def test_a_slide_without_its_label_is_the_same_slide(run, study, name):
    write_tiff(study.home / "d.tif", picture(2, 69), label=made_slides.glass(40, 40))
    sign_all(study.run(*LIST, "d.tif,P3")[-1].folder)
    signed = study.run(*LIST, "d.tif,P3")[-1].review
    (study.home / "d.tif").unlink()
    write_tiff(study.home / name, picture(2, 69))
    result = study.run(*LIST, f"{name},P3")[-1]
    assert (result.grade, result.review, len(summary_rows(study.out))) == (3, signed, 4)
    run("remove", study.out, "--case", "P3", "--yes")
    assert len(list(study.out.glob(".findings/*"))) == 3


@pytest.mark.parametrize(
    ("module", "step"), [(placing, "pixels_of"), (one_slide, "place"), (one_slide, "publish")]
)
def test_nothing_is_kept_of_a_slide_that_is_overwritten_while_it_is_read(study, monkeypatch, module, step):
    def overwriting(*arguments):
        write_tiff(study.home / "d.tif", picture(0, 75))
        return original(*arguments)

    original = getattr(module, step)
    write_tiff(study.home / "d.tif", picture(3, 68))
    clean = study.run("d.tif,P3", name="d.csv")[0]
    shutil.rmtree(study.out)
    with monkeypatch.context() as patch:
        patch.setattr(module, step, overwriting)
        assert "changed while it was read" in study.run("d.tif,P3", name="d.csv")[0].error
    assert study.cases("stroma_percent") == {"P3": ""}
    write_tiff(study.home / "d.tif", picture(3, 68))
    again = study.run("d.tif,P3", name="d.csv")[0]
    assert (again.measurements, again.pixels) == (clean.measurements, clean.pixels)


def test_a_slide_that_is_overwritten_while_it_is_reported_keeps_its_earlier_result(study, monkeypatch):
    def overwriting(*arguments, publish=one_slide.publish):
        write_tiff(study.home / "d.tif", picture(0, 75))
        return publish(*arguments)

    write_tiff(study.home / "d.tif", picture(3, 68))
    study.run("d.tif,P3", name="d.csv")
    monkeypatch.setattr(one_slide, "publish", overwriting)
    assert "changed while it was read" in study.run("d.tif,P3", name="d.csv", hotspot_area=0.2)[0].error
    assert (study.cases("mitoses")["P3"], study.cases("hotspot_mm2")["P3"]) == ("3", "0.14")


def test_a_table_that_a_spreadsheet_holds_stops_no_batch(study, monkeypatch, caplog):
    def held(path, target, replace=Path.replace):
        if Path(target).name == "summary.csv":
            tried.set()
            raise PermissionError(13, "The file is open in another program", os.fspath(target))
        return replace(path, target)

    class Slow(Progress):
        def input_finished(self, entry):
            assert tried.wait(60)

    tried = threading.Event()
    study.write("d.png", picture(2, 66))
    monkeypatch.setattr(batch, "TABLES_EVERY_S", 0)
    monkeypatch.setattr(Path, "replace", held)
    with pytest.raises(MitostromaError, match="close its tables"):
        study.run(*LIST, "d.png,P3", progress=Slow())
    assert "Close it in other programs" in caplog.text
    assert study.cases("mitoses") == {"P1": "3", "P2": "1", "P3": "2"}
