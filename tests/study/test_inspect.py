"""`mitostroma inspect` on lists and folders."""

import json
import shutil

import made_slides
import pytest
from made_arrays import centres_um, discs, grid


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for seed, (name, mpp) in enumerate({"fine": 0.25, "middling": 1, "coarse": 30, "unscaled": None}.items()):
        made_slides.write_svs(folder / f"{name}.svs", made_slides.tissue(256, 256, seed=seed), mpp=mpp)
    shutil.copy(folder / "fine.svs", folder / "copy.svs")
    (folder / "cut.svs").write_bytes((folder / "fine.svs").read_bytes()[:4000])
    (folder / "bad.geojson").write_text("{")
    return folder


def test_a_list_gets_a_line_per_slide_with_what_would_fail(run, scans):
    expected = {
        "fine.svs,P1,,": ("ok", "0.25 µm/px", "the same slide as copy.svs of case P2"),
        "copy.svs,P2,,": ("ok", "of case P1"),
        "middling.svs,P3,,": ("ok", "too coarse for the model 'mitosis'"),
        "coarse.svs,P4,,": ("fails", "30 µm/px", "too coarse for the model 'tissue'"),
        "unscaled.svs,P5,,": ("fails", "no scale", "--mpp"),
        "cut.svs,P6,,": ("fails", "truncated"),
        "gone.svs,P7,,": ("fails", "line 8", "not found"),
        "lost.svs,P8,,no block": ("excluded", "no block"),
        "middling.svs,P3,bad.geojson,": ("fails", "bad.geojson"),
    }
    (listed := scans / "list.csv").write_text("\n".join(["image,case,roi,exclude", *expected]))
    *lines, _, total = run("inspect", listed, status=1).stdout.splitlines()
    for line, (row, (status, *words)) in zip(lines, expected.items(), strict=True):
        assert line.split()[:2] == [status, row.split(",")[0]]
        assert all(word in line for word in words), line
    assert total == "Of 9: 3 ok, 5 would fail, 1 excluded."


def test_a_folder_takes_the_options_of_analyze(run, scans, tmp_path):
    for name in ("fine.svs", "unscaled.svs", "bad.geojson"):
        shutil.copy(scans / name, tmp_path)
    shown = json.loads(run("inspect", tmp_path, "--mpp", 0.3, "--json").stdout)
    assert [(each["status"], each["mpp"], each["width_px"]) for each in shown["slides"]] == [
        ("ok", 0.25, 256),
        ("ok", 0.3, 256),
    ]
    assert [each["path"] for each in shown["skipped"]] == [str(tmp_path / "bad.geojson")]


def test_a_map_is_fitted(run, tmp_path):
    is_tissue = discs(centres_um(grid(3, 2)[1:]).values(), mpp=1)
    made_slides.write_svs(tmp_path / "a.svs", made_slides.paved(is_tissue, mpp=1), mpp=1)
    shutil.copy(tmp_path / "a.svs", tmp_path / "b.svs")
    (tmp_path / "a.csv").write_text("P1,P1,P2\nP2,P3,P3")
    (tmp_path / "b.csv").write_text("P1,P1,P2\nP2,P3,P3\nP4,P4,P5")
    (tmp_path / "list.csv").write_text("image,tma_map\na.svs,a.csv\nb.svs,b.csv")
    fitting, unsure, *_ = run("inspect", tmp_path / "list.csv", status=1).stdout.splitlines()
    assert "the map fits: 6 cores of 3 cases, 1 lost" in fitting
    assert "more than one placement" in unsure
