"""A review outlives a killed viewer, a second tab, a new analysis and a slide that has moved."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from stored_results import store
from viewing import FIRST, MPP, SECOND, SlidePage, corners, row_of, two_clusters

from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import rebuild_tables
from mitostroma.review.log import Decide, SignOff


def test_verdicts_wait_for_a_viewer_that_hangs_or_is_killed_and_started_again(tmp_path, start, visit):
    folder = store(tmp_path, two_clusters())
    viewer = start(tmp_path / "out")
    hand = SlidePage(visit(viewer.page_of(folder))).start_counting()
    hand.has_loaded("#proposed img")
    viewer.process.send_signal(signal.SIGSTOP)
    try:
        hand.press("r", "r")
        hand.shows(banners=re.compile("does not answer.*2 verdicts are not saved"))
    finally:
        viewer.process.send_signal(signal.SIGCONT)
    hand.shows(saving="✓ Saved", running=7, banners="")

    viewer.stop(signal.SIGKILL)
    hand.press("r", "a", "r", "z")
    hand.shows(banners=re.compile("is not running.*4 verdicts are not saved"), position="Candidate 5 of 9")
    visit(start(tmp_path / "out").link)
    hand.shows(running=6, progress_text="4 of 9 candidates decided", banners="", saving="✓ Saved")
    hand.press("z")
    hand.shows(progress_text="3 of 9 candidates decided")


@pytest.mark.parametrize("are_closed", [False, True])
def test_two_tabs_keep_their_unsaved_verdicts_over_a_new_start(tmp_path, start, visit, are_closed):
    folder = store(tmp_path, two_clusters())
    viewer = start(tmp_path / "out")
    one, other = (SlidePage(visit(viewer.page_of(folder))).start_counting() for _ in range(2))
    for hand in (one, other):
        hand.has_loaded("#proposed img")
    viewer.stop(signal.SIGKILL)
    one.press("r", "r")
    other.press(*["ArrowRight"] * 4, "a", "a", "a")
    for hand in (one, other) if are_closed else ():
        hand.answers(yes=True)
        hand.page.goto("about:blank")
    hand = SlidePage(visit((viewer := start(tmp_path / "out")).page_of(folder)))
    hand.shows(progress_text="5 of 9 candidates decided", running=7, banners="", saving="")
    for hand in () if are_closed else (one, other):
        hand.shows(saving="✓ Saved", banners="")
        assert viewer.token in hand.page.get_by_role("link", name="Report").get_attribute("href")
    assert sorted(step.kind for step in folder.review().actions) == ["accept"] * 3 + ["reject"] * 2


def test_nothing_is_signed_or_dropped_while_an_outline_is_open(viewer, analyzed, visit):
    hand = SlidePage(visit(viewer.page_of(folder := analyzed())))
    hand.press("e")
    hand.click_on(*corners(700, 700, 1400, 1400))
    expect(hand.button("Sign off the bed")).to_be_disabled()
    hand.press("m")
    hand.shows(sign_bed=re.compile("open outline"), notice=re.compile("Save the open outline"))
    hint, slide = (hand.page.locator(name).bounding_box() for name in ("#hint", "#map"))
    assert hint["y"] + hint["height"] <= slide["y"]
    hand.press("Enter")
    hand.sign("bed")
    row = row_of(folder)
    assert float(row["tumor_bed_mm2"]) - float(row["reviewed_tumor_bed_mm2"]) == pytest.approx(0.49, abs=0.05)


def test_quick_clicks_all_count_but_none_before_its_picture(viewer, analyzed, visit):
    hand = SlidePage(page := visit(viewer.page_of(folder := analyzed()))).start_counting()
    hand.has_loaded("#proposed img, #crop img")
    page.locator("#accept").hover()
    for clicks in range(1, 5):  # the system takes them for a double click, a triple one and so on
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        page.wait_for_timeout(420)
    hand.shows(progress_text="4 of 9 candidates decided", saving="✓ Saved")

    page.route("**/crop?*", lambda route: None)  # unanswered
    page.reload(wait_until="domcontentloaded")
    hand.shows(position="Candidate 5 of 9")
    page.keyboard.press("a")
    hand.shows(notice=re.compile("Not decided"), position="Candidate 5 of 9")
    assert len(folder.review().actions) == 4
    page.unroute_all()
    hand.has_loaded("#crop img")
    hand.press("a")
    hand.shows(position="Candidate 6 of 9")


def test_a_drawing_waits_while_the_review_cannot_be_written(viewer, analyzed, visit):
    hand = SlidePage(visit(viewer.page_of(folder := analyzed())))
    (lock := folder.path / ".review.lock").unlink(missing_ok=True)
    lock.mkdir()
    hand.press("o", "e")
    hand.trace(corners(700, 700, 1400, 1400))
    hand.shows(banners=re.compile("cannot be saved.*1 change is not saved"))
    lock.rmdir()
    hand.shows(running=8, banners="")


def test_a_step_whose_answer_was_lost_is_taken_once(viewer, analyzed):
    seen = viewer.get(folder := analyzed(), "state").json()
    for step in ({"kind": "sign", "part": "bed", "name": "A"}, {"kind": "undo", "target": "sign"}):
        for _ in range(2):
            assert viewer.send(folder, step | {"id": step["kind"]}, seen=seen).json()["is_logged"]
    assert len(folder.review().actions) == 2


def test_a_sign_off_that_never_reached_the_tables_does_at_the_next_start(tmp_path, start):
    folder = store(tmp_path, two_clusters())
    rebuild_tables(tmp_path / "out")
    ReviewSession(folder).apply(SignOff(part="bed", name="Reviewer A"))
    assert row_of(folder)["reviewer"] == ""
    viewer = start(tmp_path / "out")
    assert "Reviewer A" in viewer.ask("/summary.csv").text
    assert "Bed signed off by Reviewer A, the mitoses not yet" in (folder.path / "report.html").read_text(
        encoding="utf-8"
    )


def test_two_tabs_undo_only_their_own_and_never_overrule_each_other_unseen(viewer, analyzed, visit):
    one = SlidePage(visit(viewer.page_of(folder := analyzed()))).start_counting()
    one.press("r")
    with one.page.expect_popup() as opened:  # it gets a copy of the tab's storage, as a duplicate does
        one.page.evaluate("window.open(location.href)")
    other = SlidePage(opened.value)
    other.page.reload()
    other.shows(position="Candidate 2 of 9")
    other.page.route("**/state?*", lambda route: route.fulfill(status=204))  # between two of its polls
    other.press("z")
    one.press("r")
    one.shows(running=7)
    other.press("a")
    other.shows(banners=re.compile("Not saved: “Mitosis” for candidate 2. Another tab has changed that"))
    assert [step.kind for step in folder.review().actions] == ["reject", "reject"]

    other.press("r")
    one.page.reload()
    one.shows(running=6)
    one.press("z")
    one.shows(running=7, notice="Undone: “Not a mitosis” for candidate 2")


def test_two_viewers_at_once_lose_no_decision(home, viewer, analyzed, start):
    folder, viewers = analyzed(), [viewer, start(home / "out")]
    points_um = [*FIRST.tolist(), *SECOND.tolist()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: viewers[at % 2].act(folder, "reject", point_um=points_um[at]), range(17)))
    assert sorted(list(step.point_um) for step in folder.review().all_of(Decide)) == sorted(points_um)


def test_a_tab_cannot_sign_what_it_has_not_shown(viewer, analyzed):
    folder = analyzed()
    seen = viewer.get(folder, "state").json()
    viewer.act(folder, "exclude", ring_um=[(0, 0), (900, 0), (900, 500)])
    reply = viewer.send(folder, {"kind": "sign", "part": "bed", "name": "Reviewer A"}, seen=seen)
    assert (reply.status_code, folder.review().sign_offs()) == (409, {})
    assert "another tab" in reply.text


def test_a_new_analysis_leaves_a_signed_result_as_it_is_until_she_opens_it(viewer, analyzed, visit):
    viewer.sign_all(folder := analyzed())
    analyzed(two_clusters((1000, 1100), shift_um=3))
    hand = SlidePage(visit(viewer.page_of(folder)))
    hand.shows(stage="Reviewed", running=9)
    assert (row_of(folder)["hotspot_count"], row_of(folder)["reviewed_hotspot_count"]) == ("10", "9")
    hand.answers(yes=True)
    hand.button("Open the new analysis").click()
    hand.shows(stage="Sign-off lapsed", running=10, progress_text="9 of 10 candidates decided", banners="")
    hand.press("z")
    hand.shows(stage="Reviewed", running=9)


def test_a_position_from_before_a_change_of_scale_is_refused(viewer, analyzed):
    seen = viewer.get(folder := analyzed(), "state").json()
    analyzed(mpp=MPP * 1.05)
    reply = viewer.send(folder, {"kind": "accept", "point_um": FIRST[0].tolist()}, seen=seen)
    assert (reply.status_code, folder.review().actions) == (409, ())


def test_the_review_goes_on_while_the_slide_is_away(viewer, analyzed, visit):
    folder = analyzed()
    slide = folder.result().path
    moved = slide.rename(slide.with_suffix(".moved"))
    hand = SlidePage(visit(viewer.page_of(folder)))
    hand.shows(banners=re.compile(f"{re.escape(str(slide))} is no longer there"))
    hand.start_counting().has_loaded("#map img, #crop img, #proposed img")
    hand.press(*"a" * 9)
    hand.sign("mitoses")
    assert row_of(folder)["reviewed_mitotic_score"] == "2"
    assert viewer.get(folder, "crop", x=3000, y=500).status_code == 404

    moved.rename(slide)
    hand.shows(banners="")
    assert viewer.get(folder, "crop", x=3000, y=500).status_code == 200


def test_a_damaged_review_is_named_and_never_overwritten(viewer, analyzed):
    seen = viewer.get(folder := analyzed(), "state").json()
    (folder.path / "review.json").write_text('{"format_version": 1, "actions": [{"ki')
    page = viewer.ask(f"/results/{folder.path.name}/", headers={"Accept": "text/html"})
    for reply in (page, viewer.send(folder, {"kind": "reject", "point_um": (900, 950)}, seen=seen)):
        assert reply.status_code == 409
        assert "review.json cannot be read" in reply.text
    assert (folder.path / "review.json").read_text().endswith('[{"ki')


def test_tables_that_cannot_be_written_are_reported_and_made_up_for(tmp_path, start):
    folder = store(tmp_path, two_clusters())
    (tmp_path / "out" / "summary.csv").mkdir()  # as unwritable as a file that a spreadsheet holds
    viewer = start(tmp_path / "out")
    state = viewer.act(folder, "sign", part="bed", name="Reviewer A")
    assert "not up to date" in state["warnings"]["exports"]
    assert viewer.ask("/summary.csv").status_code == 409

    (tmp_path / "out" / "summary.csv").rmdir()
    assert "Reviewer A" in viewer.ask("/summary.csv").text
    assert viewer.get(folder, "state").json()["warnings"] == {}


def test_a_table_that_lacks_a_sign_off_from_before_a_restart_is_not_handed_out(tmp_path, start):
    folder = store(tmp_path, two_clusters())
    rebuild_tables(tmp_path / "out")
    ReviewSession(folder).apply(SignOff(part="bed", name="Reviewer A"))
    (lock := tmp_path / "out" / ".tables.lock").unlink(missing_ok=True)
    lock.mkdir()  # so the tables can be read and not replaced, as when a spreadsheet holds them
    viewer = start(tmp_path / "out")
    refused = viewer.ask("/summary.csv")
    assert (refused.status_code, "not up to date" in refused.text) == (409, True)

    lock.rmdir()
    assert "Reviewer A" in viewer.ask("/summary.csv").text


@pytest.mark.parametrize(
    ("action", "status"),
    [
        ({"kind": "accept", "point_um": (1e9, 0)}, 422),
        ({"kind": "exclude", "ring_um": [(0, 0), (5, 5), (9, 9)]}, 422),
        ({"kind": "tubules", "points": 4}, 422),
        ({"kind": "sign", "part": "bed", "name": " "}, 422),
        ({"kind": "sign", "part": "mitoses", "name": "Reviewer A"}, 409),
        ({"kind": "pin", "point_um": (50_000, 0)}, 409),
        ("accept", 422),
    ],
)
def test_an_impossible_action_changes_nothing(viewer, first, action, status):
    assert viewer.send(first, action).status_code == status
    assert not (first.path / "review.json").exists()
