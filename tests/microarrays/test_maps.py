"""Maps as people type and save them."""

import datetime

import openpyxl
import pytest

from mitostroma.errors import InputError
from mitostroma.survey.cores.maps import read_map

PLAIN = {"A-1": "P1", "A-2": "P2", "A-3": "P3", "B-1": "P4", "B-3": "P1"}


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (path := tmp_path / "map.csv").write_bytes(text.encode())
        return {position.name: position.case for position in read_map(path).layouts[0].values()}

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "P1,P2,P3\nP4,,p1",
        "\ufeffP1;P2;P3\r\nP4;-;P1\r\n;;\r\n",
        "\n\n\tP1\tP2\tP3\n\tP4\tempty\tP1",
        ",1,2,3\nA,P1,P2,P3\nB,P4,NA,P1",
        "row/col,Col 1,Col 2,Col 3\nRow A,P1,P2,P3\nRow B,P4,,P1",
        "1,2,3\nP1,P2,P3\nP4,,P1",
        "A,B,C\nP1,P2,P3\nP4,,P1",
        "a,P1,P2,P3\nb,P4,,P1",
        ",0,1,2\n0,P1,P2,P3\n1,P4,,P1",
        '"","V1","V2","V3"\n"1","P1","P2","P3"\n"2","P4",NA,"P1"',
        "µm,0,1500,3000\nA,P1,P2,P3\nB,P4,,P1",
        "Breast cohort, 2019;;\n;;\nP1;P2;P3\nP4;;P1\n;;\nPunched by the lab;;",
        "BC-2019\n,1,2,3\nA,P1,P2,P3\nB,P4,,P1",
        "TMA 3\nP1,P2,P3\nP4,,P1",
    ],
)
def test_one_map_in_many_forms(read, text):
    assert read(text) == PLAIN


def test_cases_that_look_like_headings(read):
    numbered = {"A-1": "1", "A-2": "2", "A-3": "3", "B-1": "4", "B-2": "5", "B-3": "6"}
    for text in ("1,2,3\n4,5,6", ",1,2,3\nA,1,2,3\nB,4,5.0,6", ",1,2,3\n1,1,2,3\n2,4,5,6"):
        assert read(text) == numbered
    assert read(",1,2\n3,4,5\n6,7,8")["A-2"] == read("1,3,5\n2,4,6")["A-1"] == "1"
    assert read("1,2\n1041,1042") == {"A-1": "1041", "A-2": "1042"}


def test_headings_name_the_cores_and_brackets_mark_what_is_no_patients(read):
    assert read(",2,1\nB,P1,(liver)\nA,P2 (lost),P3") == {"B-2": "P1", "B-1": None, "A-2": "P2", "A-1": "P3"}
    assert read(",A,B\n1,P1,P2\n2,P3,P4")["2-A"] == "P3"
    assert read("P9,\nP1,P2\n,\nP3,P4") == {"A-1": "P9", "B-1": "P1", "B-2": "P2", "D-1": "P3", "D-2": "P4"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("P1,P2\nP3,#REF!", "cell B2 .*formula"),
        (",1,2\nA,P1,P2,torn\nB,P3,P4", "cell D2 .*'torn' stands in a column without a heading"),
        (",1,2\nA,P1,P2\nA,P3,P4", "cell A3 .*used twice"),
        (",1,2\nA,P1,P2\nB,P3,P4\nTotal,310,42", "cell A4 .*'Total' is no heading"),
        ("row,column,case\nA,1,P1\nA,2,P2", "cell C1 .*heads a list"),
        ("1,2,3\n1,2,3\n4,5,6", "cell A1 .*headings or cases"),
        ('P1,P2\nP3,"P4\nleft"', "cell B2 .*several lines"),
        ('P1,P2\nP3,"P4', "line 2: not valid CSV"),
        (",1,2\nA,,\nB,,", "names no case"),
        ("", "names no case"),
        ("P1,P2" + "\n" * 200 + "P3,P4", "spans over 100"),
        ("P1," * 6000, "too many cells"),
    ],
    ids=range(12),
)
def test_a_bad_map_names_the_cell(read, text, cause):
    with pytest.raises(InputError, match=f"map.csv.*{cause}"):
        read(text)


@pytest.mark.parametrize("text", ["P2 lost", "p2 - Missing", "P2, lost", "P2 [LOST]"])
def test_a_core_may_be_called_lost_in_plain_words(tmp_path, text):
    (path := tmp_path / "map.csv").write_text(f'P1,P2\nP3,"{text}"')
    position = read_map(path).layouts[0][1, 1]
    assert (position.case, position.is_lost) == ("P2", True)


@pytest.mark.parametrize(
    "text",
    [
        *("P3 (tumor)", "P3 normal", "P3?", "P3*", "P3+P4", "control", "Ctrl 2", "liver1", "x", "?", "Milz"),
        *("see note 2", "block 3 missing", "SEE NOTE 2", "Block 3", "as P1", "2 cores here", "cf. 12"),
    ],
)
def test_what_is_no_case_id_never_becomes_a_patient(read, text):
    with pytest.raises(InputError, match=r"cell B2 .*does not look like a case id"):
        read(f"P1,P2\nP3,{text}")


@pytest.mark.parametrize(
    "ids",
    [
        ["S12-345 A", "H 17/22", "TCGA-A1-A0SB", "17-CHU"],
        ["Patient 1", "Patient 2", "Leiden 3", "Leiden 4"],
        ["UMC 12", "NKI 4", "P7", "P8"],
        ["anna", "bea", "cleo", "P1"],
        ["K7Q2M", "WQRTZ", "3FFA9", "B82XK"],
    ],
)
def test_ids_of_other_shapes_are_read(read, ids):
    assert list(read("{},{}\n{},{}".format(*ids)).values()) == ids


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "map.xlsx"
    for row in ([], [None, None, 1, 2], [None, "A", 17, "P2"], [None, "B", None, 18.0]):
        book.active.append(row)
    book.create_sheet("Notes").append(["cut in March"])
    book.save(path)
    assert {p.name: p.case for p in read_map(path).layouts[0].values()} == {
        "A-1": "17",
        "A-2": "P2",
        "B-2": "18",
    }
    book.active["C4"] = datetime.date(2024, 3, 12)
    book.save(path)
    with pytest.raises(InputError, match=r"cell C4 .*is a date"):
        read_map(path)
    book.create_sheet("TMA 2").append(["P7", "P8"])
    book.save(path)
    with pytest.raises(InputError, match="each hold a grid"):
        read_map(path)
