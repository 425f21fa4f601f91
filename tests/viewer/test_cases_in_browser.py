"""The first page: the cases, their figures, and the way from one slide to the next."""

import pytest
from playwright.sync_api import expect
from stored_results import store, store_failure
from viewing import FIRST, SlidePage, Viewer, corners, two_clusters

from mitostroma.results.tables import rebuild_tables

ODD = '<img src=x onerror="document.title=1">&amp;{{7}}.png'


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("cases")
    odd, closed = (store(home, two_clusters(), name, case="<b>P1</b>") for name in (ODD, "closed.png"))
    store(home, two_clusters(FIRST[:3] + 15), "mid-a.png", case="P2")
    store(home, two_clusters(FIRST + 15), "high-a.png", case="P3")
    redrawn = store(home, two_clusters(), "redrawn.png")
    store_failure(home / "out", home / "broken.svs", status="failed", error="<i>damaged</i>")
    store_failure(home / "out", home / "left.svs", status="skipped", notes=("No consent.",))
    rebuild_tables(home / "out")
    viewer = Viewer(home / "out", "--no-browser")
    for kind in ("tubules", "pleomorphism"):
        viewer.act(odd, kind, points=3)
    viewer.sign_all(odd)
    viewer.act(closed, "sign", part="slide", verdict="no_invasive", name="<script>name</script>")
    viewer.act(redrawn, "bed", ring_um=corners(3000, 0, 5600, 2000))
    viewer.act(redrawn, "sign", part="bed", name="Reviewer A")
    yield viewer
    viewer.stop()


def test_each_case_shows_its_figures_grade_and_state_and_names_stay_text(study, visit):
    page = visit(study.link)
    titles = [title.strip() for title in page.locator("thead th").all_text_contents()]

    def cell(row, title):
        name = page.locator(f".name[data-sort='{row}']")
        return page.locator("tr", has=name).locator("td").nth(titles.index(title))

    for row, title, text in [
        ("<b>P1</b>", "Review", "Reviewed2 of 2 done"),
        ("<b>P1</b>", "Mitoses in the bed", "17 partly checked automatic 34"),
        ("<b>P1</b>", "Grade", "3"),
        ("<b>P1</b>", "Mitoses in the hot spot", "9 in 2 mm²"),
        ("P3", "Case and slide", "P3 · high-a.png"),
        ("P3", "Mitotic score", "3"),
        ("closed.png", "Review", "ReviewedNo invasive tumor · <script>name</script>"),
        ("closed.png", "Mitotic score", "– automatic 2"),
        ("redrawn.png", "Mitoses in the hot spot", "– automatic 9"),  # those lie outside the signed bed
        ("broken.svs", "Tumor bed, mm²", "<i>damaged</i>"),
        ("left.svs", "Tumor bed, mm²", "No consent."),
    ]:
        expect(cell(row, title)).to_have_text(text)
    scores = page.get_by_role("img", name="Cases by Mitotic score").locator("..").get_attribute("title")
    assert scores.splitlines()[1:] == ["2: 1 signed off, 1 automatic", "3: 0 signed off, 1 automatic"]
    expect(cell("<b>P1</b>", "Mitoses in the bed").locator(".signed")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"] == 1280
    page.set_viewport_size({"width": 1280, "height": 300})
    page.locator("tr.slide").last.scroll_into_view_if_needed()
    expect(page.get_by_role("button", name="Mitotic score")).to_be_in_viewport()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download cases.csv").click()
    assert "P3" in download.value.path().read_text(encoding="utf-8-sig")

    page.get_by_role("link", name=ODD).click()
    expect(page.locator("h1")).to_have_text(ODD)
    page.goto(study.origin + page.get_by_role("link", name="Report").get_attribute("href"))
    expect(page.locator("h1")).to_have_text(ODD)


def test_review_next_follows_the_search_and_the_order_which_survive_going_back(study, visit):
    page = visit(study.link)
    names = page.locator("tr.slide:visible .name > a")
    page.get_by_role("button", name="To review 3").click()
    expect(names).to_have_text(["mid-a.png", "high-a.png", "redrawn.png"])
    page.get_by_role("searchbox").fill("-A.")
    for _ in range(2):
        page.get_by_role("button", name="Mitoses in the hot spot").click()
    page.get_by_role("link", name="Review next slide").click()
    for name in ("high-a.png", "mid-a.png", "high-a.png"):
        expect(page.locator("h1")).to_have_text(name)
        SlidePage(page)
        page.get_by_role("link", name="Next to review").click()
    expect(page.locator("h1")).to_have_text("mid-a.png")
    page.get_by_role("link", name="All slides").click()
    expect(names).to_have_text(["high-a.png", "mid-a.png"])
    expect(page.get_by_role("searchbox")).to_have_value("-A.")
