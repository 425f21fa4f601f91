"""Slides as users bring them, through `analyze` and `inspect`."""

import json
import shutil
import struct
import sys
import zlib

import cv2
import made_slides
import numpy as np
import pytest
import tifffile
from made_scanner_files import write_czi, write_mirax, write_zarr
from outputs import summary_rows
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model

MITOSES_UM = [(60, 60), (190, 190), (440, 60), (440, 320)]
FIELD = made_slides.tissue(1024, 768)
for x, y in 2 * np.array(MITOSES_UM):  # a mitosis counts only amid what the tiny model takes for epithelium
    FIELD[y - 50 : y + 50, x - 50 : x + 50, 1] = 0.7 * FIELD[y - 50 : y + 50, x - 50 : x + 50, 1]
draw_figures(FIELD, MITOSES_UM, 0.5)
FIELD_MM2 = 0.512 * 0.384
PATIENT = "Patient-Name-4711"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tissue, mitosis = tiny_tissue_model(folder / "tissue"), tiny_mitosis_model(folder / "mitosis")
    return ["--tissue-model", tissue, "--lesion-model", "none", "--mitosis-model", mitosis]


@pytest.fixture(scope="module")
def batch(run, models, tmp_path_factory):
    """One run over a folder of awkward slides: its output folder and its rows by relative path."""
    folder, out = tmp_path_factory.mktemp("slides"), tmp_path_factory.mktemp("out")

    def write(name, rgb, **options):
        (folder / name).parent.mkdir(exist_ok=True)
        return made_slides.write_svs(folder / name, rgb, **options)

    sound = write("one/slide.svs", FIELD)
    write("two/slide.svs", FIELD[:, :512])
    (folder / "truncated.svs").write_bytes(sound.read_bytes()[: sound.stat().st_size // 2])
    made_slides.damage_tile(write("damaged.svs", FIELD), 1, 1)
    write_mirax(folder / "bounded.mrxs", FIELD, (3, 2))
    write("no scale.svs", FIELD[:256, :256], mpp=None)
    write("1 µm.SVS", cv2.resize(FIELD, (512, 384), interpolation=cv2.INTER_AREA), mpp=1)
    write("glass.svs", made_slides.glass(512, 512))
    write("unscanned.svs", np.pad(FIELD, ((0, 500), (0, 500), (0, 0))))
    write("inked.svs", cv2.rectangle(FIELD.copy(), (700, 0), (1024, 768), (30, 140, 70), -1))
    write("blurred.svs", np.hstack([FIELD[:, :512], cv2.GaussianBlur(FIELD[:, 512:], (0, 0), 8)]))
    write("dim.svs", (np.pad(FIELD, ((0, 200), (0, 0), (0, 0)), constant_values=242) * 0.6).astype(np.uint8))
    write_zarr(folder / "stack.ome.zarr", [cv2.GaussianBlur(FIELD, (0, 0), 6), FIELD])
    write_czi(folder / "scenes.czi", [(0, 300, FIELD[:, :512]), (2000, 0, FIELD[:512, 512:])])
    discs = [(200 + 400 * column, 200 + 400 * row, 150) for row, column in np.ndindex(2, 2)]
    write("array.svs", made_slides.on_glass(800, 800, discs, mpp=2), mpp=2)
    tifffile.imwrite(folder / "grey.ome.tif", FIELD[..., 1] * np.uint16(200), metadata={"PhysicalSizeX": 0.5})
    tifffile.imwrite(folder / "dyes.ome.tif", np.ones((5, 64, 64), np.uint16), metadata={"axes": "CYX"})
    with tifffile.TiffWriter(folder / "named.svs") as tiff:
        head = f"Aperio Image Library\n512x512|MPP = 0.5|Filename = {PATIENT}"
        tiff.write(FIELD[:512, :512], tile=(256, 256), compression="jpeg", description=head, metadata=None)
        for name in ("label", "macro"):  # as large as a level would be
            tiff.write(np.full((128, 128, 3), (0, 255, 0), np.uint8), description=f"Aperio\n{name} 128x128")
    run("analyze", folder, "-o", out, *models, status=1)
    rows = {}
    for row in summary_rows(out):
        rows.setdefault(row["path"].removeprefix(f"{folder}/"), []).append(row)
    return out, rows


def measured(batch, name):
    (row,) = batch[1][name]
    assert row["status"] == "ok", row["error"]
    return int(row["mitoses"]), float(row["tissue_mm2"]), float(row["excluded_mm2"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no scale.svs", "--mpp"),
        ("truncated.svs", "truncated"),
        ("glass.svs", "no tissue found"),
        ("grey.ome.tif", "not H&E"),
        ("dyes.ome.tif", "not H&E"),
    ],
)
def test_a_bad_slide_fails_with_its_cause_and_no_number(batch, name, message):
    (row,) = batch[1][name]
    assert (row["status"], row["mitoses"], row["tissue_mm2"]) == ("failed", "", "")
    assert message in row["error"]


@pytest.mark.parametrize(
    "name", ["one/slide.svs", "bounded.mrxs", "unscanned.svs", "dim.svs", "stack.ome.zarr"]
)
def test_a_sound_slide_has_its_mitoses_in_place_whatever_surrounds_the_scan(batch, name):
    assert measured(batch, name) == (4, pytest.approx(FIELD_MM2, rel=0.02), 0)
    features = json.loads((batch[0] / batch[1][name][0]["folder"] / "mitoses.geojson").read_text())[
        "features"
    ]
    places = [
        np.reshape(feature["geometry"]["coordinates"], (-1, 2)).mean(axis=0) * 0.5
        for feature in features
        if feature["properties"]["classification"]["name"] == "Mitosis"
    ]
    assert all(np.linalg.norm(np.subtract(places, known), axis=1).min() < 3 for known in MITOSES_UM)


def test_slides_of_one_name_stay_apart_and_a_mirax_folder_is_one_slide(batch):
    assert measured(batch, "two/slide.svs") == (2, pytest.approx(FIELD_MM2 / 2, rel=0.02), 0)
    assert [name for name in batch[1] if "bounded" in name] == ["bounded.mrxs"]


@pytest.mark.parametrize(
    ("name", "mitoses", "share"),
    [("damaged.svs", 3, 1 / 12), ("inked.svs", 2, 0.34), ("blurred.svs", 2, 0.5)],
)
def test_damage_ink_and_blur_are_left_out_and_reported(batch, name, mitoses, share):
    areas = [
        pytest.approx(part * FIELD_MM2, abs=0.07 * share * FIELD_MM2 + 0.002) for part in (1 - share, share)
    ]
    assert measured(batch, name) == (mitoses, *areas)


def test_each_scene_has_a_row(batch):
    assert sorted(row["mitoses"] for row in batch[1]["scenes.czi"]) == ["1", "2"]


def test_a_scan_too_coarse_for_mitoses_still_gives_the_stroma(batch):
    (row,) = batch[1]["1 µm.SVS"]
    assert (row["status"], row["mitoses"]) == ("ok", "")
    assert 0 < float(row["stroma_percent"]) < 100 and "coarse" in row["notes"]


def test_a_microarray_gives_a_result_per_core(batch):
    areas = [float(row["tissue_mm2"]) for row in batch[1]["array.svs"]]
    assert areas == [pytest.approx(np.pi * 0.3**2, rel=0.04)] * 4


def test_nothing_that_names_the_patient_leaves_the_reader(run, batch):
    out, (row,) = batch[0], batch[1]["named.svs"]
    assert (row["status"], float(row["excluded_mm2"])) == ("ok", 0)  # the green label would count as ink
    assert not any(PATIENT.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())
    shown = run("inspect", row["path"], "--json").stdout
    assert PATIENT not in shown and json.loads(shown)["levels_px"] == [[512, 512]]


def test_real_scanner_files(run, data, models, tmp_path):
    run("analyze", data / "formats/slides", "-o", tmp_path, *models, status=1)
    rows = {row["path"].split("formats/slides/")[1].split("/")[0]: row for row in summary_rows(tmp_path)}
    assert len(rows) == len(summary_rows(tmp_path))
    for name, mpp in {"CMU-1-Small-Region.svs": 0.499, "OS-1-detail.ome.tif": 0.2271}.items():
        assert (rows[name]["status"], float(rows[name]["mpp"])) == ("ok", pytest.approx(mpp, abs=1e-4))
    for name, message in {
        "kather1.tif": "--mpp",
        "boxes.tiff": "--mpp",
        "CMU-1-Small-Region.jpeg.tiff": "--mpp",
        "dicom-camelyon": "coarse",
        "dicom-highdicom": "no tissue found",
        "OS-2-ndpi.ome.tif": "not H&E",
        "small.svs": "too small",
        "vsi": "Convert it to OME-TIFF",
    }.items():
        assert rows[name]["status"] == "failed" and message in rows[name]["error"], name


def test_inspect_shows_a_real_dicom_folder_without_its_tags(run, data, tmp_path):
    shutil.copytree(data / "formats/slides/dicom-highdicom", tmp_path / "slide")
    assert json.loads(run("inspect", tmp_path / "slide", "--json").stdout) == {
        "path": str(tmp_path / "slide/sm_image.dcm"),
        "format": "dicom",
        "width_px": 50,
        "height_px": 50,
        "levels_px": [[50, 50]],
        "downsamples": [1],
        "mpp": 0.499,
        "scale_fault": None,
        "size_mm": pytest.approx([0.02495, 0.02495]),
        "notes": [],
    }


def test_inspect_works_without_a_scale_and_says_how_to_give_one(run, tmp_path):
    shown = run("inspect", made_slides.write_image(tmp_path / "a.png", FIELD)).stdout
    assert "1024 × 768" in shown and "unknown" in shown and "--mpp" in shown
    assert "no such file" in run("inspect", tmp_path / "b.png", status=1).stderr


def png_header(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    head = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT" + zlib.compress(bytes(1000))) + chunk(b"IEND")


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_limits_refuse_at_once_and_a_huge_sparse_slide_is_analyzed_under_a_memory_cap(run, models, tmp_path):
    (folder := tmp_path / "slides").mkdir()
    (folder / "wide.png").write_bytes(png_header(12_000, 11_000))
    (folder / "bomb.png").write_bytes(png_header(60_000, 60_000))
    with (folder / "heavy.jpg").open("wb") as file:
        file.write(b"\xff\xd8\xff")
        file.truncate(1_100_000_000)
    packed = {"dtype": "u1", "compression": "zlib", "bigtiff": True, "metadata": None}
    nothing = zlib.compress(b"")
    tifffile.imwrite(
        folder / "strip.tif", iter([nothing]), shape=(50_000, 50_000, 3), rowsperstrip=50_000, **packed
    )
    tifffile.imwrite(folder / "tile.tif", iter([nothing]), shape=(16, 16, 3), tile=(65_536, 65_536), **packed)
    tifffile.imwrite(folder / "long.tif", iter([nothing]), shape=(1, 2_000_000, 3), **packed)
    too_large = {path.name for path in folder.iterdir()}
    entities = '<?xml version="1.0"?><!DOCTYPE OME [<!ENTITY a "aaaa">]><OME>&a;</OME>'
    tifffile.imwrite(folder / "entities.tif", FIELD[:64, :64], description=entities, metadata=None)
    with tifffile.TiffWriter(folder / "sparse.tif", bigtiff=True) as tiff:
        for downsample in (1, 4, 16):
            side = 200_704 // downsample
            last = made_slides.glass(1024, 1024) if downsample < 16 else made_slides.glass(256, 256)
            small = cv2.resize(
                FIELD, None, fx=1 / downsample, fy=1 / downsample, interpolation=cv2.INTER_AREA
            )
            last[-small.shape[0] :, -small.shape[1] :] = small
            tiles = iter([b""] * ((side // len(last)) ** 2 - 1) + [zlib.compress(last.tobytes())])
            options = {"tile": last.shape[:2], "subfiletype": downsample > 1, "metadata": None}
            tiff.write(tiles, shape=(side, side, 3), dtype="u1", compression="zlib", **options)

    options = ["--mpp", 0.5, "--workers", 2, *models]
    run("analyze", folder, "-o", tmp_path / "out", *options, status=1, preexec_fn=cap_memory)
    rows = {row["path"].removeprefix(f"{folder}/"): row for row in summary_rows(tmp_path / "out")}
    assert {
        name for name, row in rows.items() if "too large" in row["error"] and "limit" in row["error"]
    } == too_large
    assert "entities" in rows["entities.tif"]["error"].removeprefix(str(folder / "entities.tif"))
    assert (rows["sparse.tif"]["mitoses"], float(rows["sparse.tif"]["tissue_mm2"])) == (
        "4",
        pytest.approx(FIELD_MM2, rel=0.03),
    )
