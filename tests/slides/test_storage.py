"""One section gives the same pixels however it is stored: deep, in stacks, in scenes, padded, as OME-Zarr."""

import json
import shutil
import sys
import tracemalloc

import cv2
import imagecodecs
import made_slides
import numpy as np
import pytest
import tifffile
import zarr
from made_scanner_files import write_czi, write_zarr

from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox
from mitostroma.inputs.collecting import collect_inputs
from mitostroma.slides import GLASS, describe_slide, open_slide, read_whole_image, scenes_of

FIELD = made_slides.tissue(600, 440)
OTHER = made_slides.tissue(600, 440, seed=1)
SOFT, SOFTER = (cv2.GaussianBlur(FIELD, (0, 0), sigma) for sigma in (0.8, 4))
SCALE = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}


def framed(rgb):
    return np.pad(rgb, ((60, 60), (60, 60), (0, 0)), constant_values=242)


def shrunk(rgb, by):
    return cv2.resize(rgb, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA)


def error(slide, expected, by=1):
    rgb = slide.read(slide.extent(0.5 * by), 0.5 * by)[: len(expected) // by, : expected.shape[1] // by]
    return np.abs(rgb.astype(float) - shrunk(expected, by)[: len(rgb), : rgb.shape[1]]).mean()


@pytest.mark.parametrize("glass", [900, 4300, 24_000, 40_000, 62_000])
@pytest.mark.parametrize("suffix", [".tif", ".png", ".zarr"])
def test_16_bits_are_scaled_by_the_glass_and_not_by_a_burnt_in_bar(tmp_path, glass, suffix):
    rgb = framed(FIELD)
    deep = np.rint(rgb * (glass / 242)).astype(np.uint16)
    deep[-30:-5, 20:400] = 65535
    path = tmp_path / f"a{suffix}"
    if suffix == ".zarr":
        write_zarr(path, [deep])
    else:
        path.write_bytes(imagecodecs.png_encode(deep)) if suffix == ".png" else tifffile.imwrite(path, deep)
    read = read_whole_image(path)[:-40].astype(float)
    assert 220 <= read[0, 0, 0] <= 250
    assert np.abs(read * (242 / read[0, 0]) - rgb[:-40]).mean() < 0.6


@pytest.mark.parametrize(
    "metadata",
    [
        {"Channel": {"Name": ["Green", "blue channel", "R"]}},
        {"Channel": {"Color": [0x00FF00FF, 0x0000FFFF, -16776961]}},
        {"Labels": ["green", "blue", "red"]},
    ],
)
def test_channels_follow_their_names(tmp_path, metadata):
    planes = np.moveaxis(FIELD[..., [1, 2, 0]], 2, 0)
    kind = {"imagej": True} if "Labels" in metadata else {"ome": True, "photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "a.tif", planes, metadata={"axes": "CYX", **metadata}, **kind)
    assert np.array_equal(read_whole_image(tmp_path / "a.tif"), FIELD)


def write_stack(path, kind, planes):
    if kind == "zarr":
        return write_zarr(path, planes)
    if kind.startswith("aperio"):
        places = [(plane, by) for plane in planes for by in (1, 4)]
        if kind == "aperio by level":
            places.sort(key=lambda place: place[1])
        codec = {"compression": 33005, "compressionargs": {"codecformat": "j2k"}} if "2000" in kind else {}
        for plane, by in places:
            options = {"description": "Aperio Image\n|MPP = 0.5", "metadata": None, **codec}
            tifffile.imwrite(path, shrunk(plane, by), tile=(128, 128), append=True, **options)
        return path
    options = {"ome": {"ome": True, "metadata": {"axes": "ZYXS"}}, "imagej": {"imagej": True}}
    tifffile.imwrite(path, np.stack(planes), **options.get(kind, {"metadata": None}))
    return path


@pytest.mark.parametrize(
    "kind", ["aperio", "aperio by level", "aperio 2000", "plain", "imagej", "ome", "zarr"]
)
def test_the_sharpest_plane_is_read_at_every_level_and_named(tmp_path, kind):
    path = write_stack(tmp_path / "stack", kind, [SOFTER, SOFT, SOFTER, FIELD])
    assert scenes_of(path) == [None]
    with open_slide(path, mpp=0.5) as slide:
        assert error(slide, FIELD) == 0 and error(slide, FIELD, 4) < 1
        assert slide.notes == ("plane 4 of its 4 focal planes is the sharpest, and was read",)


@pytest.mark.parametrize("step", [2, 4])
@pytest.mark.parametrize("is_flagged", [True, False])
def test_levels_padded_to_whole_tiles_keep_their_scale(tmp_path, step, is_flagged):
    rgb = made_slides.tissue(1792, 1700)  # seven tiles wide: a level of one tile is no seventh of it
    downsamples = [by for by in (step**power for power in range(5)) if by <= 16]
    for by in downsamples:
        level = shrunk(rgb, by)
        level = np.pad(level, [(0, -side % 256) for side in level.shape[:2]] + [(0, 0)])
        options = {"subfiletype": is_flagged and by > 1, "metadata": None, **SCALE}
        tifffile.imwrite(tmp_path / "a.tif", level, tile=(256, 256), append=True, **options)
    assert scenes_of(tmp_path / "a.tif") == [None]
    assert describe_slide(tmp_path / "a.tif").downsamples[:4] == downsamples[:4]
    with open_slide(tmp_path / "a.tif") as slide:
        assert all(error(slide, rgb[:1664], by) < 1 for by in (2, 4, 8, 16))


def write_scenes(path, kind, scenes):
    if kind == "jxr.czi":
        pytest.importorskip("pylibCZIrw")
    if kind.endswith("czi"):
        blocks = [(900 * at, 40 * at, rgb) for at, rgb in enumerate(scenes)]
        return write_czi(path, blocks, is_jpeg_xr=kind != "czi")
    if kind == "zarr":
        zarr.create_group(path, zarr_format=2)
        for at, rgb in enumerate([*scenes, FIELD[:64, :64]]):
            write_zarr(path / str(at), [rgb], name="label image" if at == len(scenes) else "scan")
        return path
    with tifffile.TiffWriter(path, ome=kind == "ome") as tiff:
        for rgb in scenes:
            options = {"metadata": {"PhysicalSizeX": 0.5}} if kind == "ome" else {"metadata": None, **SCALE}
            tiff.write(rgb, tile=(64, 64), subifds=int(kind != "plain"), **options)
            if kind != "plain" or len(rgb) > 300:
                tiff.write(shrunk(rgb, 4), tile=(64, 64), subfiletype=1, metadata=None)
    return path


@pytest.mark.parametrize("kind", ["plain", "subifds", "ome", "czi", "jxr.czi", "zarr"])
@pytest.mark.parametrize(
    "second", [framed(OTHER), OTHER[:280, :360], OTHER[:400]], ids=["same size", "half size", "other size"]
)
def test_each_scene_is_a_slide_with_its_own_origin(tmp_path, kind, second):
    scenes = [framed(FIELD), second]
    path = write_scenes(tmp_path / f"a.{kind}", kind, scenes)
    assert scenes_of(path) == ["Scene 1", "Scene 2"]
    slides = [open_slide(path, scene=name) for name in scenes_of(path)]
    for slide, rgb in zip(slides, scenes, strict=True):
        assert (slide.height_px, slide.width_px, slide.mpp) == pytest.approx((*rgb.shape[:2], 0.5))
        assert error(slide, rgb) == 0 and error(slide, rgb, 4) < 1
    assert slides[0].fingerprint != slides[1].fingerprint
    with pytest.raises(InputError, match="no Scene 3"):
        open_slide(path, scene="Scene 3")


def test_czi_in_jpeg_xr_with_focal_planes_and_a_pyramid(tmp_path, monkeypatch):
    pytest.importorskip("pylibCZIrw")
    blocks = [(-70, 30, rgb, plane, by) for plane, rgb in enumerate([SOFTER, FIELD]) for by in (1, 2, 4)]
    path = write_czi(tmp_path / "a.czi", blocks, is_jpeg_xr=True)
    assert describe_slide(path).downsamples == [1, 2, 4]
    with open_slide(path) as slide:
        assert (slide.mpp, error(slide, FIELD)) == (0.5, 0) and error(slide, FIELD, 4) < 1
        assert "plane 2 of its 2" in slide.notes[0]
    monkeypatch.setitem(sys.modules, "pylibCZIrw", None)
    with pytest.raises(InputError, match=r"a\.czi.*needs the extra mitostroma\[czi\]"):
        open_slide(path)


@pytest.mark.parametrize("name", ["mask image", "macro mask image"])
def test_the_masks_that_bio_formats_exports_are_no_scenes(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(FIELD, metadata={"PhysicalSizeX": 0.5})
        tiff.write(OTHER, metadata={"Name": name})
    assert scenes_of(tmp_path / "a.ome.tif") == [None]


def test_an_ome_tiff_takes_its_own_scale_from_its_companion(tmp_path):
    root = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'
    image = '<Image><Pixels SizeX="600" SizeY="440" PhysicalSizeX="{}"><TiffData><UUID>urn:uuid:{}</UUID>'
    images = "".join(
        image.format(*each) + "</TiffData></Pixels></Image>" for each in ((0.25, "a"), (0.46, "b"))
    )
    header = root.format("b", '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:c"/>')
    tifffile.imwrite(tmp_path / "b.ome.tif", FIELD, description=header, metadata=None)
    with pytest.raises(InputError, match="--mpp"):
        open_slide(tmp_path / "b.ome.tif")
    (tmp_path / "set.companion.ome").write_text(root.format("c", images))
    with open_slide(tmp_path / "b.ome.tif") as slide:
        assert (slide.mpp, np.array_equal(slide.read(slide.extent(0.46), 0.46)[:440, :600], FIELD)) == (
            0.46,
            True,
        )


def test_ome_zarr_0_6(tmp_path):
    group = zarr.open_group(path := write_zarr(tmp_path / "a.zarr", [FIELD], zarr_format=3))
    (image,) = group.attrs["ome"]["multiscales"]
    image["coordinateSystems"] = [{"name": "other", "axes": []}, {"name": "glass", "axes": image.pop("axes")}]
    for dataset in image["datasets"]:
        steps = [*dataset["coordinateTransformations"], {"type": "translation", "translation": [0] * 5}]
        dataset["coordinateTransformations"] = [
            {"type": "sequence", "transformations": steps, "output": {"name": "glass"}}
        ]
    group.attrs["ome"] = {"version": "0.6", "multiscales": [image]}
    assert describe_slide(path).downsamples == [1, 2]
    with open_slide(path) as slide:
        assert (slide.mpp, error(slide, FIELD)) == (0.5, 0)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("levels", ["", "0", "01"])
def test_absent_chunks_are_glass_only_if_the_writer_left_them_out(tmp_path, zarr_format, fill, levels):
    rgb = FIELD.copy()
    rgb[:200, 400:] = fill
    path = write_zarr(tmp_path / "a.zarr", [rgb], zarr_format=zarr_format, fill_value=fill)
    chunk = "{}/0.1.0.0.{}" if zarr_format == 2 else "{}/c/0/1/0/0/{}"
    (path / chunk.format(0, 2)).unlink(missing_ok=True)
    for level in levels:
        (path / chunk.format(level, 0)).unlink()
    with open_slide(path) as slide:
        unreadable = slide.read_marked(PixelBox(0, 0, 600, 440), 0.5)[1]
    if levels:
        assert unreadable[:200, :200].all() and not unreadable[:, 400:].any()
    else:
        assert unreadable is None


@pytest.mark.parametrize("layout", [{"tile": (64, 64)}, {"rowsperstrip": 32}, None])
@pytest.mark.parametrize("codec", [None, "lzw", "packbits", "zlib", "jpeg"])
def test_a_file_whose_second_half_is_zeros_is_never_glass(tmp_path, layout, codec):
    path = tmp_path / ("a.tif" if layout else "a.bmp")
    tifffile.imwrite(path, FIELD, compression=codec, **layout) if layout else made_slides.write_image(
        path, FIELD
    )
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with open_slide(path, mpp=0.5) as slide:
        rgb, unreadable = slide.read_marked(PixelBox(0, 0, 600, 440), 0.5)
    assert 0.4 < unreadable.mean() < 0.7
    assert (np.abs(rgb[~unreadable].astype(int) - FIELD[~unreadable]).max(axis=1) > 60).mean() < 0.01


def test_scenes_that_overlap_on_a_czi_canvas_count_nothing_twice(tmp_path):
    path = write_czi(tmp_path / "a.czi", [(0, 0, FIELD), (500, 400, OTHER)])
    with open_slide(path, scene="Scene 2") as slide:
        rgb = slide.read(slide.extent(0.5), 0.5)
        assert (rgb[:40, :100] == GLASS).all() and np.array_equal(rgb[40:], OTHER[40:])
        assert "overlaps" in slide.notes[0]


@pytest.mark.parametrize("options", [{"description": "label"}, {}, {"resolution": (900, 900)}])
def test_a_label_or_a_thumbnail_is_no_scene(tmp_path, options):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(FIELD, tile=(64, 64), metadata=None, **SCALE)
        tiff.write(shrunk(FIELD, 5), metadata=None, **SCALE)
        tiff.write(OTHER[:200, :200], metadata=None, resolutionunit="centimeter", **options)
    assert scenes_of(tmp_path / "a.tif") == [None]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_is_one_slide_of_a_folder(tmp_path, zarr_format):
    names = ["Blue", "Green", "Red"]
    path = write_zarr(tmp_path / "a.ome.zarr", [FIELD[..., ::-1]], zarr_format=zarr_format, channels=names)
    for source in (tmp_path, path):
        inputs, skipped = collect_inputs([source])
        assert ([entry.path for entry in inputs], skipped) == ([path], [])
    with open_slide(path) as slide:
        assert (slide.format, slide.mpp, error(slide, FIELD)) == ("ome-zarr", 0.5, 0)
        assert open_slide(shutil.copytree(path, tmp_path / "copy")).fingerprint == slide.fingerprint
    (path / ("0/0.1.0.1.1" if zarr_format == 2 else "0/c/0/1/0/1/1")).write_bytes(b"damaged")
    with open_slide(path) as slide:
        unreadable = slide.read_marked(slide.extent(0.5), 0.5)[1]
        assert unreadable[200:400, 200:400].all() and not unreadable[400:].any()


def test_ome_zarr_without_a_header_or_with_a_codec_that_runs_code_is_refused(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", [FIELD])
    header = json.loads((path / "0/.zarray").read_text())
    (path / "0/.zarray").write_text(json.dumps(header | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(InputError, match="pickle"):
        open_slide(path)
    (path / ".zattrs").unlink()
    with pytest.raises(InputError, match=r"a\.zarr"):
        open_slide(path)


@pytest.mark.parametrize("claim", ['SizeZ="1"', 'PlaneCount="1"'])
def test_a_header_that_claims_endless_planes_is_refused_unread(tmp_path, claim):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", FIELD)
    header = tifffile.tiffcomment(path)
    tifffile.tiffcomment(path, header.replace(claim, claim.replace("1", "100000000")))
    tracemalloc.start()
    with pytest.raises(InputError, match="00,000,000 planes"):
        open_slide(path, mpp=0.5)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 50e6


def test_one_uncompressed_strip_may_be_of_any_size(tmp_path):
    pixels = tifffile.memmap(tmp_path / "a.tif", shape=(12_000, 11_000, 3), dtype="u1", **SCALE)
    pixels[-440:, -600:] = FIELD
    pixels.flush()
    with open_slide(tmp_path / "a.tif") as slide:
        assert np.array_equal(slide.read(PixelBox(10_400, 11_560, 600, 440), 0.5), FIELD)
