import os
import pty
import subprocess
import sys
from contextlib import suppress

import made_slides
import onnxruntime
import pytest
import shapely
import tifffile
from made_regions import write_regions
from outputs import PUBLIC_FILES, summary_rows
from stored_results import rows, shapes
from tiny_models import draw_figures, draw_in_epithelium

import mitostroma
from mitostroma import analyze
from mitostroma.errors import UsageError
from mitostroma.models.graph import Graph


def test_one_bad_input_harms_no_other(run, field, tiny_options, tmp_path):
    folder = field.parent
    (folder / "cut [red].svs").write_bytes(field.read_bytes()[:300])
    (folder / "notes.txt").write_text("mine")
    made_slides.write_image(folder / "no scale.png", made_slides.tissue(200, 200))
    made_slides.write_svs(folder / "glass.svs", made_slides.glass(512, 512))
    done = run("analyze", folder, "-o", tmp_path / "out", *tiny_options, status=1)
    by_name = {row["slide"]: row for row in summary_rows(tmp_path / "out")}
    assert [name for name, row in by_name.items() if row["status"] == "ok"] == ["field.svs"]
    assert by_name["field.svs"]["mitoses"] == "3"
    assert all((tmp_path / "out" / by_name["field.svs"]["folder"] / name).is_file() for name in PUBLIC_FILES)
    assert "--mpp" in by_name["no scale.png"]["error"]
    assert "no tissue found" in by_name["glass.svs"]["error"]
    assert "Skipped" in done.stderr and "notes.txt" in done.stderr
    assert "cut [red].svs" in done.stdout
    assert "1 done, 3 failed" in done.stdout


def test_a_terminal_shows_the_time_left(core, tiny_options, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "mitostroma", "analyze", core, "-o", tmp_path, *tiny_options]
    shown = b""
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        with suppress(OSError):  # how Linux ends a terminal
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b" left" in shown and b"report.html" in shown


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "mitostroma", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "analyze" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "pydantic", "onnxruntime", "torch"}


def test_every_public_name_exists():
    assert all(getattr(mitostroma, name) for name in mitostroma.__all__)


@pytest.mark.parametrize("option", [["--only", "both"], ["--workers", "0"], ["--tissue-model", "absent"]])
def test_a_wrong_call_exits_with_2_and_writes_nothing(run, field, tmp_path, option):
    assert option[1] in run("analyze", field, "-o", tmp_path / "out", *option, status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"mpp": 0}, "--mpp"),
        ({"hotspot_area": float("nan")}, "--hotspot-area"),
        ({"only": "stroma"}, "--only"),
        ({"device": "gpu"}, "--device"),
        ({"shard": "3/2"}, "--shard"),
        ({"per_region": True}, "--roi"),
        ({"roi_class": "Tumor"}, "--roi"),
    ],
)
def test_wrong_options_are_named(field, tiny, tmp_path, options, named):
    with pytest.raises(UsageError, match=named):
        analyze(field, tmp_path / "out", **tiny, **options)


def test_the_output_cannot_be_a_file(field, tiny):
    with pytest.raises(UsageError, match="-o"):
        analyze(field, field, **tiny)


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA is there")
def test_a_device_that_is_not_there_is_an_error(field, tiny, tmp_path):
    with pytest.raises(UsageError, match="onnxruntime-gpu"):
        analyze(field, tmp_path / "out", device="cuda", **tiny)


def test_only_leaves_the_other_figures_empty(field, tiny, tmp_path):
    both, tissue, mitosis = (
        analyze(field, tmp_path / "out", only=only, **tiny)[0] for only in (None, "tissue", "mitosis")
    )
    assert isinstance(both, mitostroma.Result)
    assert (tissue.stroma_percent, tissue.mitoses) == (both.stroma_percent, None)
    assert (mitosis.stroma_percent, mitosis.mitoses) == (None, 3)
    assert mitosis.tumor_bed_mm2 == both.tumor_bed_mm2 > 0.04


def test_too_coarse_for_mitoses_is_empty_with_the_reason(tiny, tmp_path):
    image = made_slides.write_image(tmp_path / "a.png", made_slides.tissue(400, 400, mpp=1))
    analyze(image, tmp_path / "out", mpp=1, **tiny)
    [row] = summary_rows(tmp_path / "out")
    assert (row["status"], row["mitoses"], row["mitotic_score"]) == ("ok", "", "")
    assert 0 < float(row["stroma_percent"]) < 100
    assert "too coarse" in row["notes"]
    assert row["reason"] == analyze(image, tmp_path / "out", mpp=4, **tiny)[0].reason == "too_coarse"


def test_many_images_open_each_graph_once(tiny, tmp_path, monkeypatch):
    opened, initialize = [], Graph.__init__
    monkeypatch.setattr(Graph, "__init__", lambda *arguments: opened.append(initialize(*arguments)))
    images = [
        made_slides.write_image(
            tmp_path / f"{count}.png",
            draw_figures(made_slides.tissue(256, 256), [(20 + 15 * i, 60) for i in range(count)], 0.5),
        )
        for count in (5, 0, 3, 1, 4, 2)
    ]
    results = analyze(images, tmp_path / "out", mpp=0.5, workers=3, **tiny)
    assert [result.mitoses for result in results] == [5, 0, 3, 1, 4, 2]
    assert len(opened) == 2


def test_an_unforeseen_error_fails_only_its_input(field, core, tiny, tmp_path, monkeypatch):
    def open_or_break(path, **options):
        return mitostroma.open_slide(path, **options) if path == field else 1 / 0

    monkeypatch.setattr("mitostroma.analysis.slide.open_slide", open_or_break)
    broken, sound = analyze([core, field], tmp_path / "out", **tiny)
    assert "ZeroDivisionError" in broken.error
    assert sound.status == "ok"


def test_memory_that_runs_out_is_blamed_on_no_model(field, tiny, tmp_path, monkeypatch):
    def run_out(*_):
        raise RuntimeError("Non-zero status code returned while running Conv node: std::bad_alloc")

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_out)
    [result] = analyze(field, tmp_path / "out", device="cpu", **tiny)
    assert result.error.startswith(f"{field}: the memory ran out")


def test_each_scene_has_its_result_and_the_case_pools_them(tiny, tmp_path):
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as tiff:
        for count in (1, 2):
            rgb = draw_figures(made_slides.tissue(512, 512, seed=count), [(50, 50), (150, 100)][:count], 0.5)
            tiff.write(rgb, tile=(256, 256), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    (tmp_path / "list.csv").write_text("image,case\ntwo.ome.tif,P1")
    first, second = analyze(tmp_path / "list.csv", tmp_path / "out", **tiny)
    assert (first.mitoses, second.mitoses, second.slide) == (1, 2, "two.ome.tif [Scene 2]")
    (figure_px,) = shapes(first.folder / "mitoses.geojson", "Mitosis")
    assert figure_px.distance(shapely.Point(100, 100)) < 4
    assert rows(tmp_path / "out" / "cases.csv")[0]["mitoses"] == "3"


def test_regions_together_apart_and_cut_out(field, tiny, tmp_path):
    drawn = {
        "left": ("Tumor", shapely.box(0, 0, 320, 320)),
        "right": ("Tumor", shapely.box(360, 0, 480, 200)),
        "duct": ("DCIS", shapely.box(80, 80, 120, 120)),
    }
    options = {"roi": write_regions(tmp_path / "a.geojson", drawn), "roi_class": "Tumor", **tiny}
    [together] = analyze(field, tmp_path / "together", **options)
    assert (together.mitoses, together.bed_source) == (3, "roi")
    assert together.tissue_mm2 == pytest.approx(0.16**2 + 0.06 * 0.1)
    apart = analyze(field, tmp_path / "apart", per_region=True, exclude_class="DCIS", **options)
    assert {result.region: result.mitoses for result in apart} == {"left": 1, "right": 1}


@pytest.fixture(scope="module")
def microarray(tmp_path_factory):
    """Two rows of three cores, with 0 to 5 figures."""
    centres = [(600 + 1100 * column, 600 + 1100 * row) for row in range(2) for column in range(3)]
    rgb = made_slides.on_glass(3400, 2300, [(x, y, 450) for x, y in centres])
    for count, (x, y) in enumerate(centres):
        draw_in_epithelium(rgb, [(x / 2 + 30 * i, y / 2) for i in range(count)], 0.5)
    return made_slides.write_svs(tmp_path_factory.mktemp("tma") / "tma.svs", rgb, mpp=None)


def test_a_microarray_is_reported_core_by_core(microarray, tiny, tmp_path, blocks_run):
    assert analyze(microarray, tmp_path, **tiny)[0].status == "failed"
    results = analyze(microarray, tmp_path, mpp=0.5, workers=2, **tiny)
    assert {r.region: r.mitoses for r in results} == {
        "A-1": 0,
        "A-2": 1,
        "A-3": 2,
        "B-1": 3,
        "B-2": 4,
        "B-3": 5,
    }
    assert all(result.hotspot_count is None for result in results)
    assert [row["status"] for row in summary_rows(tmp_path)] == ["ok"] * 6
    blocks_run.clear()
    assert analyze(microarray, tmp_path, mpp=0.5, **tiny) == results
    assert not blocks_run


def test_round_pieces_that_the_list_gives_to_one_case_are_one_patients(microarray, tiny, tmp_path):
    (tmp_path / "list.csv").write_text(f"image,mpp,case\n{microarray},0.5,P1")
    [result] = analyze(tmp_path / "list.csv", tmp_path / "out", **tiny)
    assert (result.core, result.mitoses) == (None, 15)


def test_a_region_never_pools_cores(microarray, tiny, tmp_path):
    roi = write_regions(tmp_path / "a.geojson", {"two": ("Tumor", shapely.box(1160, 50, 3350, 1140))})
    results = analyze(microarray, tmp_path / "out", mpp=0.5, roi=roi, **tiny)
    assert {result.region: result.mitoses for result in results} == {"A-2": 1, "A-3": 2}


def test_the_bundled_models_on_real_scanner_files(run, data, tmp_path):
    slides = [
        data / "formats" / "slides" / name for name in ("CMU-1-Small-Region.svs", "OS-1-detail.ome.tif")
    ]
    run("analyze", *slides, "-o", tmp_path)
    svs, ome = summary_rows(tmp_path)
    assert 0.5 < float(svs["tissue_mm2"]) < 1
    assert float(ome["mpp"]) == pytest.approx(0.2271, abs=1e-4)
    assert svs["mitotic_score"] == ome["mitotic_score"] == ""


def test_a_region_that_is_gone_leaves_the_tables(field, tiny, tmp_path):
    drawn = {name: ("Tumor", shapely.box(x, 0, x + 200, 400)) for name, x in (("left", 0), ("right", 300))}
    roi, out = write_regions(tmp_path / "a.geojson", drawn), tmp_path / "out"
    analyze(field, out, roi=roi, per_region=True, **tiny)
    write_regions(roi, {"left": drawn["left"], "renamed": drawn["right"]})
    analyze(field, out, roi=roi, per_region=True, **tiny)
    assert [row["slide"] for row in summary_rows(out)] == [
        "field.svs [left]",
        "field.svs [renamed]",
    ]


def test_a_result_at_a_wrong_scale_gives_way_to_the_cores(microarray, tiny, tmp_path):
    assert [result.region for result in analyze(microarray, tmp_path, mpp=0.2, **tiny)] == [None]
    analyze(microarray, tmp_path, mpp=0.5, **tiny)
    assert [row["mpp"] for row in summary_rows(tmp_path)] == ["0.5"] * 6


def test_a_name_that_the_terminal_cannot_show(run, field, tiny_options, tmp_path):
    slide = field.rename(field.with_name("Grüße 乳腺.svs"))
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "1 done" in run("analyze", slide, "-o", tmp_path / "out", *tiny_options, env=ascii_only).stdout
