import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, STROMA, canvas, cluster, findings_of, paint
from stored_results import rows, shapes, store

from mitostroma.measure.layout import Settings
from mitostroma.report.exports import refresh
from mitostroma.results.crops import candidate_crops
from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import load_results, readers, rebuild_tables
from mitostroma.review.log import Cancel, Decide, Draw, Enter, Open, Pin, ReviewError, SignOff, Withdraw

LABELS = paint(canvas(8000, 2000, EPITHELIUM), 0, 1700, 8000, 1900, STROMA)
FIRST, SECOND, THIRD, FOURTH = (cluster(x, 900, n) for x, n in ((800, 16), (3000, 9), (5100, 5), (7300, 4)))
NEAR_MISS = (850, 800)


def findings(*more, shift_um=0, labels=LABELS, **others):
    points_um = np.vstack([NEAR_MISS, FIRST, SECOND, THIRD, FOURTH, *more]) + shift_um
    return findings_of(labels, points_um, [0.4] + [0.9] * (len(points_um) - 1), **others)


def decide(session, kind, points_um):
    return [
        session.apply(Decide(kind=kind, point_um=point)) for point in np.reshape(points_um, (-1, 2)).tolist()
    ][-1]


def sign(session, part="mitoses", name="Reviewer A"):
    return session.apply(SignOff(part=part, name=name))


def draw(session, kind, *bounds_um):
    return session.apply(Draw(kind=kind, ring_um=list(shapely.box(*bounds_um).exterior.coords)))


def undo(session, place=-1):
    steps = [step for step in session.current().review.in_force() if not isinstance(step, Cancel)]
    return session.apply(Cancel(kind="undo", target=steps[place].id))


def summary(session):
    refresh(session.folder, session)
    return rows(session.folder.path.parent / "summary.csv")[0]


@pytest.fixture
def session(tmp_path):
    folder = store(tmp_path, findings())
    rebuild_tables(folder.path.parent)
    return ReviewSession(folder)


def test_three_spots_are_offered_and_the_best_reviewed_one_is_taken(session):
    start = session.current()
    assert [spot.count for spot in start.spots] == [16, 9, 5]
    assert start.mitoses.points_um[start.chosen.near_misses].tolist() == [list(NEAR_MISS)]
    decide(session, "accept", FIRST[:6])
    now = decide(session, "reject", FIRST[6:])
    assert [spot.circle for spot in now.spots] == [spot.circle for spot in start.spots]
    assert (now.figures.hotspot_count, now.figures.mitotic_score, now.cutoffs.to_higher) == (6, 1, 2)
    now = decide(session, "accept", SECOND)
    assert (now.chosen, now.figures.mitotic_score) == (now.spots[1], 2)
    assert session.folder.result().reviewed_hotspot_count is None


def test_adding_accepting_a_near_miss_and_undoing(session):
    assert decide(session, "accept", NEAR_MISS).figures.hotspot_count == 17
    assert decide(session, "add", [(700, 1000), (703, 1002), FIRST[0] + 3]).figures.hotspot_count == 18
    assert decide(session, "reject", (700, 1000)).figures.hotspot_count == 17
    assert undo(session).figures.hotspot_count == 18
    assert decide(session, "clear", (700, 1000)).figures.hotspot_count == 17
    assert undo(session, 0).figures.hotspot_count == 16


def test_a_click_inside_a_figures_ring_does_not_count_its_cell_twice(session):
    decide(session, "accept", FIRST[0])
    assert decide(session, "add", FIRST[0] - (9, 9)).figures.hotspot_count == 16
    assert decide(session, "add", np.add(NEAR_MISS, (12, 0))).figures.hotspot_count == 17
    with pytest.raises(ReviewError, match="counted already"):
        decide(session, "accept", NEAR_MISS)


def test_a_pin_moves_the_hot_spot_unless_it_has_no_room(session):
    assert session.apply(Pin(point_um=(7300, 900))).figures.hotspot_count == 4
    with pytest.raises(ReviewError, match="Pin it elsewhere"):
        session.apply(Pin(point_um=(20_000, 900)))
    assert session.current().chosen.is_pinned
    assert session.apply(Pin(point_um=None)).figures.hotspot_count == 16


def test_a_pin_hides_no_higher_count_that_is_confirmed(session):
    decide(session, "accept", np.vstack([FIRST, FOURTH]))
    assert session.apply(Pin(point_um=(7300, 900))).figures.hotspot_count == 16
    decide(session, "add", cluster(7300, 1100, 15))
    assert session.apply(Pin(point_um=None)).figures.hotspot_count == 19


def test_no_sign_off_while_an_undecided_hot_spot_could_raise_the_score(session):
    decide(session, "reject", FIRST)
    with pytest.raises(ReviewError, match="Hot spot 2 could raise the score"):
        sign(session)
    decide(session, "reject", SECOND[:2])
    sign(session)
    assert session.folder.result().reviewed_mitotic_score == 1


def test_a_hot_spot_that_was_pinned_stays_with_its_number_and_its_verdicts(session):
    decide(session, "reject", np.vstack([FIRST, SECOND]))
    session.apply(Pin(point_um=(7300, 900)))
    decide(session, "add", np.vstack([FOURTH, cluster(7300, 1100, 8)]))
    session.apply(Pin(point_um=None))
    shown = decide(session, "clear", FOURTH[0])
    assert [(spot.number, spot.count) for spot in shown.spots] == [(1, 0), (2, 0), (3, 5), (4, 12)]
    with pytest.raises(ReviewError, match="Hot spot 4 could raise the score"):
        sign(session)


def test_a_circle_that_overlaps_the_hot_spot_is_offered_if_it_could_raise_the_score(tmp_path):
    false, shared, unseen = cluster(600, 900, 14), cluster(1700, 900, 2), cluster(2700, 900, 10)
    session = ReviewSession(store(tmp_path, findings_of(LABELS[:, :725], np.vstack([false, shared, unseen]))))
    assert [spot.count for spot in session.current().spots] == [16]
    decide(session, "accept", shared)
    offered = decide(session, "reject", false).spots[-1]
    assert (offered.number, offered.count, offered.undecided) == (2, 12, 10)
    with pytest.raises(ReviewError, match="Hot spot 2 could raise the score"):
        sign(session)
    assert decide(session, "reject", unseen[:6]).spots[-1].circle == offered.circle  # though it now scores 1
    decide(session, "accept", unseen)
    sign(session)
    assert session.folder.result().reviewed_hotspot_count == 12


def test_signing_off_fills_the_reviewed_columns_and_files_and_no_automatic_one(session, tmp_path):
    automatic, record = summary(session), (session.folder.path / "result.json").read_bytes()
    with pytest.raises(ReviewError, match="undecided: 16"):
        sign(session)
    decide(session, "accept", FIRST[:9])
    decide(session, "reject", FIRST[9:])
    draw(session, "exclude", 4000, 1700, 8000, 1900)
    session.apply(Enter(kind="tubules", points=3))
    session.apply(Enter(kind="pleomorphism", points=2))
    assert summary(session) == automatic

    (tmp_path / "slide.png").unlink()
    sign(session)
    row = summary(session)
    reviewed = {"reviewer": "Reviewer A", "reviewed_hotspot_count": "9", "reviewed_mitotic_score": "2"}
    reviewed |= {"reviewed_mitoses": "27", "reviewed_mitoses_per_mm2": "1.777"}
    reviewed |= {"reviewed_hotspot_mm2": "2.0", "review_state": "partial"}
    reviewed |= {"notes": "The reader has corrected the bed. Regions: 1 excluded."}
    assert row == automatic | reviewed | {"tubules": "3", "pleomorphism": "2", "grade": "2"}
    sign(session, "bed", "Reviewer B")
    row = summary(session)
    assert float(row["reviewed_stroma_percent"]) == pytest.approx(100 * 0.8 / 15.2, abs=0.05)
    assert row["reviewer"] == "Reviewer B; Reviewer A"

    mitoses = shapes(session.folder.path / "mitoses.geojson", "Mitosis")
    assert shapes(session.folder.path / "mitoses.geojson", "Hot spot")[0].contains(mitoses).sum() == 9
    page = (session.folder.path / "report.html").read_text(encoding="utf-8")
    assert "Bed and mitoses signed off" in page
    assert all(
        words in page for words in ("1 excluded", "<dd>corrected by the reader", "in the hot spot only")
    )
    assert page.count("<img") == 9
    assert candidate_crops(session.folder.path, np.array([NEAR_MISS]))[0].startswith(b"\xff\xd8")
    assert (session.folder.path / "result.json").read_bytes() == record

    undo(session)
    undo(session)
    assert summary(session) == automatic
    assert len(shapes(session.folder.path / "mitoses.geojson", "Mitosis")) == int(automatic["mitoses"])


@pytest.fixture
def signed(session):
    decide(session, "accept", FIRST[:9])
    decide(session, "reject", FIRST[9:])
    session.apply(Enter(kind="tubules", points=3))
    session.apply(Enter(kind="pleomorphism", points=3))
    sign(session, "bed")
    sign(session)
    return session


@pytest.mark.parametrize("change", [{}, {"settings": Settings(hotspot_area_mm2=3)}])
def test_a_signed_result_stays_as_signed_until_she_opens_the_new_one(signed, tmp_path, change):
    saved = (signed.folder.path / "review.json").read_bytes()
    later = store(tmp_path, findings([(860, 1100)], shift_um=5), **change).result()
    assert (later.hotspot_count, later.reviewed_hotspot_count, later.grade) == (17, 9, 3)
    assert "earlier analysis" in later.review.notes[-1]
    assert (signed.folder.path / "review.json").read_bytes() == saved
    assert len(shapes(signed.folder.path / "mitoses.geojson", "Mitosis")) == later.reviewed_mitoses == 27
    assert signed.current().spots[0].undecided == 0

    assert signed.apply(Open()).spots[0].undecided == 1  # the verdicts follow their figures
    assert summary(signed)["reviewed_hotspot_count"] == ""
    assert "lapsed" in (signed.folder.path / "report.html").read_text(encoding="utf-8")
    undo(signed)
    assert summary(signed)["reviewed_hotspot_count"] == "9"
    signed.apply(Open())
    decide(signed, "accept", (865, 1105))
    sign(signed)
    assert summary(signed)["reviewed_hotspot_count"] == "10"


def test_the_grade_is_signed_too_and_a_repeat_changes_nothing(signed):
    signed.apply(Enter(kind="tubules", points=3))
    decide(signed, "accept", FIRST[0])
    assert signed.folder.result().grade == 3
    signed.apply(Enter(kind="tubules", points=1))
    result = signed.folder.result()
    assert (result.grade, result.tubules, result.review.stage) == (None, None, "lapsed")
    assert result.reviewed_stroma_percent == pytest.approx(10, abs=0.1)
    sign(signed)
    assert signed.folder.result().grade == 2


def test_a_changed_bed_lapses_both_sign_offs_until_that_is_undone(signed):
    draw(signed, "exclude", 0, 0, 500, 500)
    assert "the bed has changed" in summary(signed)["notes"]
    assert signed.folder.result().reviewer is None
    undo(signed)
    assert signed.folder.result().review.stage == "reviewed"


def test_a_withdrawal_is_a_step_and_brings_no_older_sign_off_back(signed):
    decide(signed, "reject", FIRST[0])
    sign(signed, name="Reviewer B")
    signed.apply(Withdraw(part="mitoses"))
    assert signed.folder.result().review_state == "partial"
    undo(signed)
    assert signed.folder.result().reviewed_hotspot_count == 8


def test_every_slide_can_be_finished(session):
    draw(session, "exclude", 0, 0, 8000, 2000)
    sign(session, "bed")
    assert session.folder.result().review.stage == "reviewed"
    session.apply(SignOff(part="slide", name="A", verdict="not_assessable", reason="folded"))
    row = summary(session)
    assert (row["reason"], row["reviewer"]) == ("not_assessable", "A")
    assert row["notes"] == "Not assessable: folded."


def test_the_files_of_a_slide_without_invasive_tumor_hold_no_bed_and_no_mitosis(session):
    session.apply(SignOff(part="slide", name="A", verdict="no_invasive"))
    summary(session)
    kinds = {"tissue": ("Tumor bed", "Stroma field", "Stroma"), "mitoses": ("Mitosis", "Hot spot")}
    held = [
        kind
        for name in kinds
        for kind in kinds[name]
        if shapes(session.folder.path / f"{name}.geojson", kind)
    ]
    assert held == ["Stroma"]


def test_with_only_the_bed_signed_the_files_show_no_figure_outside_it(session):
    draw(session, "bed", 2000, 0, 4500, 2000)
    sign(session, "bed")
    summary(session)
    assert len(shapes(session.folder.path / "mitoses.geojson", "Mitosis")) == len(SECOND)
    page = (session.folder.path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"Mitoses in the (?:bed|hot spot)</dt><dd>(\d+)</dd>", page) == ["9", "9"]
    assert '<p class="state">Bed signed off by Reviewer A, the mitoses not yet' in page  # and not in green


def test_a_second_readers_review_is_apart(signed):
    second, out = ReviewSession(signed.folder, "Reader/B"), signed.folder.path.parent
    decide(second, "accept", FIRST)
    sign(second, name="B")
    assert readers(out) == ["Reader/B"]
    assert [load_results(out, name)[0].reviewed_hotspot_count for name in (None, "reader/b", "C")] == [
        9,
        16,
        None,
    ]


def test_decisions_stay_on_their_pixels_when_the_scale_is_corrected(tmp_path):
    folder = store(tmp_path, findings_of(canvas(400, 400, EPITHELIUM), [(100, 100)]), mpp=1)
    decide(ReviewSession(folder), "reject", (100, 100))
    store(tmp_path, findings_of(canvas(800, 800, EPITHELIUM), [(200, 200)]), mpp=2)
    assert ReviewSession(folder).current().mitoses.verdicts.tolist() == ["rejected"]


def test_a_bed_drawn_beyond_the_analysis_says_so_and_counts_no_area_there(tmp_path):
    labels = paint(LABELS.copy(), 2000, 0, 8000, 2000, 0)
    session = ReviewSession(store(tmp_path, findings(labels=labels, region_um=shapely.box(0, 0, 2000, 2000))))
    outside = draw(session, "bed", 4000, 0, 6000, 2000)
    assert outside.figures.mitoses is outside.figures.mitotic_score is outside.figures.stroma_percent is None
    undo(session)
    across = draw(session, "bed", 0, 0, 6000, 2000)
    assert (across.figures.tumor_bed_mm2, across.figures.mitoses_per_mm2, across.layout.unanalyzed_mm2) == (
        4,
        4,
        8,
    )
    assert "beyond what was analyzed" in " ".join(across.notes)


def test_two_tabs_lose_nothing(session):
    tabs = [session, ReviewSession(session.folder)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: decide(tabs[i % 2], "reject", FIRST[i]), range(16)))
    assert ReviewSession(session.folder).current().spots[0].count == 0


def test_a_sign_off_reaches_the_summary_even_if_the_viewer_was_killed_at_once(session):
    decide(session, "accept", FIRST)
    sign(session)
    assert rebuild_tables(session.folder.path.parent)[0].reviewed_mitotic_score == 3


def test_a_tab_overrules_no_step_of_another_that_it_has_not_shown(session):
    def take(step, tab, steps_shown):
        return session.apply(step.model_copy(update={"tab": tab, "steps_shown": steps_shown}))

    accept, reject = (Decide(kind=kind, point_um=tuple(FIRST[0])) for kind in ("accept", "reject"))
    take(accept, "one", 0)
    take(Enter(kind="tubules", points=1), "one", 0)
    take(Decide(kind="accept", point_um=tuple(FIRST[0])), "other", 0)  # they agree
    for step in (reject, Enter(kind="tubules", points=2), SignOff(part="bed", name="A")):
        with pytest.raises(ReviewError, match="Another tab"):
            take(step, "other", 0)
    take(reject, "other", 2)
    with pytest.raises(ReviewError, match="Another tab"):
        take(Cancel(kind="undo", target=accept.id), "one", 3)
    take(SignOff(part="bed", name="Reviewer A"), "other", 3)
    take(Decide(kind="accept", point_um=tuple(FIRST[1])), "one", 3)
    with pytest.raises(ReviewError, match="Reviewer A has just signed"):
        take(Draw(kind="exclude", ring_um=((0, 0), (90, 0), (90, 90))), "one", 3)
