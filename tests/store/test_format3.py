"""A signed result with cells, and its roster. `format3` is never edited."""

import shutil
from pathlib import Path

import pytest
from stored_results import rows

from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import load_results, rebuild_tables

STORED = Path(__file__).with_name("format3")


@pytest.mark.parametrize("table", ["summary.csv", "cases.csv"])
def test_the_tables_are_rebuilt_with_every_measurement(tmp_path, table):
    rebuild_tables(shutil.copytree(STORED, tmp_path / "out"))
    (then,), (now,) = rows(STORED / table), rows(tmp_path / "out" / table)
    assert then["grade"] and then["reviewed_tumor_cell_percent"]
    assert {name: now[name] for name in then} | {"notes": then["notes"]} == then


def test_its_cells_and_its_bed_open_as_they_were_signed(tmp_path):
    (result,) = load_results(shutil.copytree(STORED, tmp_path / "out"))
    shown = ReviewSession(ResultFolder(result.folder)).current()
    assert shown.bed.area_mm2 == result.review.signed["bed"].tumor_bed_mm2
    assert len(result.cell_table()["x"]) >= result.nuclei > 0
