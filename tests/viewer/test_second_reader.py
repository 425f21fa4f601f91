"""`view --reader`, `--blind` and `--sample`."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from label_maps import cluster, inflamed
from playwright.sync_api import expect
from stored_results import store
from viewing import FIRST, SlidePage, row_of, two_clusters

from mitostroma.results.result import Result
from mitostroma.results.tables import load_results
from mitostroma.viewer.library import draw_sample

BLIND = "--no-browser", "--reader", "Reader B", "--blind"


def test_a_blind_read_is_kept_apart_and_shows_only_her_own_count(home, viewer, analyzed, start, visit):
    viewer.sign_all(folder := analyzed())
    row, report = row_of(folder), (folder.path / "report.html").read_bytes()
    hand = SlidePage(page := visit(start(home / "out", BLIND).page_of(folder)))
    hand.shows(stage="Unreviewed", count=0, score="–", stroma="–", confidence="", automatic_count="")
    hand.start_counting().press(*"aaaaaaaa")
    hand.shows(count=8, score="–")
    hand.press("r")
    hand.shows(count=8, score=2)
    expect(page.get_by_label("Your name")).to_have_value("Reader B")
    for part in ("mitoses", "bed"):
        hand.sign(part, "Reader B")
    hand.shows(stage="Reviewed", stroma="24.5 %")
    assert (row_of(folder), (folder.path / "report.html").read_bytes()) == (row, report)
    (hers,) = [result for result in load_results(home / "out", "Reader B") if result.folder == folder.path]
    assert hers.reviewed_hotspot_count == 8


def test_a_decided_hot_spot_tells_a_blind_reader_its_count_and_nothing_else(tmp_path, start, run):
    folder = store(tmp_path, inflamed(false_per_mm2=1))
    blind = start(tmp_path / "out", BLIND)
    assert "Reader B, a new reader" in blind.ask("/").text
    for point_um in cluster(100, 100, 10).tolist():
        state = blind.act(folder, "accept", point_um=point_um)
    told = {name for name, value in state["measurements"].items() if value is not None}
    assert told == {
        "bed_source",
        "tumor_bed_mm2",
        "hotspot_count",
        "hotspot_mm2",
        "mitotic_score",
        "score_range",
    }
    assert "no review yet" in blind.process.stdout.readline()

    assert "--reader" in run("view", tmp_path / "out", "--blind", status=2).stderr
    assert "“Reader B”" in run("view", tmp_path / "out", "--reader", "Reader-B.", status=2).stderr


def test_what_a_blind_reader_is_sent_does_not_depend_on_scores_or_on_the_first_reader(tmp_path, start):
    """The same figures, with another order of confidence, another estimate and another first review."""
    out, sent = tmp_path / "out", []
    folder = store(tmp_path, two_clusters(), case="P1")
    blind, first = start(out, BLIND), start(out)
    for is_changed in (False, True):
        if is_changed:
            findings = two_clusters(false_per_mm2=6)
            scores = np.append(0.3, findings.candidates.scores[:0:-1]).astype(np.float32)
            store(
                tmp_path, replace(findings, candidates=replace(findings.candidates, scores=scores)), case="P1"
            )
            assert folder.result().score_range != "2"  # that of the first analysis
            first.act(folder, "add", point_um=(FIRST[0] - 50).tolist())
            first.sign_all(folder)
        replies = [blind.ask("/"), *(blind.get(folder, part) for part in ("", "state", "outlines"))]
        sent.append([re.sub(r'"[0-9a-f]{16}"', "", reply.raise_for_status().text) for reply in replies])
    assert sent[0] == sent[1]
    assert not re.search(r"24\.7|1\.52|>\s*17\s*<", sent[0][0] + sent[0][2])  # stroma, density, count
    for path in ("/summary.csv", "/cases.csv"):
        assert blind.ask(path).status_code == 404
    for part in ("report.html", "tiles/density/2/0/0", "tiles/cells/2/0/0"):
        assert blind.get(folder, part).status_code == 404


def test_a_sample_is_the_same_share_of_whole_cases_whoever_comes_or_goes(tmp_path):
    results = [
        Result(path=Path("a"), folder=Path(f"{case}-{slide}"), case=f"P{case}", status="ok")
        for case in range(35)
        for slide in range(1 + case % 3)
    ]
    drawn = draw_sample(tmp_path, results, 0.2)
    cases = {result.case for result in results if result.folder.name in drawn}
    assert len(cases) == 7
    assert drawn == {result.folder.name for result in results if result.case in cases}
    assert drawn == draw_sample(tmp_path, results[::-1], 0.2) < draw_sample(tmp_path, results, 0.4)
    for stays in (drawn, {result.folder.name for result in results} - drawn):
        others = [result for result in results if result.folder.name in stays]
        assert draw_sample(tmp_path, others, 0.2) == drawn & stays
    assert len(draw_sample(tmp_path, results, 1)) == len(results)


def test_only_the_sample_is_offered(tmp_path, start, run):
    folders = [store(tmp_path, two_clusters(), f"{case}.png", case=case) for case in ("P1", "P2")]
    viewer = start(tmp_path / "out", ("--no-browser", "--sample", "0.5"))
    listed = viewer.ask("/").text
    offered = [(folder.path.name in listed, viewer.get(folder, "state").status_code) for folder in folders]
    assert sorted(offered) == [(False, 404), (True, 200)]
    assert "such as 0.2" in run("view", tmp_path / "out", "--sample", "20", status=2).stderr
