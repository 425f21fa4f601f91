"""A file as cameras and converters save it gives the same pixels and scale as a clean one."""

import io
import struct

import cv2
import imagecodecs
import made_slides
import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from made_scanner_files import write_mirax
from outputs import summary_rows
from PIL import Image, ImageCms, ImageOps
from tiny_models import tiny_tissue_model

from mitostroma.errors import InputError
from mitostroma.slides import describe_slide, open_slide, read_whole_image, slides_in_folder

FIELD = made_slides.tissue(200, 150)
OPAQUE = np.dstack([FIELD, np.full(FIELD.shape[:2], 255, np.uint8)])
PLANES = np.moveaxis(FIELD, 2, 0)


def error(path, expected=FIELD):
    return np.abs(read_whole_image(path).astype(float) - expected).mean()


@pytest.mark.parametrize("layout", [{"tile": (64, 64)}, {"rowsperstrip": 32}], ids=["tiled", "striped"])
@pytest.mark.parametrize(
    "codec", [None, "lzw", "zlib", "zstd", "packbits", "jpeg", "jpeg2000", "webp", "jpegxl"]
)
def test_tiff_in_any_usual_codec(tmp_path, layout, codec):
    tifffile.imwrite(tmp_path / "image.tif", FIELD, compression=codec, **layout)
    assert error(tmp_path / "image.tif") <= (4 if codec == "jpeg" else 0)


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (PLANES, {"photometric": "rgb", "planarconfig": "separate"}),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate", "tile": (64, 64), "compression": "lzw"}),
        (PLANES, {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}}),
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}),
        (np.stack([FIELD // 2, FIELD, FIELD // 2]), {"ome": True, "metadata": {"axes": "ZYXS"}}),
        (OPAQUE, {}),
        (FIELD * np.uint16(257), {"byteorder": ">"}),
        (FIELD * np.uint16(16), {"compression": "zlib", "predictor": True}),
        (FIELD / np.float32(255), {"photometric": "rgb"}),
        (np.dstack([255 - FIELD, 0 * FIELD[..., 0]]), {"photometric": "separated"}),
        (cv2.cvtColor(FIELD, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]], {"photometric": "ycbcr"}),
    ],
    ids=["planar", "planar tiles", "channels", "imagej", "z", "alpha", "16", "12", "float", "cmyk", "ycbcr"],
)
def test_tiff_in_any_usual_layout(tmp_path, samples, options):
    tifffile.imwrite(tmp_path / "image.tif", samples, **options)
    assert error(tmp_path / "image.tif") < 1


@pytest.mark.parametrize("name", ["a.png", "Färbung 1.PNG", "a.bmp", "a.webp", "a.JPG", "really a png.jpg"])
def test_ordinary_images_are_told_by_their_content(tmp_path, name):
    kind = "PNG" if "png" in name else None
    Image.fromarray(FIELD).save(tmp_path / name, kind, lossless=True, quality=98, subsampling=0)
    assert error(tmp_path / name) <= (2 if name == "a.JPG" else 0)


@pytest.mark.parametrize(
    "samples", [OPAQUE, FIELD * np.uint16(257), OPAQUE * np.uint16(257), FIELD * np.uint16(16)]
)
def test_png_with_alpha_or_16_bits(tmp_path, samples):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples))
    assert error(tmp_path / "a.png") < 1


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_palette(tmp_path, suffix):
    image = Image.fromarray(FIELD).quantize(256)
    image.save(tmp_path / f"a{suffix}")
    assert error(tmp_path / f"a{suffix}", np.asarray(image.convert("RGB"))) < 1


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_an_icc_profile_is_applied(tmp_path, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"gXYZ", b"rXYZ").replace(b"----", b"gXYZ")
    profile = swapped.replace("sRGB".encode("utf-16-be"), "GRB ".encode("utf-16-be"))
    Image.fromarray(FIELD[..., [1, 0, 2]]).save(
        tmp_path / f"a{suffix}",
        icc_profile=profile,
        **({"quality": 98, "subsampling": 0} if suffix == ".jpg" else {}),
    )
    assert error(tmp_path / f"a{suffix}") < 2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(FIELD).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(FIELD).save(tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    tifffile.imwrite(tmp_path / "a.tif", FIELD, extratags=[(0x0112, "H", 1, orientation)])
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    assert all(error(path, expected) < 2 for path in tmp_path.iterdir())


def test_ome_pyramid_beside_a_larger_label(tmp_path):
    path = tmp_path / "a.ome.tif"
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(made_slides.glass(300, 300), metadata={"Name": "label image"})
        scale = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.25}
        tiff.write(FIELD, tile=(64, 64), subifds=1, metadata=scale)
        tiff.write(FIELD[::2, ::2], tile=(64, 64), subfiletype=1)
    info = describe_slide(path)
    assert (info.levels_px, info.mpp, error(path)) == ([(200, 150), (100, 75)], 0.25, 0)


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        ({}, None),
        *(({"resolution": (dpi, dpi), "resolutionunit": "inch"}, None) for dpi in (72, 96, 300, 1200, 2400)),
        ({"resolution": (1890, 1890), "resolutionunit": "centimeter"}, None),  # 4,800 dpi
        ({"resolution": (40_000, 40_000), "resolutionunit": "centimeter"}, 0.25),
        ({"resolution": (40_000, 20_000), "resolutionunit": "centimeter"}, None),
        ({"resolution": (50_800, 50_800), "resolutionunit": "inch"}, 0.5),
        ({"resolution": (2, 2), "resolutionunit": "none"}, None),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "micron"}}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 42.3333, "PhysicalSizeY": 42.3333}}, None),  # 600 dpi
        ({"description": "Aperio Image\n|AppMag = 40|MPP = 0"}, None),
        ({"description": "Aperio Image\n|AppMag = 40"}, None),
        ({"description": "Aperio Image\n|AppMag = 20|MPP = 0.207"}, 0.207),
    ],
)
def test_only_a_true_scale_is_taken_from_the_file(tmp_path, options, mpp):
    tifffile.imwrite(path := tmp_path / "a.tif", FIELD, **options)
    assert describe_slide(path).mpp == mpp
    with open_slide(path, mpp=1.1 * (mpp or 0) or 0.3) as slide:
        assert (slide.mpp, slide.mpp_source) == ((mpp, "file") if mpp else (0.3, "--mpp"))


@pytest.mark.parametrize(
    ("options", "stated"),
    [
        ({"resolution": (20_000, 20_000), "resolutionunit": "inch"}, "1.27"),
        ({"ome": True, "metadata": {"PhysicalSizeX": 1.0}}, "1"),
        ({"resolution": (4, 4), "imagej": True, "metadata": {"unit": "micron"}}, "0.25"),
    ],
)
def test_only_a_scanners_scale_wins_against_the_option(tmp_path, options, stated):
    tifffile.imwrite(path := tmp_path / "a.tif", FIELD, **options)
    with pytest.raises(InputError, match=f"says {stated} µm/px and --mpp says 0.5.*mpp column"):
        open_slide(path, mpp=0.5)
    assert open_slide(path, mpp=0.5, override_mpp=0.5).mpp == 0.5
    assert open_slide(made_slides.write_svs(tmp_path / "a.svs", FIELD, mpp=0.25), mpp=0.5).mpp == 0.25


def test_a_list_overrides_the_file_with_a_note_and_zero_means_missing(tmp_path):
    path = made_slides.write_svs(tmp_path / "a.svs", FIELD, mpp=0.5)
    opened = [open_slide(path, override_mpp=mpp) for mpp in (0, 0.52, 0.25)]
    assert [(slide.mpp, len(slide.notes)) for slide in opened] == [(0.5, 0), (0.52, 0), (0.25, 1)]


@pytest.mark.parametrize("mpp", [None, 0, -1, 0.001, 352.78, float("nan"), float("inf")])
def test_a_missing_or_absurd_scale_names_the_option(tmp_path, mpp):
    with pytest.raises(InputError, match="--mpp"):
        open_slide(made_slides.write_image(tmp_path / "a.png", FIELD), mpp=mpp)


def test_a_damaged_jpeg_is_refused_but_a_padded_one_is_not(tmp_path):
    path = made_slides.write_image(tmp_path / "a.jpg", FIELD)
    sound = path.read_bytes()
    path.write_bytes(sound[:-2] + bytes(20) + sound[-2:])
    assert error(path) < 4
    path.write_bytes(sound[:3000] + sound[6000:])
    with pytest.raises(InputError, match="damaged"):
        read_whole_image(path)


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    small = FIELD[:40, :40]
    made_slides.write_svs(folder / "a.svs", small, tile_px=16)
    tifffile.imwrite(folder / "a.ome.tif", small, compression="lzw", rowsperstrip=8)
    tifffile.imwrite(folder / "a.tif", small)
    for suffix in (".png", ".jpg", ".bmp"):
        made_slides.write_image(folder / f"a{suffix}", small)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("index", range(6))
@given(changes=st.dictionaries(st.integers(0, 400), st.integers(0, 255), max_size=4), kept=st.floats(0, 3))
def test_a_mangled_file_gives_pixels_or_a_message(sound_files, tmp_path_factory, index, changes, kept):
    content = bytearray(sound_files[index].read_bytes())
    for offset, value in changes.items():
        content[offset] = value
    path = tmp_path_factory.getbasetemp() / f"mangled-{sound_files[index].name}"
    path.write_bytes(content[: round(kept * len(content))])
    try:
        with open_slide(path, mpp=0.5) as slide:
            assert slide.thumbnail(32).shape[2] == 3
    except InputError as refusal:
        assert path.name in str(refusal)


def write_dicom_header(path, series):
    """Only what tells series apart, after a reference to another series that must not be taken for it."""

    def uid(value):
        return struct.pack("<HH2sH", 0x20, 0x0E, b"UI", len(value)) + value

    file = io.BytesIO()
    file.write(bytes(128) + b"DICM" + struct.pack("<HH2sHI", 8, 0x1115, b"SQ", 0, 0xFFFFFFFF))
    file.write(struct.pack("<HHI", 0xFFFE, 0xE000, 0xFFFFFFFF) + uid(b"9.99"))
    file.write(struct.pack("<HHIHHI", 0xFFFE, 0xE00D, 0, 0xFFFE, 0xE0DD, 0) + uid(series))
    path.write_bytes(file.getvalue())


def test_a_folder_gives_each_slide_once_with_all_its_files(tmp_path):
    for name, series in {"1.dcm": b"1.10", "2.dcm": b"1.20", "3.DCM": b"1.10", "IM0004": b"1.20"}.items():
        write_dicom_header(tmp_path / name, series)
    write_mirax(tmp_path / "m.mrxs", made_slides.glass(256, 256), (0, 0))
    (tmp_path / "notes.txt").write_text("not a slide")
    (tmp_path / "._m.mrxs").write_text("left by macOS")
    assert [[file.name for file in files] for files in slides_in_folder(tmp_path).values()] == [
        ["1.dcm", "3.DCM"],
        ["2.dcm", "IM0004"],
        ["m.mrxs", "Data0000.dat", "Index.dat", "Slidedat.ini"],
    ]


def test_dicom_ybr_full_has_the_right_colors_or_is_refused(data, tmp_path):
    sound = next((data / "formats/slides/dicom-camelyon").iterdir())
    (tmp_path / "a.dcm").write_bytes(sound.read_bytes().replace(b"\x0c\0YBR_FULL_422", b"\x08\0YBR_FULL"))
    assert (tmp_path / "a.dcm").stat().st_size == sound.stat().st_size - 4
    try:
        assert np.array_equal(read_whole_image(tmp_path / "a.dcm"), read_whole_image(sound))
    except InputError as refusal:
        assert "YBR_FULL" in str(refusal)


def test_real_files_that_openslide_rejects(data):
    folder = data / "formats/slides"
    assert error(folder / "OS-1-detail.ome.tif", tifffile.imread(folder / "OS-1-detail.ome.tif")) < 0.1
    assert (
        error(folder / "CMU-1-Small-Region.webp.tiff", read_whole_image(folder / "CMU-1-Small-Region.svs"))
        < 8
    )
    assert error(folder / "kather1.tif", np.asarray(Image.open(folder / "kather1.tif"))) == 0


def test_a_file_of_a_kind_that_is_not_read_fails_with_the_remedy_also_in_a_folder(run, tmp_path):
    (tmp_path / "in").mkdir()
    endings = ["HEIC", "avif", "jp2", "mdsx", "tmap", "zyp"]
    for ending in endings:
        (tmp_path / "in" / f"a.{ending}").write_text(ending)
    tissue = [
        "--only",
        "tissue",
        "--lesion-model",
        "none",
        "--tissue-model",
        tiny_tissue_model(tmp_path / "m"),
    ]
    run("analyze", tmp_path / "in", "-o", tmp_path / "out", *tissue, status=1)
    rows = summary_rows(tmp_path / "out")
    assert [row["slide"] for row in rows] == [f"a.{ending}" for ending in endings]
    assert all("cannot be read" in row["error"] and "TIFF" in row["error"] for row in rows)


@pytest.mark.parametrize("is_one_file", [True, False])
def test_a_dicom_z_stack_is_named_as_one(data, tmp_path, is_one_file):
    plane = pydicom.dcmread(data / "formats/slides/dicom-highdicom/sm_image.dcm")
    if is_one_file:
        plane.NumberOfFrames, plane.PixelData = 2 * plane.NumberOfFrames, 2 * plane.PixelData
        plane.TotalPixelMatrixFocalPlanes = 2
    for number in range(1 if is_one_file else 2):
        plane.SOPInstanceUID = f"1.2.3.{number}"
        plane.save_as(tmp_path / f"{number}.dcm")
    with pytest.raises(InputError, match=r"several focal planes.*Export the plane"):
        open_slide(tmp_path)
