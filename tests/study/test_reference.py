"""Scores read on glass, as people type them."""

import openpyxl
import pytest

from mitostroma.errors import InputError
from mitostroma.report.study.reference import Reference

SUBJECTS = [("P1", ""), ("007", ""), ("P3", "core"), ("P3", "excision"), ("08", ""), ("008", "")]


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (path := tmp_path / "glass.csv").write_text(text, encoding="utf-8")
        return Reference(path, SUBJECTS, 2)

    return read_text


def test_spellings_of_cases_columns_and_values(read):
    found = read(
        "CASE;specimen;Stroma (percent);reviewed_grade\np1;;40,5%;G2\n7.0;;NA;iii\nP3;Core;0;1\nP1;;;2\nX;;5;"
    )
    assert found.raters == {
        "reference": {
            ("P1", ""): {"stroma_percent": 40.5, "grade": 2},
            ("007", ""): {"grade": 3},
            ("P3", "core"): {"stroma_percent": 0, "grade": 1},
        }
    }
    assert (found.unknown_cases, found.unused_columns) == (["X"], [])


def test_a_workbook_with_the_pages_titles_and_some_cells_formatted_as_percent(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Case", "Stroma share of the bed, %", "Stromal TILs", "Nottingham grade"])
    for row in (["P1", 0.4, 0.005, 2], ["007", 65, 0.01, 3]):
        book.active.append(row)
    for cell in ("B2", "C2", "C3"):
        book.active[cell].number_format = "0.0%"
    book.save(path := tmp_path / "glass.xlsx")
    assert Reference(path, SUBJECTS, 2).raters["reference"] == {
        ("P1", ""): {"stroma_percent": 40, "til_percent": 0.5, "grade": 2},
        ("007", ""): {"stroma_percent": 65, "til_percent": 1, "grade": 3},
    }


def test_a_count_over_another_area_is_scaled_to_the_studys(read):
    found = read("case,hotspot_count,hotspot_mm2\nP1,15,3\n007,15,").raters["reference"]
    assert found == {("P1", ""): {"hotspot_count": 10}, ("007", ""): {"hotspot_count": 15}}


def test_each_reader_is_a_rater(read):
    assert read("case,reader,grade\nP1,A,1\nP1,B,2\n007,a,3").raters == {
        "reference A": {("P1", ""): {"grade": 1}, ("007", ""): {"grade": 3}},
        "reference B": {("P1", ""): {"grade": 2}},
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,grade\nP1,4", "line 2: grade is '4'"),
        ("case,mitotic_score\nP1,1-2", "line 2: mitotic_score is '1-2'"),
        ("case,stroma_percent\nP1,140", "line 2: stroma_percent is '140'"),
        ("case,hotspot_count\nP1,-9", "line 2: hotspot_count is '-9'"),
        ("case,stroma_percent\nP1,0.4\n007,0.7", "line 3: stroma_percent is 0.7.*40, not 0.4"),
        ("case,stroma_percent\nP1,40%\n007,0.7", "line 3: stroma_percent is 0.7"),
        ("case,hotspot_count,hotspot_mm2\nP1,4,0", "line 2: hotspot_mm2 is 0"),
        ("case,grade\nP1,1\np1,2", "line 3: grade of case 'p1' is 2, but 1"),
        ("case,grade\nP3,1", "line 2: case 'P3' may be 'P3 core' or 'P3 excision'"),
        ("case,grade\n8,1", "line 2: case '8' may be"),
        ("case,grade\n,1", "line 2: .*no case"),
        ("case,grade\nQ1,1", "none of its cases"),
        ("case,TSR\nP1,40", "like ours: .*stroma_percent"),
        ("patient,grade\nP1,1", "no column named 'case'"),
    ],
    ids=range(14),
)
def test_a_bad_table_names_the_cell(read, text, cause):
    with pytest.raises(InputError, match=f"glass.csv.*{cause}"):
        read(text)
