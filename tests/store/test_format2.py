"""A result signed on an earlier analysis, with a second reader. `format2` is never edited."""

import shutil
from pathlib import Path

import pytest
from stored_results import rows

from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import load_results, rebuild_tables

STORED = Path(__file__).with_name("format2")


@pytest.mark.parametrize("table", ["summary.csv", "cases.csv"])
def test_the_tables_are_rebuilt_with_every_figure(tmp_path, table):
    rebuild_tables(shutil.copytree(STORED, tmp_path / "out"))
    (then,), (now,) = rows(STORED / table), rows(tmp_path / "out" / table)
    assert then["grade"]
    assert {name: now[name] for name in then} | {"notes": then["notes"]} == then


def test_both_reviews_open_on_the_analysis_that_was_signed(tmp_path):
    (result,) = load_results(out := shutil.copytree(STORED, tmp_path / "out"))
    shown = ReviewSession(ResultFolder(result.folder)).current()
    assert (result.hotspot_mm2, shown.figures.hotspot_mm2) == (0.1, 0.2)
    assert shown.figures == result.review.signed["mitoses"]
    assert load_results(out, "Reviewer B")[0].review.verdict == "not_assessable"
