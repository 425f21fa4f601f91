"""Reviewing with keys and mouse, in a real browser."""

import re

import cv2
import made_slides
import numpy as np
import pytest
import shapely
from label_maps import cluster
from outputs import summary_rows
from playwright.sync_api import expect
from stored_results import shapes
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model
from viewing import SlidePage, corners, row_of, two_clusters

from mitostroma.measure import columns
from mitostroma.measure.findings import Findings
from mitostroma.measure.layout import Settings
from mitostroma.results.folder import ResultFolder

REVIEWED = (
    "reviewer",
    "reviewed_hotspot_count",
    "reviewed_mitotic_score",
    "tubules",
    "pleomorphism",
    "grade",
)


def test_from_the_slide_to_the_reviewed_score_in_the_summary(tmp_path, run, start, visit):
    figures_um, out = cluster(700, 700, 16, spacing_um=90), tmp_path / "out"
    rgb = made_slides.paved(np.ones((3400, 3400), bool))
    for centre_px in (2 * figures_um).astype(int).tolist():  # each lies in a nest of tumor cells
        cv2.circle(rgb, centre_px, 40, (150, 100, 175), cv2.FILLED)
    rgb = draw_figures(rgb, figures_um, 0.5)
    slide = made_slides.write_svs(tmp_path / "tumor.svs", rgb)
    models = ["--lesion-model=none", f"--tissue-model={tiny_tissue_model(tmp_path / 't')}"]
    run("analyze", slide, "-o", out, *models, f"--mitosis-model={tiny_mitosis_model(tmp_path / 'm')}")
    (automatic,) = summary_rows(out)
    folder = ResultFolder(out / automatic["folder"])
    result_json = (folder.path / "result.json").read_bytes()

    viewer = start(out)
    page = visit(viewer.link)
    page.get_by_role("link", name="Review next slide").click()
    hand = SlidePage(page)
    hand.shows(stage="Unreviewed", count=16, score=3, cutoffs="")
    hand.start_counting()
    hand.shows(position="Candidate 1 of 16", scale="20 µm")  # as at 40x
    hand.has_loaded("#map img, #crop img")
    expect(page.get_by_role("button", name="Sign off the mitoses")).to_be_disabled()

    hand.press("r", "r", "r", "r")
    hand.shows(stage="In progress", running=12, count=16, score=3, position="Candidate 5 of 16")
    hand.press("z")
    hand.shows(running=13, position="Candidate 4 of 16", notice="Undone: “Not a mitosis” for candidate 4")

    # The map now has the fourth figure at its middle.
    fourth_um = np.array(viewer.get(folder, "state").json()["spots"][0]["candidates"][3][:2])
    missed_um = fourth_um + (45, 40)  # noqa: RUF005 (an array)
    hand.press("m")
    page.mouse.click(*hand.on_screen(missed_um, fourth_um))
    hand.shows(running=14, verdict="Added mitosis")
    hand.click_on(missed_um + 7, centre_um=fourth_um)
    hand.shows(notice="That cell is counted already.", running=14)
    hand.press("Escape")
    page.locator("#proposed .tile").nth(3).click()
    hand.press(*"a" * 13)
    hand.shows(
        count=14,
        score=2,
        cutoffs=re.compile("1 more would score 3"),
        progress_text="17 of 17 candidates decided",
    )

    hand.press("Enter")
    hand.shows(position=re.compile("Near miss 1"))
    hand.press("Enter")
    hand.shows(advice=re.compile("Tubule formation: press 1, 2 or 3"))
    hand.press("3", "1")
    page.get_by_role("group", name="Nuclear pleomorphism").get_by_text("2").dblclick()
    hand.shows(grade="Grade 2", grade_sum="3 + 2 + 2 = 7 points, not signed")
    assert summary_rows(out) == [automatic]

    hand.press("Enter")
    page.keyboard.type("Reviewer A")  # letters that are also shortcuts
    hand.press("Enter", "Enter")
    expect(page.get_by_role("button", name="Sign off the mitoses")).to_be_focused()
    hand.press("Enter")
    hand.shows(stage="Reviewed")

    (row,) = summary_rows(out)
    assert [row[name] for name in REVIEWED] == ["Reviewer A", "14", "2", "3", "2", "2"]
    assert row["reviewed_stroma_percent"] == row["stroma_percent"]
    without_cells = {name for name in columns.REVIEWED if "til" not in name and "cell" not in name}
    assert {name for name in row if row[name] != automatic[name]} == {
        *REVIEWED,
        *without_cells,
        "review_state",
    }
    assert (folder.path / "result.json").read_bytes() == result_json
    points_um = shapely.get_coordinates(shapes(folder.path / "mitoses.geojson", "Mitosis")) * 0.5
    assert len(points_um) == 14
    assert np.hypot(*(points_um - missed_um).T).min() < 1

    with page.expect_popup() as opened:
        page.get_by_role("link", name="Report").click()
    expect(opened.value.locator("header")).to_contain_text("Bed and mitoses signed off by Reviewer A")
    expect(opened.value.locator(".gallery img")).to_have_count(14)
    page.get_by_role("link", name="Next to review").click()
    expect(page.locator("tbody tr")).to_contain_text("automatic 16")
    assert viewer.ask("/summary.csv").content == (out / "summary.csv").read_bytes()


def test_enter_leads_through_the_near_misses_and_a_rival_hot_spot_to_the_sign_off(viewer, analyzed, visit):
    folder = analyzed()
    hand = SlidePage(page := visit(viewer.page_of(folder))).start_counting()
    hand.press(*"rrraaaaaa")
    hand.shows(running=6, score=1, advice=re.compile("Hot spot 2 could raise the score"))
    expect(hand.button("Sign off the mitoses")).to_be_disabled()
    hand.press("Enter")
    expect(page.locator("#sheet .tile")).to_be_visible()
    hand.shows(position="Near miss 1 of 1", go_on=re.compile("Review hot spot 2"))
    hand.press("a")
    hand.shows(running=7, cutoffs="1 more would score 2", near_count="1 near miss, 1 accepted")

    hand.press("Enter", *"a" * 8)
    hand.shows(running=8, score=2, count_unit="in 2 mm², hot spot 2")
    hand.button("Hot spot 1").click()
    hand.press("n", "Enter", "Enter")  # past the grade
    expect(page.get_by_label("Your name")).to_be_focused()
    hand.button("Sign off the mitoses").click()  # without a name
    expect(page.locator("#name:invalid")).to_be_visible()
    hand.sign("mitoses")
    row = row_of(folder)
    assert (row["reviewed_hotspot_count"], row["reviewed_stroma_percent"]) == ("8", "")


def test_a_held_key_or_a_double_click_decides_one_candidate_and_clear_has_a_button(viewer, analyzed, visit):
    hand = SlidePage(visit(viewer.page_of(analyzed()))).start_counting()
    hand.has_loaded("#proposed img, #crop img")
    for _ in range(5):
        hand.page.keyboard.down("r")
    hand.page.locator("#reject").dblclick()
    hand.press("ArrowLeft")
    hand.shows(running=7, progress_text="2 of 9 candidates decided", position="Candidate 2 of 9")
    hand.button("Clear").click()
    hand.shows(running=8, position="Candidate 2 of 9")


def test_no_slip_changes_a_sign_off_and_a_withdrawal_can_be_undone(viewer, analyzed, visit):
    folder = analyzed()
    hand = SlidePage(page := visit(viewer.page_of(folder))).start_counting()
    hand.press(*"a" * 9)
    page.get_by_label("Your name").fill("Reviewer A")
    hand.button("Sign off the mitoses").dblclick()
    hand.shows(count_state="Signed off")
    hand.answers(yes=False)
    hand.press("ArrowLeft", "r", "a")
    hand.shows(count_state="Signed off", running=9)

    hand.button("Withdraw the sign-off of the mitoses").dblclick()
    hand.shows(count_state="Not signed")
    assert row_of(folder)["reviewer"] == ""
    hand.press("z")
    hand.shows(count_state="Signed off", notice="Undone: withdrawing the sign-off of the mitoses")
    assert row_of(folder)["reviewed_hotspot_count"] == "9"

    hand.answers(yes=True)
    page.get_by_role("group", name="Tubule formation").get_by_text("1").click()
    hand.shows(stage="Sign-off lapsed")
    page.locator("#sign-mitoses").get_by_text("Dismiss").click()
    hand.shows(stage="In progress")
    kinds = [step.kind for step in folder.review().actions[9:]]
    assert kinds == ["sign", "withdraw", "undo", "tubules", "withdraw"]


def test_drawing_removing_and_taking_that_back(viewer, analyzed, visit):
    folder = analyzed()
    hand = SlidePage(page := visit(viewer.page_of(folder)))
    hand.shows(running=9, stroma="24.5 %", bed_state="Automatic")
    hand.press("o", "e")
    hand.trace([(2000, 300), (2500, 800), (3000, 1300)])
    hand.shows(notice=re.compile("encloses nothing"))
    hand.press("z")
    hand.trace(corners(700, 700, 1400, 1400))
    hand.shows(running=8, drawn="Exclusion 1Remove")
    assert float(page.locator("#bed-area").inner_text().split()[0]) == pytest.approx(11.16 - 0.49, abs=0.05)

    hand.press("e")
    hand.click_on((2000, 300), (3000, 300))
    hand.press("Control+z", "Control+z", "Control+z")
    hand.click_on(*corners(2000, 300, 2600, 900), (2000, 300))
    expect(page.locator("#map .drawing-name")).to_have_text(["Exclusion 1", "Exclusion 2"])
    hand.button("Remove Exclusion 1").hover()
    expect(page.locator("#map .lit")).to_have_count(1)
    hand.button("Remove Exclusion 1").dblclick()
    hand.shows(running=9, drawn="Exclusion 2Remove")
    hand.press("z")
    hand.shows(running=8, drawn="Exclusion 1RemoveExclusion 2Remove", notice="Undone: removing “Exclusion 1”")
    hand.press("Shift+Z")
    hand.shows(running=9, drawn="Exclusion 2Remove", notice="Redone: removing “Exclusion 1”")

    hand.press("b")
    hand.click_on((3050, 100), (5350, 100))
    hand.drag([(3000, 1500), (2500, 1500), (2000, 1500)])  # which moves the slide, and saves nothing
    hand.press("o")
    hand.click_on((5350, 1900), (3050, 1900))
    hand.press("Enter")
    hand.shows(running=8, bed_state="Corrected")
    hand.sign("bed")
    row = row_of(folder)
    assert float(row["reviewed_stroma_percent"]) == pytest.approx(100 * 554 / 2300, abs=0.5)
    assert (row["bed_source"], row["hotspot_count"], row["reviewed_hotspot_count"]) == ("automatic", "9", "")
    (bed,) = shapes(folder.path / "tissue.geojson", "Tumor bed")
    assert np.multiply(bed.bounds, 3.7) == pytest.approx((3050, 100, 5350, 1900), abs=25)


def test_when_the_pin_moves_no_key_decides_a_candidate_that_the_slide_does_not_show(viewer, analyzed, visit):
    folder = analyzed()
    hand = SlidePage(visit(viewer.page_of(folder))).start_counting()
    hand.press("o", "p")
    hand.click_on((2800, 1000))
    hand.shows(running=0, score=1, spots=re.compile("^Hot spot 3pinned.*Hot spot 1.*Hot spot 2"))
    hand.button("Unpin").click()
    hand.shows(running=9, advice=re.compile("There are candidates to decide"))
    hand.press("r", "Enter")
    hand.shows(position="Candidate 1 of 9", scale="200 µm")
    viewer.act(folder, "pin", point_um=(4500, 950))
    hand.shows(running=8)
    hand.press("r", "Enter", "r")
    hand.shows(running=7)
    assert [step.kind for step in folder.review().actions] == ["pin", "pin", "pin", "reject"]


def test_a_slide_without_a_bed_is_closed_with_a_verdict(viewer, analyzed, visit):
    folder = analyzed(two_clusters(region_um=shapely.box(0, 0, 2800, 2000)))
    hand = SlidePage(page := visit(viewer.page_of(folder)))
    hand.press("o", "b")
    hand.trace(corners(3200, 200, 5200, 1800))
    hand.shows(count="–", score="–", stroma="–", bed_notes=re.compile("beyond what was analyzed"))
    hand.press("Enter")
    page.keyboard.type("Reviewer A")
    hand.press("Enter")
    expect(hand.button("No invasive tumor")).to_be_focused()
    hand.button("Not assessable").click()
    expect(page.locator("#reason:invalid")).to_be_visible()
    page.get_by_label("Reason").fill("<b>folded</b>, a rim")
    hand.button("Not assessable").click()
    hand.shows(stage="Reviewed", advice=re.compile("Not assessable: <b>folded</b>, a rim"))
    assert row_of(folder)["reason"] == "not_assessable"
    report = viewer.get(folder, "report.html").text
    assert "Not assessable" in report
    assert "hot spot" not in report.lower()


def test_the_viewer_and_the_report_tell_one_story_until_the_hot_spot_is_decided(viewer, analyzed, visit):
    result = (folder := analyzed(two_clusters(false_per_mm2=5))).result()
    assert (result.hotspot_count, result.hotspot_estimate, result.mitotic_score) == (9, 6, 1)
    card = visit(viewer.page_of(folder, "report.html")).locator(".cards div").first
    expect(card).to_contain_text(
        f"{result.score_range} 9 detected in the hot spot of 2 mm²; estimated true count 6"
    )
    hand = SlidePage(visit(viewer.page_of(folder))).start_counting()
    for keys in ("", "raaaaaaa"):
        hand.press(*keys)
        hand.shows(count=9, score=result.score_range, estimate="Estimated true count6", cutoffs="")
    hand.press("a")
    hand.shows(count=8, score=2, score_kind="mitotic score")
    expect(hand.page.locator("#estimate")).to_be_hidden()


def test_each_layer_changes_the_picture(viewer, analyzed, visit):
    hand = SlidePage(page := visit(viewer.page_of(analyzed())))
    hand.press("o")

    def picture():
        hand.has_loaded("#map img")
        return page.screenshot(clip=page.locator("#map").bounding_box() | {"height": 480})

    assert picture() == picture()
    for name in ("Tissue map", "Tumor bed", "Stroma field", "Hot spot", "Mitoses", "Density"):
        before = picture()
        page.locator("#layers").get_by_role("checkbox", name=name).click()
        assert picture() != before, name


def test_a_slide_without_a_search_for_mitoses_needs_only_its_bed_signed(viewer, analyzed, visit):
    folder = analyzed(Findings(two_clusters().labels, None), settings=Settings(only="tissue"))
    hand = SlidePage(visit(viewer.page_of(folder)))
    hand.shows(notes=re.compile("not searched for"))
    hand.sign("bed")
    hand.shows(stage="Reviewed")
    assert float(row_of(folder)["reviewed_stroma_percent"]) == pytest.approx(25, abs=0.6)


def test_a_score_that_an_earlier_release_withheld_is_no_number(viewer, analyzed, visit):
    folder = analyzed()
    withheld = {
        "mitotic_score": None,
        "hotspot_estimate": None,
        "mitotic_score_low": 1,
        "mitotic_score_high": 3,
    }
    folder.save_result(folder.result().model_copy(update=withheld | {"reason": "uncertain"}))
    SlidePage(visit(viewer.page_of(folder))).shows(count=9, score="–", score_kind="could be 1, 2 or 3")
    viewer.sign_all(folder)
    assert (row_of(folder)["reason"], row_of(folder)["reviewed_mitotic_score"]) == ("", "2")
