"""Cases with cells, and with a slide that the models cannot read, in the tables and in a study."""

import pytest
from label_maps import STROMA, canvas, findings_of, inflamed
from shapely import box
from stored_results import rows, store

from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import rebuild_tables
from mitostroma.review.log import Draw, ReviewError, SignOff

WHOLE = box(0, 0, 2000, 2000)


def only_case(tmp_path):
    rebuild_tables(tmp_path / "out")
    (row,) = rows(tmp_path / "out/cases.csv")
    return row


def sign_bed(folder, *bounds_um):
    session = ReviewSession(folder)
    if bounds_um:
        session.apply(Draw(kind="bed", ring_um=list(box(*bounds_um).exterior.coords)))
    session.apply(SignOff(part="bed", name="Reviewer A"))


def test_a_case_pools_its_sums_over_the_slides_that_have_cells(tmp_path):
    whole, half, plain = (
        store(tmp_path, inflamed(**{"region_um": WHOLE} | others), f"{at}.png", case="P1")
        for at, others in enumerate([{}, {"region_um": box(0, 0, 2000, 1000)}, {"cells": None}])
    )
    row = only_case(tmp_path)
    names = "til_percent", "til_per_mm2", "tumor_cell_percent", "mitotic_index"
    assert [float(row[name]) for name in names] == pytest.approx([25 / 3, 5000 / 3, 200 / 3, 4 / 3], abs=1e-3)
    assert "Cells were counted in 2 of 3 results." in row["notes"]
    sign_bed(whole, 0, 1000, 2000, 2000)
    sign_bed(half)
    sign_bed(plain)
    assert [float(only_case(tmp_path)[f"reviewed_{name}"]) for name in names[:3]] == [6.25, 1250, 66.667]
    assert [row["reviewed_til_percent"] for row in rows(tmp_path / "out/summary.csv")] == ["0.0", "12.5", ""]


def test_a_study_compares_tils_with_a_reference_and_says_how_they_were_measured(run, tmp_path):
    for case, bottom_um in (("P1", 1000), ("P2", 2000)):
        store(tmp_path, inflamed(region_um=box(0, 0, 2000, bottom_um)), f"{case}.png", case=case)
    (glass := tmp_path / "glass.csv").write_text("case,til_percent,mitotic_index\nP1,10 %,2\nP2,5,1\n")
    run("study", tmp_path / "out", "--reference", glass)
    found = rows(tmp_path / "out/agreement.csv")
    bias = {row["figure"]: float(row["value"]) for row in found if row["statistic"] == "bias"}
    assert bias == {"til_percent": 1.875, "mitotic_index": 0}
    assert "at an assumed 50 µm² each" in (tmp_path / "out/study.html").read_text(encoding="utf-8")


def test_a_case_with_an_unfamiliar_slide_is_not_free_of_tumor_until_a_reader_says_so(tmp_path):
    store(tmp_path, findings_of(canvas(800, 800, STROMA)), "scar.png", case="P1")
    odd = store(tmp_path, inflamed(is_unfamiliar=True), "odd.png", case="P1")
    row = only_case(tmp_path)
    assert (row["reason"], row["tumor_bed_mm2"]) == ("unfamiliar", "")
    assert "in no measurement of the bed: scar.png." in row["notes"]
    assert "may hold tumor and are in no automatic measurement: odd.png." in row["notes"]
    with pytest.raises(ReviewError, match="Draw its bed"):
        sign_bed(odd)
    ReviewSession(odd).apply(SignOff(part="slide", verdict="no_invasive", name="Reviewer A"))
    assert only_case(tmp_path)["reason"] == "no_invasive"


def test_reviewed_measurements_of_a_case_wait_for_its_unfamiliar_slide(tmp_path):
    sign_bed(store(tmp_path, inflamed(region_um=WHOLE), "usual.png", case="P1"))
    odd = store(tmp_path, inflamed(is_unfamiliar=True), "odd.png", case="P1")
    row = only_case(tmp_path)
    assert (row["stroma_percent"], row["reviewed_stroma_percent"]) == ("50.0", "")
    assert "cannot read" in row["notes"]
    sign_bed(odd, 0, 0, 500, 2000)
    assert only_case(tmp_path)["reviewed_stroma_percent"] == "40.0"
