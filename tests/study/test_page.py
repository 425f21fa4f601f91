"""`mitostroma study` on stored results and reviews."""

import html
import re
import shutil

import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, STROMA, canvas, cluster, findings_of, paint
from stored_results import rows, store, store_failure

from mitostroma.errors import UsageError
from mitostroma.report.study.describing import describe_study
from mitostroma.report.study.distributions import grouped
from mitostroma.report.study.page import render_page
from mitostroma.report.study.statistics import icc
from mitostroma.results.session import ReviewSession
from mitostroma.review import Decide, Enter, SignOff

NASTY = '<script>alert("x")</script>'
CASES = {"P1": (20, 3), "P2": (40, 9), "P3": (60, 10), NASTY: (80, 16)}  # stroma percent and figures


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
    """The first reader rejects a figure of each case, and the second reader three of the last three cases."""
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
    assert done.stdout.splitlines()[:5] == [
        "8 slides listed: 6 slides analyzed (1 excluded, 1 not_he)",
        "6 results: 5 results used (1 no case)",
        "7 cases: 4 with a stroma share (1 no_invasive, 1 excluded, 1 not_he)",
        "7 cases: 4 with an automatic mitotic score (1 no_invasive, 1 excluded, 1 not_he)",
        "7 cases: 4 with a reviewed mitotic score (1 no_invasive, 1 excluded, 1 not_he)",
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

    page = (out / "study.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<b>North|<i>|src=|url\(|href=\"[^#]", page)
    text = " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())
    for said in (
        NASTY,
        "excluded: <i>folded",
        "<b>North 3 0 40.0 (30.0–50.0) 20.0–60.0",
        "reviewed by 2 readers",
    ):
        assert said in text
    assert "mitostroma 1, using the mitosis model 'detector' (SHA-256 00000000" in text
    assert "Most discordant program reference P3 10 15 P1 3 4" in text


def test_without_cases_each_result_stands_alone(tmp_path):
    for name, percent in (("a.png", 20), ("b.png", 60)):
        store_case(tmp_path, name, percent)
    assert "No two raters" in render_page(describe_study(tmp_path / "out"))
    (glass := tmp_path / "glass.csv").write_text("case,stroma_percent\na,30 %\nb.png,60")
    (comparison,) = describe_study(tmp_path / "out", reference=glass, by="mpp").comparisons
    assert comparison.differences == pytest.approx([-10, 0])


def test_wrong_calls_and_the_users_own_files(run, out, tmp_path):
    with pytest.raises(UsageError, match="holds no results"):
        describe_study(tmp_path)
    with pytest.raises(UsageError, match=r"no such column.*Hospital"):
        describe_study(out, by="site")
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
