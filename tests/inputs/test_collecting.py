import unicodedata

import pytest

from mitostroma.errors import InputError, UsageError
from mitostroma.inputs.collecting import collect_inputs
from mitostroma.inputs.entries import Input
from mitostroma.results.output import claim_output_folder


@pytest.fixture
def make(tmp_path):
    def make_files(*names, content=""):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / names[0]

    return make_files


def names(entries, folder):
    return sorted(entry.path.relative_to(folder).as_posix() for entry in entries)


def test_every_file_in_a_folder_is_analyzed_or_listed(tmp_path, make):
    make("a/slide.svs", "b/slide.SVS", "é x.JPG", "notes.docx", "a/._slide.svs", ".cache/x.png", "old.vsi")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "gone.svs").symlink_to(tmp_path / "nowhere")
    inputs, skipped = collect_inputs([tmp_path])
    assert names(inputs, tmp_path) == ["a/slide.svs", "b/slide.SVS", "gone.svs", "old.vsi", "é x.JPG"]
    assert names([entry for entry in inputs if entry.error], tmp_path) == ["gone.svs"]
    assert names(skipped, tmp_path) == [".cache", "a/._slide.svs", "a/loop", "notes.docx"]


def test_a_mirax_slide_is_one_input_however_it_is_named(tmp_path, make):
    slide = make("s.mrxs", "s/Slidedat.ini", "s/Data0000.dat", "s/preview.jpg")
    for sources in ([tmp_path], [tmp_path / "s"], [tmp_path / "s", slide]):
        assert collect_inputs(sources)[0] == [Input(slide)]
    assert collect_inputs([tmp_path])[1] == []


def test_a_dicom_series_is_one_input(tmp_path, data):
    for name, source in (("a", "dicom-highdicom"), ("b", "dicom-highdicom"), ("c", "dicom-camelyon")):
        (tmp_path / f"{name}.dcm").write_bytes(
            next((data / "formats/slides" / source).iterdir()).read_bytes()
        )
    for sources in ([tmp_path], sorted(tmp_path.iterdir())):
        assert names(collect_inputs(sources)[0], tmp_path) == ["a.dcm", "c.dcm"]


def test_our_own_output_is_never_input(tmp_path, make):
    make("a.svs", "out/x.png", "earlier/x.png", "moved/result.json", "moved/tissue.ome.tif")
    make("model/card.json", "model/net.onnx", "model/curves.png", "lab/b.svs", "lab/summary.csv")
    claim_output_folder(tmp_path / "earlier")
    inputs, skipped = collect_inputs([tmp_path], out=tmp_path / "out")
    assert names(inputs, tmp_path) == ["a.svs", "lab/b.svs"]
    assert names(skipped, tmp_path) == ["earlier", "lab/summary.csv", "model", "moved", "out"]


def test_results_may_be_written_among_the_slides(tmp_path, make):
    make("a.svs", "a-0123456789/overview.jpg")
    claim_output_folder(tmp_path)
    assert names(collect_inputs([tmp_path], out=tmp_path)[0], tmp_path) == ["a.svs"]


def test_finding_nothing_is_a_wrong_call(tmp_path, make):
    make("notes.docx")
    with pytest.raises(UsageError, match=r"(?s)No slides.*notes\.docx"):
        collect_inputs([tmp_path])
    with pytest.raises(InputError, match="no rows"):
        collect_inputs([make("list.csv", content="image\n")])


def test_a_list_gives_each_row_its_columns(tmp_path, make):
    slide, left, right = make("scans/Café.svs"), make("l.json"), make("r.json")
    typed = unicodedata.normalize("NFD", "Scans\\café.SVS")
    rows = f"image;mpp;roi;case;specimen;Age\n{typed};0,5;l.json;P1;core;61\n{slide};0;r.json;;;"
    listed = make("list.csv", content=rows)
    assert collect_inputs([listed]) == (
        [
            Input(slide, 0.5, left, "P1", "core", {"Age": "61"}, listed_in=(listed,)),
            Input(slide, roi=right, extra={"Age": ""}, listed_in=(listed,)),
        ],
        [],
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("missing.svs,,,P2", "'missing.svs' was not found"),
        ("x" * 5000 + ",,,P2", "was not found"),
        ("D:\\scans\\b.svs,,,P2", "Windows path"),
        ("b.svs,high,,P2", "not a number"),
        ("b.svs,-1,,P2", "mpp is -1"),
        ("b.svs,,gone.json,P2", "'gone.json' was not found"),
        ("b.svs,,,P2,spill", "more cells"),
        (",0.5,,P2", "names no image"),
    ],
    ids=range(8),
)
def test_a_bad_row_fails_alone(make, row, cause):
    make("a.svs", "b.svs")
    bad, good = collect_inputs([make("list.csv", content=f"image,mpp,roi,case\n{row}\na.svs,,,P1")])[0]
    assert "list.csv, line 2" in bad.error
    assert cause in bad.error
    assert (bad.case, good.case, good.error) == ("P2", "P1", None)


def test_a_case_is_one_however_it_is_typed(make):
    make("a.svs", "b.svs")
    rows = "image,case,specimen\na.svs,Zoé 1,Core\nb.svs,ZOE\u0301\u00a01,core"
    inputs, _ = collect_inputs([make("list.csv", content=rows)])
    assert {(entry.case, entry.specimen) for entry in inputs} == {("Zoé 1", "Core")}


def test_a_slide_listed_twice_counts_once_and_must_agree(tmp_path, make):
    make("a.svs", "b.svs")
    rows = "image,case\na.svs,P1\nb.svs,P2\n./a.svs,P1\nb.svs,P3"
    (first, second), _ = collect_inputs([tmp_path, make("list.csv", content=rows)])
    assert (first.case, first.error) == ("P1", None)
    assert "listed twice" in second.error


def test_a_folder_of_regions_is_matched_by_name(tmp_path, make):
    make("in/a.ome.tif", "in/b.svs", "in/b.1.svs", "in/none.svs", "in/x/s.svs", "in/y/s.svs", "in/two.svs")
    make("roi/A.geojson", "roi/b.svs.xml", "roi/b.1.json", "roi/x/s.json", "roi/two.json", "roi/two.xml")
    inputs, _ = collect_inputs([tmp_path / "in"], roi=tmp_path / "roi")
    found = {entry.path.relative_to(tmp_path / "in").as_posix(): entry for entry in inputs}
    assert {name: entry.roi.name for name, entry in found.items() if not entry.error} == {
        "a.ome.tif": "A.geojson",
        "b.svs": "b.svs.xml",
        "b.1.svs": "b.1.json",
        "x/s.svs": "s.json",
    }
    assert "no region file" in found["none.svs"].error
    assert "no region file" in found["y/s.svs"].error
    assert "both" in found["two.svs"].error


def test_one_region_file_never_serves_two_slides(tmp_path, make):
    roi = make("roi/s.json", "in/x/s.svs", "in/y/s.svs")
    inputs, _ = collect_inputs([tmp_path / "in"], roi=roi.parent)
    assert ["more than one slide" in entry.error for entry in inputs] == [True, True]
    with pytest.raises(UsageError, match="Give a folder"):
        collect_inputs([tmp_path / "in"], roi=roi)
    assert collect_inputs([tmp_path / "in/x"], roi=roi)[0][0].roi == roi


def test_an_excluded_row_is_counted_whatever_else_is_wrong_with_it(tmp_path, make):
    make("a.svs", "b.svs", "c.svs", "more/d.svs", "roi/a.json", "roi/b.json")
    rows = [
        "a.svs,,P1,FALSE",
        "b.svs,,P2,no",
        "c.svs,high,P3,folded",
        "gone.svs,,P4,withdrew",
        ",,P5,no block",
    ]
    rows += ["more,,P6,IHC", "x" * 5000 + ",,P7,typo"]
    listed = make("list.csv", content="\n".join(["image,mpp,case,Exclude", *rows]))
    inputs, _ = collect_inputs([tmp_path, listed], roi=tmp_path / "roi")
    assert {entry.case: entry.exclude for entry in inputs} == {
        **{"P1": None, "P2": None, "P3": "folded", "P4": "withdrew"},
        **{"P5": "no block", "P6": "IHC", "P7": "typo"},
    }
    assert {(entry.error, entry.listed_in) for entry in inputs} == {(None, (listed,))}


def test_a_slide_cannot_be_both_excluded_and_not(make):
    make("a.svs")
    (entry,), _ = collect_inputs([make("list.csv", content="image,case,exclude\na.svs,P1,folded\na.svs,P1,")])
    assert "different exclude" in entry.error
    assert entry.exclude is None


def test_one_map_serves_two_slides_only_where_a_list_says_so(tmp_path, make):
    given, own = make("given.csv", "in/a.svs", "in/b.svs", "c.svs"), make("own.csv")
    with pytest.raises(UsageError, match="map of one slide, but there are 2"):
        collect_inputs([tmp_path / "in"], tma_map=given)
    with pytest.raises(UsageError, match="no such file"):
        collect_inputs([tmp_path / "c.svs"], tma_map=tmp_path / "in")
    listed = make("list.csv", content="image,TMA map\nin/a.svs,own.csv\nin/b.svs,own.csv\nc.svs,")
    assert [entry.tma_map for entry in collect_inputs([listed], tma_map=given)[0]] == [own, own, given]
    folder, gone = collect_inputs([make("list.csv", content="image,tma_map\nin,own.csv\nc.svs,gone.csv")])[0]
    assert "holds 2 slides" in folder.error
    assert "'gone.csv' was not found" in gone.error
