import csv
import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitostroma.errors import InputError
from mitostroma.inputs.tables import read_numbers, read_table, write_csv


def read(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = read_table(path, required=("image",), optional=("mpp", "case"))
    return [(row.text("image"), row.number("mpp"), row.text("case"), row.extra) for row in rows]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


CLEAN = [("é 1.svs", 0.25, "007", {"Site": "a,b"}), ("b.svs", None, "", {"Site": ""})]


@pytest.mark.parametrize(
    "content",
    [
        'image,mpp,case,Site\né 1.svs,0.25,007,"a,b"\nb.svs,,,\n',
        "\ufeffImage;MPP;Case;Site\r\né 1.svs;0,25;007;a,b\r\nb.svs;;;\r\n;;;\r\n",
        "sep=;\nimage;mpp;case;Site;;\né 1.svs;0.25;007;a,b;;\n\nb.svs",
        'Cohort 2024, second batch,,,\n,,,\n"image","mpp","case","Site"\n"é 1.svs","0,25","007","a,b"\nb.svs',
        "case\t IMAGE \tmpp (µm/px)\tSite\r007\té 1.svs \t2.5E-01\ta,b\rNA\tb.svs\tNA\t",
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_as_a_clean_one(tmp_path, content):
    assert read(tmp_path / "list.csv", content) == CLEAN


def test_a_workbook_reads_as_a_clean_table(tmp_path):
    rows = [["Title"], [], ["Image", "MPP", "Case", "Site"], ["é 1.svs", 0.25, 7, "a,b"], [], ["b.svs"]]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "list.XLSX", [["Notes"]], rows))
    book.worksheets[-1]["C4"].number_format = "000"
    book.save(path)
    assert read(path) == CLEAN


@pytest.mark.parametrize(
    ("stored", "style", "shown"),
    [(0.07, "0%", "7%"), (1, "0.00 %", "100%"), (40, '0"%"', "40"), (40, r"0\%", "40"), (0.4, "0.0", "0.4")],
)
def test_a_workbooks_cell_means_what_it_shows(tmp_path, stored, style, shown):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "a.xlsx", [["image", "ER"], ["a", stored]]))
    book.worksheets[-1]["B2"].number_format = style
    book.save(path)
    assert read(path)[0][3] == {"ER": shown}


def test_a_workbooks_dates_stay_dates(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["image", "cut"], ["a", datetime.date(2024, 2, 1)]])
    assert read(path)[0][3] == {"cut": "2024-02-01"}


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ([[["image"], ["a"]], [["image"], ["b"]]], "each hold such a table"),
        ([[["image", "mpp"], ["a", "=1/4"]]], "formula gave no value"),
        ([[["slide"], ["a"]]], "no column named 'image'"),
    ],
)
def test_a_doubtful_workbook_is_refused(tmp_path, sheets, cause):
    with pytest.raises(InputError, match=cause):
        read(workbook(tmp_path / "a.xlsx", *sheets))


def test_one_column_may_hold_commas(tmp_path):
    assert read(tmp_path / "a.csv", "image\nSmith, left.svs")[0][0] == "Smith, left.svs"


@pytest.mark.parametrize(
    ("content", "mpp"),
    [("image;mpp\na;1,008", 1.008), ("image,mpp\na,1.008", 1.008), ("image;mpp\na;1.008\nb;0.5", 1.008)],
)
def test_the_table_tells_what_a_mark_before_three_digits_means(tmp_path, content, mpp):
    assert read(tmp_path / "a.csv", content)[0][1] == mpp


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "file,mpp\na,1", "no column named 'image'"),
        ("a.csv", '"file","mpp"\n"a",1', "no column named 'image'"),
        ("a.csv", "image,Image\na,b", "two columns"),
        ("a.csv", "image,mpp\na,0,25", "line 2: the row has more cells"),
        ("a.csv", "image,mpp\na,40x", "line 2: mpp is '40x'"),
        ("a.csv", "image,mpp\na,inf", "not a number"),
        ("a.csv", 'image,mpp\na,"1,008"', "decimals or thousands"),
        ("a.csv", "image,case\na,#N/A", "formula gave no value"),
        ("a.csv", 'image,case\n"a,1\nb,2\n', "line 2: not valid CSV"),
        ("a.csv", "image\né.svs".encode("cp1252"), "line 2: .*Save it again as UTF-8"),
        ("a.csv", "image\na.svs".encode("utf-16"), "Save it again as UTF-8"),
        ("a.csv", "image\na.svs".encode("utf-16-le"), "Save it again as UTF-8"),
        ("a.xlsx", "image\na", "Excel workbook"),
        ("a.xls", "", r"Save it as \.xlsx"),
    ],
)
def test_what_cannot_be_read_for_certain_is_named(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path / name, content)


@pytest.mark.parametrize("line", ['"1,094",5', "1.094;5", "x,y", "1,,2"])
def test_bare_numbers_are_not_guessed_at(tmp_path, line):
    (tmp_path / "a.csv").write_text(line)
    with pytest.raises(InputError, match=r"a\.csv, line 1"):
        read_numbers(tmp_path / "a.csv")


def test_nothing_written_opens_as_a_formula(tmp_path):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "a;=1", "a\n=1"]
    write_csv(tmp_path / "a.csv", ["=name"], [{"=name": value} for value in (*texts, -1.5, "-2", 0)])
    cells = {}
    for delimiter in ";,":
        with (tmp_path / "a.csv").open(newline="") as file:
            cells[delimiter] = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert [cell for cell in cells[delimiter] if cell.lstrip()[0] in "=+-@"] == ["-1.5", "-2"]
    assert cells[","][-1] == "0"


@given(texts=st.lists(st.text('aé=+-@;,"\n 1').map(str.strip), min_size=1, max_size=4))
def test_any_text_comes_back_as_it_was_written(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    write_csv(path, ["image", "note"], [{"image": "a", "note": text} for text in texts])
    assert [extra["note"] for *_, extra in read(path)] == texts
