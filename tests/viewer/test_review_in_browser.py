"""Reviewing with keys and mouse, in a real browser."""

import json
import re

import made_slides
import numpy as np
import pytest
import shapely
from label_maps import cluster
from outputs import summary_rows
from playwright.sync_api import expect
from stored_results import shapes, store
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model
from viewing import FIRST, SIZE_UM, SlidePage, row_of, two_clusters

from mitostroma import figures
from mitostroma.cohort import rebuild_tables
from mitostroma.measurement import Findings, Settings
from mitostroma.store import Result, ResultFolder

CENTRE_UM = np.divide(SIZE_UM, 2)
REVIEWED = (
    "reviewer",
    "reviewed_hotspot_count",
    "reviewed_mitotic_score",
    "tubules",
    "pleomorphism",
    "grade",
)


def corners(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def test_from_the_slide_to_the_reviewed_score_in_the_summary(tmp_path, run, start, visit):
    figures_um, out = cluster(700, 700, 16, spacing_um=90), tmp_path / "out"
    rgb = draw_figures(made_slides.paved(np.ones((3400, 3400), bool)), figures_um, 0.5)
    slide = made_slides.write_svs(tmp_path / "tumor.svs", rgb)
    models = [f"--tissue-model={tiny_tissue_model(tmp_path / 't')}"]
    run("analyze", slide, "-o", out, *models, f"--mitosis-model={tiny_mitosis_model(tmp_path / 'm')}")
    (automatic,) = summary_rows(out)
    folder = ResultFolder(out / automatic["folder"])
    result_json = (folder.path / "result.json").read_bytes()

    viewer = start(out)
    page = visit(viewer.link)
    page.get_by_role("link", name="Review next slide").click()
    hand = SlidePage(page)
    hand.shows(stage="Unreviewed", count=16, score=3, cutoffs="2 fewer would score 2")
    hand.has_loaded("#map img, #crop img")
    expect(page.get_by_role("button", name="Sign off the mitoses")).to_be_disabled()

    hand.press("r", "r", "r", "r")
    hand.shows(stage="In progress", count=12, score=2, position="Figure 5 of 16")
    hand.press("z")
    hand.shows(count=13, position="Figure 4 of 16")

    # The map now has the fourth figure at its middle.
    fourth_um = np.array(viewer.get(folder, "state").json()["spots"][0]["figures"][3][:2])
    missed_um = fourth_um + (45, 40)  # noqa: RUF005 (an array)
    hand.press("m")
    page.mouse.click(*hand.on_screen(missed_um, fourth_um))
    hand.shows(count=14, verdict="Added mitosis")
    hand.press("Escape")
    page.locator("#proposed .tile").nth(3).click()
    hand.press(*"a" * 13)
    hand.shows(count=14, score=2, progress_text="17 of 17 figures decided")

    page.get_by_role("group", name="Tubule formation").get_by_text("3").click()
    page.get_by_role("group", name="Nuclear pleomorphism").get_by_text("2").click()
    hand.shows(grade="Grade 2", grade_sum="3 + 2 + 2 = 7 points, provisional")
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
    assert {name for name in row if row[name] != automatic[name]} == {*REVIEWED, *figures.REVIEWED}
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


def test_the_best_reviewed_hot_spot_counts_and_a_near_miss_only_if_accepted(viewer, analyzed, visit):
    folder = analyzed()
    hand = SlidePage(visit(viewer.page_of(folder)))
    hand.press(*"rrraaaaaa")
    hand.shows(count=6, score=1, advice=re.compile("Hot spot 2 has a provisional 8.*raise the score to 2"))
    hand.page.get_by_role("button", name="Look at the near misses").click()
    hand.shows(position="Near miss 1 of 1")
    hand.press("a")
    hand.shows(count=7, cutoffs="1 more would score 2")

    hand.press("Enter", *"a" * 8)
    hand.shows(count=8, score=2, count_unit="in 2 mm², hot spot 2")
    hand.page.get_by_role("button", name="Sign off the mitoses").click()  # without a name
    expect(hand.page.locator("#name:invalid")).to_be_visible()
    hand.sign("mitoses")
    row = row_of(folder)
    assert (row["reviewed_hotspot_count"], row["reviewed_stroma_percent"]) == ("8", "")

    hand.page.get_by_role("button", name="Withdraw the sign-off of the mitoses").click()
    hand.shows(count_state="Not signed")
    assert row_of(folder)["reviewer"] == ""


def test_a_held_key_decides_one_figure(viewer, analyzed, visit):
    hand = SlidePage(visit(viewer.page_of(analyzed())))
    for _ in range(5):
        hand.page.keyboard.down("r")
    hand.press("ArrowRight")
    hand.shows(count=8, progress_text="1 of 9 figures decided", position="Figure 3 of 9")


def test_excluding_drawing_the_bed_and_pinning(viewer, analyzed, visit):
    folder = analyzed()
    hand = SlidePage(page := visit(viewer.page_of(folder)))
    hand.shows(count=9, stroma="24.7 %", bed_state="Automatic")

    hand.press("e")
    hand.drag_around(corners(700, 700, 1400, 1400), CENTRE_UM)
    hand.shows(count=8, drawn=re.compile("Excluded region 1"))
    assert float(page.locator("#bed-area").inner_text().split()[0]) == pytest.approx(11.2 - 0.49, abs=0.05)
    page.get_by_role("button", name="Remove").click()
    hand.shows(count=9, drawn="")

    hand.press("p")
    page.mouse.click(*hand.on_screen((2800, 1000), CENTRE_UM))
    hand.shows(count=0, score=1, spots=re.compile("^Pinned hot spot"))
    page.get_by_role("button", name="Unpin").click()
    hand.shows(count=9)

    hand.press("b")
    for corner in corners(3050, 100, 5350, 1900):
        page.mouse.click(*hand.on_screen(corner, CENTRE_UM))
    hand.press("Enter")
    hand.shows(count=8, bed_state="Drawn")
    hand.sign("bed")
    row = row_of(folder)
    assert float(row["reviewed_stroma_percent"]) == pytest.approx(100 * 554 / 2300, abs=0.5)
    assert (row["bed_source"], row["hotspot_count"], row["reviewed_hotspot_count"]) == ("automatic", "9", "")
    (bed,) = shapes(folder.path / "tissue.geojson", "Tumor bed")
    assert np.multiply(bed.bounds, 3.7) == pytest.approx((3050, 100, 5350, 1900), abs=25)


def test_a_bed_beyond_what_was_analyzed_says_so_and_counts_nothing(viewer, analyzed, visit):
    folder = analyzed(two_clusters(region_um=shapely.box(0, 0, 2800, 2000)))
    hand = SlidePage(visit(viewer.page_of(folder)))
    hand.press("b")
    hand.drag_around(corners(3200, 200, 5200, 1800), CENTRE_UM)
    hand.shows(count="–", score="–", stroma="–", bed_notes=re.compile("beyond what was analyzed"))
    hand.press("z")
    hand.shows(count=9)


def test_each_layer_changes_the_picture(viewer, analyzed, visit):
    hand = SlidePage(page := visit(viewer.page_of(analyzed())))
    beside_switches = page.locator("#map").bounding_box()
    beside_switches["width"] = page.locator("#layers").bounding_box()["x"] - 1

    def picture():
        hand.has_loaded("#map img")
        return page.screenshot(clip=beside_switches)

    assert picture() == picture()
    for name in ("Tissue map", "Tumor bed", "Stroma field", "Hot spot", "Mitoses", "Density"):
        before = picture()
        page.locator("#layers").get_by_label(name).click()
        assert picture() != before, name


def test_a_slide_without_a_search_for_mitoses_needs_only_its_bed_signed(viewer, analyzed, visit):
    folder = analyzed(Findings(two_clusters().labels, None), settings=Settings(only="tissue"))
    hand = SlidePage(visit(viewer.page_of(folder)))
    hand.shows(advice=re.compile("not searched for"))
    hand.sign("bed")
    hand.shows(stage="Reviewed")
    assert float(row_of(folder)["reviewed_stroma_percent"]) == pytest.approx(25, abs=0.5)


def test_the_cohort_sorts_filters_and_keeps_names_as_text(tmp_path, start, visit):
    name, out = '<img src=x onerror="document.title=1">&amp;{{7}}.png', tmp_path / "out"
    odd = store(tmp_path, two_clusters(), name, case="<b>case</b>")
    store(tmp_path, two_clusters(FIRST + 15), "high.png")
    broken = ResultFolder(out / "broken-0123456789")
    broken.save_failure(
        Result(path=tmp_path / "broken.svs", folder=broken.path, status="failed", error="<i>damaged</i>")
    )
    rebuild_tables(out)
    viewer = start(out)
    viewer.sign_all(odd)
    viewer.act(odd, "sign", part="bed", name="<script>name</script>")

    page = visit(viewer.link)
    names = page.locator("tbody tr:visible .name")
    for order in ([name, "high.png", "broken.svs"], ["high.png", name, "broken.svs"]):  # 9 and 18 figures
        page.get_by_role("button", name="Hot spot").click()
        assert [cell.get_attribute("data-sort") for cell in names.all()] == order
    for group, shown in {"To review 1": "high.png", "Failed 1": "broken.svs", "Reviewed 1": name}.items():
        page.get_by_role("button", name=group).click()
        expect(names).to_have_text([shown])
    for text in ("<b>case</b>", "<i>damaged</i>", "<script>name</script>"):
        expect(page.locator("table")).to_contain_text(text)
    scores = page.get_by_role("img", name="Slides by Mitotic score").locator("title").all_text_contents()
    assert scores[1:] == ["2: 1 signed off, 0 automatic", "3: 0 signed off, 1 automatic"]

    page.get_by_role("link", name=name).click()
    SlidePage(page).shows(sign_bed=re.compile("<script>name</script>"))
    expect(page.locator("h1")).to_have_text(name)
    page.goto(viewer.page_of(odd, "report.html"))
    expect(page.locator("h1")).to_have_text(name)
    assert (
        json.loads((odd.path / "review.json").read_text())["actions"][-1]["name"] == "<script>name</script>"
    )
