"""`mitostroma study` on stored results and reviews."""

import html
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, STROMA, canvas, cluster, findings_of, paint
from stored_results import rows, store, store_failure

from mitostroma.errors import UsageError
from mitostroma.measure.layout import Settings
from mitostroma.report.study.describing import Study, write_study
from mitostroma.report.study.distributions import grouped
from mitostroma.report.study.statistics import icc
from mitostroma.results.output import claim_output_folder
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Decide, Draw, Enter, SignOff

NASTY = '<script>alert("x")</script>'
CASES = {"P1": (20, 3), "P2": (40, 9), "P3": (60, 10), NASTY: (80, 16)}  # stroma percent and mitoses


def text_of(out):
    page = (out / "study.html").read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def review(folder, reader, name, points_um, rejected):
    session = ReviewSession(folder, reader)
    for at, point_um in enumerate(np.asarray(points_um).tolist()):
        session.apply(Decide(kind="reject" if at < rejected else "accept", point_um=point_um))
    for kind in ("tubules", "pleomorphism"):
        session.apply(Enter(kind=kind, points=2))
    for part in ("bed", "mitoses"):
        session.apply(SignOff(part=part, name=name))


def store_case(tmp_path, name, percent, points_um=(), **source):
    labels = canvas(1600, 1600, EPITHELIUM)
    for left in range(0, 1600, 160):
        paint(labels, left, 0, left + 1.6 * percent, 1600, STROMA)
    findings = findings_of(labels, points_um, region_um=shapely.box(0, 0, 1600, 1600))
    return store(tmp_path, findings, name, mpp=16, **source)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """The first reader rejects a mitosis of each case, and the second three of the last three cases."""
    root = tmp_path_factory.mktemp("study")
    for at, (case, (percent, count)) in enumerate(CASES.items()):
        points_um = cluster(760, 760, count)
        extra = {"Hospital": "<b>North" if at < 3 else "South"}
        folder = store_case(root, f"{at}.png", percent, points_um, case=case, extra=extra)
        review(folder, None, "Reader A", points_um, 1)
        if at:
            review(folder, "=B", "Reader B", points_um, 3)
    store(root, findings_of(canvas(1600, 1600, STROMA)), "stroma.png", mpp=16, case="P5")
    store_case(root, "nobody's.png", 50)
    for at, (reason, note) in enumerate([("excluded", "Excluded: <i>folded."), ("not_he", "")]):
        status = "skipped" if note else "failed"
        store_failure(
            root / "out", root / f"gone{at}", status=status, reason=reason, notes=[note], case=f"P{6 + at}"
        )
    return root / "out"


def test_the_page_and_the_table(run, out, tmp_path):
    glass = tmp_path / "glass.csv"
    glass.write_text("Case;Mitotic score;hotspot_count;age\np1;1;4;50\nP2;II;9;61\nP3;3;15;47\nP9;1;2;70\n")
    done = run("study", out, "--reference", glass, "--by", "hospital")
    assert done.stdout.splitlines()[:6] == [
        "8 slides listed: 6 analyzed (1 excluded: <i>folded, 1 not H&E)",
        "6 cores, regions or whole slides among those: 5 used (1 without a case)",
        "5 cases that those make up: 4 with invasive tumor (1 no invasive tumor)",
        "4 cases with invasive tumor: 4 with an automatic stroma share",
        "4 cases with invasive tumor: 4 with an automatic mitotic score",
        "4 cases with invasive tumor: 4 with a reviewed mitotic score",
    ]
    assert "P9" in done.stderr
    assert "age" in done.stderr

    table = rows(out / "agreement.csv")
    assert list(table[0]) == ["figure", "first", "second", "n", "statistic", "value", "low", "high"]
    found = {
        (row["figure"], row["first"], row["second"], row["statistic"]): (int(row["n"]), float(row["value"]))
        for row in table
        if row["value"]
    }
    assert found["hotspot_count", "program", "Reader A", "bias"] == (4, 1)
    assert found["hotspot_count", "Reader A", "'=B", "bias"] == (3, 2)
    assert found["hotspot_count", "program", "reference", "bias"] == (3, -2)
    expected = icc(np.array([[3, 4], [9, 9], [10, 15]])).value
    assert found["hotspot_count", "program", "reference", "icc"] == (3, pytest.approx(expected, abs=1e-6))
    # Scores 1, 2, 2 against 1, 2, 3: a mean squared difference of 1/3, and 1 by chance.
    assert found["mitotic_score", "Reader A", "reference", "weighted_kappa"] == (3, pytest.approx(2 / 3))
    assert {(row["first"], row["second"]) for row in table if row["figure"] == "grade"} == {
        ("Reader A", "'=B")
    }

    # Outside the hot spot nobody has looked, so a reader's count over the bed is the detector's.
    assert not {"mitoses", "mitoses_per_mm2"} & {row["figure"] for row in table}

    page = (out / "study.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<b>North|<i>|src=|url\(|href=\"[^#]", page)
    assert "P9" not in page  # it may be the id of a patient who has withdrawn
    text = text_of(out)
    for said in (
        NASTY,
        "excluded: <i>folded",
        "n All (4) n <b>North (3) n South (1)",
        "stroma_percent 4 50.0 (35.0–65.0) 3 40.0 (30.0–50.0) 1 80.0",
        "mitotic_score 4 1 / 2 / 1 3 1 / 2 / 0 1 0 / 0 / 1",
        "<b>North: from 20.0 to 60.0",
        "Of the 7 cases that were listed, 2 fell away",
        "mitostroma 1, using the mitosis model 'detector' (SHA-256 00000000",
        "Most discordant program reference P3 10.0 15.0 P1 3.0 4.0",
        "A further reading, by 1 reader, covered a sample of 3 of the 5 cases",
        "The reference, by 1 rater, gave values from outside the program for 3 of the 7 listed cases",
        "The automatic score is that of the estimated true count",
    ):
        assert said in text


def test_readers_who_share_the_work_draw_and_disagree(run, tmp_path):
    points_um = cluster(760, 760, 9)
    kept, closed, drawn = (
        store_case(tmp_path, f"{at}.png", 20 * at, points_um, case=f"P{at}") for at in (1, 2, 3)
    )
    for core in ("A-1", "A-2"):  # of 1.44 mm² each
        labels, region_um = canvas(1200, 1200, EPITHELIUM), shapely.box(0, 0, 1200, 1200)
        store(tmp_path, findings_of(labels, points_um, region_um=region_um), f"{core}.png", mpp=16, case="P4")
    unsearched = findings_of(canvas(1600, 1600, EPITHELIUM), region_um=shapely.box(0, 0, 1600, 1600))
    store(tmp_path, replace(unsearched, candidates=None), "5.png", mpp=16, case="P5")
    review(kept, None, "A", points_um, 1)
    ReviewSession(closed).apply(SignOff(part="slide", verdict="no_invasive", name="B"))
    ReviewSession(drawn).apply(Draw(kind="bed", ring_um=((0, 0), (800, 0), (800, 800), (0, 800))))
    ReviewSession(drawn).apply(SignOff(part="bed", name="C"))
    for folder in (kept, closed):
        review(folder, "D", "D", points_um, 2)
    (glass := tmp_path / "glass.csv").write_text("case,hotspot_count\nP4,12.5")

    assert run("study", tmp_path / "out", "--reference", glass).stdout.splitlines()[:5] == [
        "6 slides listed: 6 analyzed",
        "5 cases that those make up: 4 with invasive tumor (1 no invasive tumor (by the reader))",
        "4 cases with invasive tumor: 4 with an automatic stroma share",
        "4 cases with invasive tumor: 3 with an automatic mitotic score (1 not asked for)",
        "4 cases with invasive tumor: 1 with a reviewed mitotic score (3 not signed off in full)",
    ]
    text = text_of(tmp_path / "out")
    for said in (
        "Stroma share of the bed, % stroma_percent 4 10.0 (0.0–30.0)",  # without the 40 % of the closed case
        "Invasive tumor: first reader against D ↓ first reader, → D no yes no 0 1 yes 0 1",
        "first reader, D 1 0 1",  # n, equal, and measured by one only
        "program, reference 1 1 0",  # 18 in 2.88 mm² are 12.5 in 2 mm²
        "Mitoses were detected and counted in 5 of the 6 beds. They counted only in tumor cells",
        "candidates, 4 readers signed results off. One reading, by 3 readers, covered 3 of the 5 cases",
        "6 results, the hot spot was signed in 1 and the bed in 2 (1 unchanged, 1 drawn by the reader)",
        "and a verdict of no invasive tumor or not assessable in 1.",
    ):
        assert said in text


def test_without_cases_each_result_stands_alone(tmp_path):
    for name, percent in (("a.png", 20), ("b.png", 60)):
        store_case(tmp_path, name, percent)
    store_case(tmp_path, "array.png", 40, region="A-1", is_microarray_core=True)
    write_study(tmp_path / "out", Study(tmp_path / "out"))
    text = text_of(tmp_path / "out")
    assert "No two raters" in text and "stroma_percent 3 40.0" in text
    assert "signed" not in text and "reference, by" not in text
    (glass := tmp_path / "glass.csv").write_text("case,stroma_percent\na,30 %\nb.png,60")
    (comparison,) = Study(tmp_path / "out", reference=glass, by="mpp").comparisons
    assert comparison.differences == pytest.approx([-10, 0])


def test_wrong_calls_and_the_users_own_files(run, out, tmp_path):
    with pytest.raises(UsageError, match="holds no results"):
        Study(tmp_path)
    with pytest.raises(UsageError, match=r"no such column.*Hospital"):
        Study(out, by="site")
    copy = shutil.copytree(out, tmp_path / "out")
    (own := copy / "agreement.csv").write_text("case,grade\nP1,2\n")
    assert "is yours" in run("study", copy, "--reference", own, status=2).stderr
    assert own.read_text() == "case,grade\nP1,2\n"


def test_every_case_is_in_one_of_a_few_groups():
    def sizes(labels):
        groups = grouped({(str(at), ""): label for at, label in enumerate(labels)})
        return {label: len(subjects) for label, subjects in groups}

    assert sizes(["b", "10", "B", "9", ""]) == {"9": 1, "10": 1, "b": 2, "(empty)": 1}
    assert sizes(map(str, range(40))) == {"0 to 9": 10, "10 to 19": 10, "20 to 29": 10, "30 to 39": 10}
    many = sizes(["z"] * 3 + [f"site {at}" for at in range(50)])
    assert (len(many), sum(many.values()), many["z"]) == (20, 53, 3)


def test_todays_rules_are_not_claimed_for_an_earlier_releases_results(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "store/format1/out", tmp_path / "out")
    write_study(out, Study(out))
    text = text_of(out)
    assert "follow that release's rules" in text and "Mitoses were detected" in text
    assert "only in tumor cells" not in text and "The automatic score" not in text


def test_a_study_in_which_every_slide_failed(tmp_path):
    claim_output_folder(out := tmp_path / "out")
    store_failure(out, tmp_path / "a.svs", status="failed", case="P1")
    write_study(out, Study(out))
    assert "1 slides listed 1 could not be read or analyzed 0 analyzed" in text_of(out)
    assert "Methods" not in text_of(out)


def test_cores_without_a_map_make_up_no_case(run, tmp_path):
    """They are not pooled, so one without tumor would speak for the case, though the other is all tumor."""
    core = {"case": "Array", "is_microarray_core": True}
    store_case(tmp_path, "array.png", 40, region="A1", **core)
    store(tmp_path, findings_of(canvas(1600, 1600, STROMA)), "other.png", mpp=16, region="A2", **core)
    store_case(tmp_path, "slide.png", 60, case="P1")
    run("study", tmp_path / "out")
    text = text_of(tmp_path / "out")
    assert "2 without a case 1 used 1 cases that those make up 1 with invasive tumor" in text
    assert "by the array's map" not in text


def test_a_stroma_share_that_was_not_asked_for_is_not_blamed_on_a_small_bed(tmp_path):
    findings = findings_of(canvas(800, 800, EPITHELIUM), region_um=shapely.box(0, 0, 800, 800))
    store(tmp_path, findings, "small.png", mpp=16, case="P1", settings=Settings(only="mitosis"))
    stroma, score = Study(tmp_path / "out").steps[-2:]
    assert (stroma.losses, score.losses) == (["1 not asked for"], ["1 too little tumor"])
