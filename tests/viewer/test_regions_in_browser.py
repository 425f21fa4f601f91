"""Putting in what the lesion model left out, and taking out what it did not."""

import re
from dataclasses import replace

import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect
from stored_results import rows
from studies import MPP, coarse_models, picture, sign_all
from viewing import FIRST, SlidePage, corners, row_of, two_clusters

from mitostroma import analyze
from mitostroma.classes import Lesion
from mitostroma.measure.bed import cut_bed
from mitostroma.measure.tumor_cells import LesionRegion, Lesions
from mitostroma.results.folder import ResultFolder
from mitostroma.review.log import Draw

IN_SITU = shapely.box(500, 500, 1500, 1500) - shapely.box(600, 600, 800, 800)  # around the first hot spot
INSIDE_UM = 1300, 700


def with_in_situ(**others):
    findings = two_clusters(**others)
    invasive = cut_bed(findings.labels, shapely.box(0, 0, 5600, 2000) - IN_SITU).labels
    return replace(findings, lesions=Lesions((LesionRegion(Lesion.IN_SITU, IN_SITU),), invasive))


def test_a_click_puts_a_region_in_or_takes_it_out_but_no_stray_one(viewer, analyzed, visit):
    folder = analyzed(with_in_situ())
    hand = SlidePage(page := visit(viewer.page_of(folder)))
    hand.press("o")
    hand.click_on(INSIDE_UM)
    hand.shows(count=9, drawn="Invasive 1Remove")
    (drawn,) = folder.review().all_of(Draw)
    assert (drawn.kind, drawn.shape_um.area) == ("invasive", pytest.approx(IN_SITU.area))
    hand.click_on(INSIDE_UM)
    hand.shows(count=8, drawn="")

    hand.sign("bed")
    with page.expect_event("dialog") as asked:
        hand.click_on(INSIDE_UM)
    asked.value.dismiss()
    hand.button("Withdraw the sign-off of the bed").click()
    hand.shows(bed_state="Automatic")
    page.mouse.dblclick(*hand.on_screen(INSIDE_UM, (2800, 1000)))  # which zooms
    page.wait_for_timeout(1000)

    hand.press("o", "g")
    hand.trace(corners(4200, 600, 5000, 1400))
    hand.shows(count=0, drawn="Benign 2Remove")
    kinds = [step.kind for step in folder.review().actions]
    assert kinds == ["invasive", "remove", "sign", "withdraw", "benign"]


def test_in_a_users_own_bed_a_region_is_only_suspected_until_it_is_clicked(viewer, analyzed, visit):
    folder = analyzed(with_in_situ(region_um=shapely.box(0, 0, 5600, 2000)))
    hand = SlidePage(page := visit(viewer.page_of(folder)))
    hand.press("o")
    page.mouse.move(*hand.on_screen(INSIDE_UM, (2800, 1000)))
    hand.shows(count=9, hint_text="In situ: suspected, and in your bed. Click to take it out.")
    hand.click_on(INSIDE_UM)
    hand.shows(count=8, drawn="In situ 1Remove", bed_notes="")


def test_a_carcinoma_that_the_reader_outlines_is_searched_and_enters_its_case(tmp_path, start, visit):
    Image.fromarray(picture(1)).save(tmp_path / "dense.png")
    Image.fromarray(picture(1, nest_px=16, size_px=(400, 400))).save(tmp_path / "sparse.png")
    (tmp_path / "list.csv").write_text(f"image,mpp,case\ndense.png,{MPP},P1\nsparse.png,{MPP},P1")
    dense, sparse = analyze(tmp_path / "list.csv", out := tmp_path / "out", **coarse_models(tmp_path))
    assert sparse.reason == "no_invasive"
    sign_all(dense.folder)
    hand = SlidePage(visit(start(out).page_of(folder := ResultFolder(sparse.folder))))
    hand.press("b")
    with folder.lock():  # for which the search waits
        hand.trace(corners(300, 300, 1300, 1300), (800, 800))
        hand.shows(banners=re.compile("^Searching for mitoses"), saving="✓ Saved", count="–")
        expect(hand.button("Sign off the bed")).to_be_disabled()
    hand.shows(banners="", count=1)
    hand.start_counting().press("a")
    for part in ("bed", "mitoses"):
        hand.sign(part)

    row, (case,) = row_of(folder), rows(out / "cases.csv")
    stroma_mm2 = 1 - 3.14 * (16 * MPP / 1000) ** 2
    assert float(row["reviewed_stroma_percent"]) == pytest.approx(100 * stroma_mm2, abs=0.5)
    pooled = 100 * (dense.stroma_mm2 + stroma_mm2) / (dense.tumor_bed_mm2 + 1)
    assert float(case["reviewed_stroma_percent"]) == pytest.approx(pooled, abs=1)
    assert (row["reason"], case["review_state"], case["reviewed_mitoses"]) == ("no_field", "reviewed", "2")
    assert "invasive" not in row["notes"] + case["notes"]


def test_a_bed_that_cannot_be_searched_is_no_full_review(viewer, analyzed, visit):
    findings = two_clusters(searched_um=shapely.box(0, 0, 2800, 2000))
    outside = shapely.box(2700, 0, 5600, 2000)
    lesions = Lesions(
        (LesionRegion(Lesion.BENIGN, outside),),
        cut_bed(findings.labels, shapely.box(0, 0, 2700, 2000)).labels,
    )
    folder = analyzed(replace(findings, lesions=lesions), case="Unsearched")  # by a detector that is gone
    viewer.act(folder, "accept", point_um=FIRST[0].tolist())
    hand = SlidePage(visit(viewer.page_of(folder)))
    viewer.act(folder, "bed", ring_um=corners(0, 0, 5600, 2000))
    hand.shows(banners=re.compile("cannot be searched. The mitosis model has changed"), count="–")
    expect(hand.button("Sign off the mitoses")).to_be_disabled()
    hand.sign("bed")
    hand.shows(stage="In progress")
    (case,) = [row for row in rows(folder.path.parent / "cases.csv") if row["case"] == "Unsearched"]
    for row in (row_of(folder), case):
        assert (row["review_state"], row["reviewed_mitoses"], row["reviewed_hotspot_count"]) == (
            "partial",
            "",
            "",
        )
        assert float(row["reviewed_stroma_percent"]) == pytest.approx(25, abs=0.6)
