"""A result and its review follow the slide's content and the region, wherever the file goes."""

import os
import shutil

import made_slides
import numpy as np
import pytest
import shapely
from made_regions import write_regions
from outputs import public_files, summary_rows
from stored_results import rows
from tiny_models import draw_in_epithelium

from mitostroma import analyze, load_results
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Decide, SignOff

FIGURES_UM = [(50, 50), (128, 128), (200, 60)]
SHAPES = {
    "left": ("Tumor", shapely.box(0, 0, 320, 512)),
    "corner": ("Tumor", shapely.box(400, 400, 512, 512)),
    "duct": ("DCIS", shapely.box(340, 60, 480, 200)),
}


def write_slide(path, seed=0, shift_px=0):
    rgb = draw_in_epithelium(made_slides.tissue(512, 512, seed=seed), FIGURES_UM, 0.5)
    return made_slides.write_svs(path, np.roll(rgb, shift_px, axis=1))


def write_list(folder, *lines, header="image,case"):
    (folder / "list.csv").write_text("\n".join([header, *lines]))
    return folder / "list.csv"


def sign(result):
    """Reject one figure and accept the others."""
    session = ReviewSession(ResultFolder(result.folder))
    found = session.current()
    for index, point_um in enumerate(found.mitoses.points_um[found.spots[0].candidates].tolist()):
        session.apply(Decide(kind="accept" if index else "reject", point_um=point_um))
    for part in ("bed", "mitoses"):
        session.apply(SignOff(part=part, name="Reviewer A"))


def counts(results):
    return [(result.slide, result.mitoses, result.reviewed_mitoses) for result in results]


@pytest.fixture
def study(tmp_path, tiny):
    """Two patients, the first of them signed."""
    home = tmp_path / "study"
    home.mkdir()
    for seed, name in enumerate(("a.svs", "b.svs")):
        write_slide(home / name, seed)
    listed = write_list(home, "a.svs,P1", "b.svs,P2")
    sign(analyze(listed, home / "out", **tiny)[0])
    analyze(listed, home / "out", **tiny)
    return home


def test_a_copy_of_the_project_gives_the_same_tables_with_no_network_run(study, tiny, blocks_run):
    copy = shutil.copytree(study, study.with_name("copy"), copy_function=shutil.copy)
    analyze(copy / "list.csv", copy / "out", **tiny)
    assert not blocks_run
    for table in ("summary.csv", "cases.csv"):
        assert (copy / "out" / table).read_text() == (study / "out" / table).read_text().replace(
            str(study), str(copy)
        )
    assert rows(copy / "out" / "cases.csv")[0]["reviewed_mitoses"] == "2"


@pytest.mark.parametrize("name", ["a.svs", "renamed.svs", "archive/a.svs"])
@pytest.mark.parametrize("is_listed", [True, False])
def test_a_signed_slide_may_be_touched_renamed_or_moved(study, tiny, blocks_run, name, is_listed):
    (study / "archive").mkdir()
    moved = (study / "a.svs").rename(study / name)
    os.utime(moved, (1e9, 1e9))
    analyze(write_list(study, f"{name},P1", "b.svs,P2") if is_listed else moved, study / "out", **tiny)
    assert not blocks_run
    assert {row["path"]: row["reviewed_mitoses"] for row in summary_rows(study / "out")} == {
        str(moved): "2",
        str(study / "b.svs"): "",
    }


def test_two_slides_that_swap_names_keep_their_own_reviews(study, tiny):
    for old, new in (("a.svs", "c.svs"), ("b.svs", "a.svs"), ("c.svs", "b.svs")):
        (study / old).rename(study / new)
    analyze(study / "list.csv", study / "out", **tiny)
    assert counts(load_results(str(study / "out"))) == [("a.svs", 3, None), ("b.svs", 3, 2)]


def test_one_slide_under_two_names_is_counted_once_and_says_so(study, tiny, blocks_run):
    shutil.copy(study / "a.svs", study / "again.svs")
    listed = write_list(study, "again.svs,P1", "a.svs,P1")
    for _ in range(2):
        assert counts(analyze(listed, study / "out", **tiny)) == [("again.svs", 3, None), ("a.svs", 3, 2)]
    (case,) = rows(study / "out" / "cases.csv")
    assert (case["slides"], case["mitoses"], case["reviewed_mitoses"]) == ("1", "3", "2")
    assert "counted once: again.svs" in case["notes"]
    assert "The same slide as again.svs" in summary_rows(study / "out")[0]["notes"]
    assert not blocks_run


def test_a_new_scan_at_the_same_path_is_another_slide(study, tiny):
    old_scan = (study / "a.svs").read_bytes()
    write_slide(study / "a.svs", shift_px=40)
    new = analyze(study / "list.csv", study / "out", **tiny)[0]
    assert counts(load_results(study / "out")) == [("a.svs", 3, None), ("b.svs", 3, None)]
    assert ReviewSession(ResultFolder(new.folder)).current().figures.mitoses == 3
    (study / "a.svs").write_bytes(old_scan)
    assert analyze(study / "list.csv", study / "out", **tiny)[0].reviewed_mitoses == 2


def test_a_slide_that_is_away_for_one_run_keeps_its_review(study, tiny):
    away = (study / "a.svs").rename(study.with_name("away"))
    analyze(study / "list.csv", study / "out", **tiny)
    now = [(row["reviewed_mitoses"], "not found" in row["error"]) for row in summary_rows(study / "out")]
    assert now == [("2", True), ("", False)]
    away.rename(study / "a.svs")
    analyze(study / "list.csv", study / "out", **tiny)
    assert counts(load_results(study / "out")) == [("a.svs", 3, 2), ("b.svs", 3, None)]


def test_later_regions_replace_earlier_ones_and_run_no_network(study, tiny, blocks_run):
    roi = write_regions(study / "dcis.geojson", {"duct": SHAPES["duct"]})
    listed = write_list(study, f"b.svs,P2,{roi.name}", header="image,case,roi")
    analyze(listed, study / "out", exclude_class="DCIS", **tiny)
    assert [row["mitoses"] for row in rows(study / "out" / "cases.csv")] == ["2"]
    listed = write_list(study, f"b.svs,P2,{roi.name}", "b.svs,P2,", header="image,case,roi")
    analyze(listed, study / "out", exclude_class="DCIS", hotspot_area=1, **tiny)
    assert sorted(row["mitoses"] for row in summary_rows(study / "out")) == ["2", "3"]
    assert not blocks_run


def test_no_review_is_lost_or_applied_to_another_region(tmp_path, tiny):
    slide, roi = write_slide(tmp_path / "a.svs"), write_regions(tmp_path / "a.geojson", SHAPES)

    def run(roi_class, **options):
        analyze(slide, tmp_path / "out", roi=roi, roi_class=roi_class, **options, **tiny)
        return load_results(tmp_path / "out")

    sign(run("Tumor")[0])
    duct = run("DCIS")
    assert counts(duct) == [("a.svs", 1, None)]
    sign(duct[0])
    assert counts(run("Tumor", per_region=True)) == [("a.svs [corner]", 0, None), ("a.svs [left]", 2, None)]
    assert counts(run("DCIS")) == [("a.svs", 1, 0)]
    write_regions(roi, SHAPES | {"left": ("Tumor", shapely.box(0, 0, 300, 480))})
    assert counts(run("Tumor")) == [("a.svs", 2, 1)]
    assert "earlier analysis" in summary_rows(tmp_path / "out")[0]["notes"]


def test_a_larger_region_searches_only_the_new_tissue(core, tiny, unbroken, tmp_path, blocks_run):
    roi = write_regions(tmp_path / "a.geojson", {"start": ("Tumor", shapely.box(0, 0, 1500, 256))})
    assert analyze(core, tmp_path / "out", roi=roi, **tiny)[0].mitoses == 4
    first = len(blocks_run)
    analyze(core, tmp_path / "out", **tiny)
    assert 0 < first < len(blocks_run) == len(set(blocks_run))
    assert public_files(tmp_path / "out") == unbroken


def test_a_deleted_row_leaves_the_tables_but_other_inputs_stay(study, tiny):
    analyze(write_slide(study / "c.svs", 2), study / "out", **tiny)
    moved = study.rename(study.with_name("moved"))
    analyze(write_list(moved, "b.svs,P2"), moved / "out", **tiny)
    assert [row["slide"] for row in summary_rows(moved / "out")] == ["b.svs", "c.svs"]
    assert [row["case"] for row in rows(moved / "out" / "cases.csv")] == ["P2"]
    assert analyze(write_list(moved, "a.svs,P1"), moved / "out", **tiny)[0].reviewed_mitoses == 2


def test_an_excluded_row_is_counted_with_its_reason(run, study, tiny_options):
    listed = write_list(
        study, "a.svs,P1,withdrew", "b.svs,P2,", "absent.svs,P3,no block", header="image,case,exclude"
    )
    assert "2 excluded" in run("analyze", listed, "-o", study / "out", *tiny_options).stdout
    cases = rows(study / "out" / "cases.csv")
    assert [(row["reason"], row["mitoses"]) for row in cases] == [
        ("excluded", ""),
        ("too_small", "3"),
        ("excluded", ""),
    ]
    assert summary_rows(study / "out")[0]["notes"] == "Excluded: withdrew."


def test_remove_deletes_all_of_one_case_after_confirmation(run, study, tiny):
    out = study / "out"
    write_slide(study / "a.svs", shift_px=40)
    analyze(study / "list.csv", out, **tiny)
    before = sorted(out.rglob("*"))
    run("remove", out, "--case", "P1", input="n\n", status=1)
    assert "P9" in run("remove", out, "--case", "P9", "--yes", status=2).stderr
    assert sorted(out.rglob("*")) == before
    run("remove", out, "--case", "p1", input="y\n")
    assert [row["case"] for row in summary_rows(out)] == ["P2"]
    assert [path.name[:2] for path in out.glob("*-*")] == ["b-"]
    assert len(list(out.glob(".findings/*"))) == 1
    assert not any(b"a.svs" in path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert (study / "a.svs").exists()


@pytest.mark.parametrize("shards", [("0/2", "1/2"), ("2/2", "1/2")])
def test_shards_together_give_the_whole_list(study, tiny, shards):
    assert [len(analyze(study / "list.csv", study / "parts", shard=shard, **tiny)) for shard in shards] == [
        1,
        1,
    ]
    analyze(study / "list.csv", study / "whole", **tiny)
    assert public_files(study / "parts") == public_files(study / "whole")
