"""Pixels at any scale: the same as OpenSlide's, the same in any box, and in the right place."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import cv2
import imagecodecs
import made_slides
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from made_scanner_files import write_leica, write_mirax

from mitostroma.geometry import PixelBox
from mitostroma.slides import GLASS, UnreadableRegion, open_slide
from mitostroma.slides.tiff_plane import TiffPlane

FIELD = made_slides.tissue(768, 512)


def whole(slide, mpp=None):
    return slide.read(slide.extent(mpp or slide.mpp), mpp or slide.mpp)


def by_openslide(path):
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]


def error(rgb, expected):
    return np.abs(rgb.astype(float) - expected).mean()


@pytest.mark.parametrize(
    "name", ["CMU-1-Small-Region.svs", "CMU-1-Small-Region.jpeg.tiff", "small.svs", "boxes.tiff"]
)
def test_real_tiles_are_openslides_pixel_for_pixel(data, name):
    path = data / "formats/slides" / name
    with open_slide(path, mpp=0.499) as slide:
        assert np.array_equal(whole(slide), by_openslide(path))


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_reduced_decoding_keeps_openslides_colors(data, factor):
    path = data / "formats/slides/CMU-1-Small-Region.svs"
    with openslide.OpenSlide(path) as reference, open_slide(path) as slide:
        full = np.asarray(reference.read_region((800, 1600), 0, (512, 512)))[..., :3]
        ours = slide.read(
            PixelBox(800 // factor, 1600 // factor, 512 // factor, 512 // factor), 0.499 * factor
        )
    assert error(ours, cv2.resize(full, ours.shape[:2], interpolation=cv2.INTER_AREA)) < 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subsampling": (2, 1)},
        {"photometric": "rgb", "compressionargs": {"outcolorspace": "rgb"}},
        {"compression": 33005, "compressionargs": {"codecformat": "j2k"}},
    ],
    ids=["ycbcr 4:2:0", "ycbcr 4:2:2", "rgb", "jpeg 2000"],
)
def test_every_kind_of_svs_tile_has_openslides_colors(tmp_path, options):
    path = made_slides.write_svs(tmp_path / "slide.svs", FIELD[:256, :256], **options)
    with open_slide(path) as slide:
        assert np.array_equal(whole(slide), by_openslide(path))
        assert error(whole(slide), FIELD[:256, :256]) < 6


def test_rgb_tiles_that_call_themselves_ycbcr_follow_the_svs_header(tmp_path):
    tile = imagecodecs.jpeg8_encode(FIELD[:256, :256].copy(), 95, colorspace="ycbcr", subsampling="444")
    path = tmp_path / "slide.svs"
    options = {"tile": (256, 256), "compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}}
    description = "Aperio Image Library\n|MPP = 0,5"
    tifffile.imwrite(path, iter([tile]), shape=(256, 256, 3), dtype="u1", description=description, **options)
    with open_slide(path) as slide:
        assert slide.mpp == 0.5
        assert error(whole(slide), FIELD[:256, :256]) < 3


@pytest.mark.parametrize("scanned_mpp", [0.2527, 0.45])
def test_the_same_jpeg_pixels_read_alike_with_and_without_a_half_size_level(tmp_path, scanned_mpp):
    with_level, without = (
        open_slide(made_slides.write_svs(tmp_path / f"{len(by)}.svs", FIELD, mpp=scanned_mpp, downsamples=by))
        for by in ((1, 2), (1,))
    )
    assert np.array_equal(whole(with_level, 0.9), whole(without, 0.9))
    assert 0 < error(whole(with_level, 1), whole(without, 1)) < 8  # from here on, the level is used


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    rgb = made_slides.tissue(1003, 771)
    rgb[300:600, 500:] = 0
    return [
        open_slide(made_slides.write_svs(folder / "a.svs", rgb, mpp=0.2527, tile_px=240)),
        open_slide(made_slides.write_image(folder / "a.png", rgb), mpp=0.263),
        open_slide(write_leica(folder / "a.scn", rgb, (301, 77))),
    ]


@given(st.integers(0, 2), st.floats(0.2, 9), st.lists(st.floats(-0.1, 1.1), min_size=4, max_size=4))
def test_a_pixel_is_the_same_in_any_box(slides, index, mpp, edges):
    slide = slides[index]
    extent = slide.extent(mpp)
    left, right = sorted(round(edge * extent.width) for edge in edges[:2])
    top, bottom = sorted(round(edge * extent.height) for edge in edges[2:])
    box, around = PixelBox(left, top, right - left + 1, bottom - top + 1), extent.grown(extent.width // 8 + 2)
    assert np.array_equal(slide.read(box, mpp), slide.read(around, mpp)[box.relative_to(around).slices])


def test_threads_read_the_same_pixels(slides):
    boxes = [tile.grown(20) for tile in PixelBox(0, 0, 500, 400).tiles(100)]
    for slide in slides:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(slide.read, boxes, [0.5] * len(boxes)))
        assert np.array_equal(together, [slide.read(box, 0.5) for box in boxes])


@pytest.mark.parametrize(
    ("scanned_mpp", "downsamples"), [(0.207, (1, 2, 4)), (0.263, (1, 4, 16)), (0.499, (1, 3))]
)
def test_the_far_corner_aligns_at_every_scale(tmp_path, scanned_mpp, downsamples):
    rgb = made_slides.glass(30_011, 255)
    rgb[100:164, 29_800:29_864] = 100
    path = made_slides.write_svs(tmp_path / "long.svs", rgb, mpp=scanned_mpp, downsamples=downsamples)
    centre_um = np.array([29_832, 132]) * scanned_mpp
    with open_slide(path) as slide:
        for mpp in (0.25, 0.5, 1, 1.5, 4):
            box = PixelBox.covering((*(centre_um - 25), *(centre_um + 25)), mpp).intersection(
                slide.extent(mpp)
            )
            moments = cv2.moments(242 - slide.read(box, mpp)[..., 1].astype(np.float32))
            found = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (box.x, box.y) + 0.5
            assert found == pytest.approx(centre_um / mpp, abs=0.15)


@pytest.mark.parametrize("factor", [1.7, 2.6, 3.3, 7.1])
def test_fine_stripes_do_not_alias(tmp_path, factor):
    stripes = np.full((64, 600, 3), 100, np.uint8)
    stripes[:, ::2] = 200
    with open_slide(made_slides.write_image(tmp_path / "stripes.png", stripes), mpp=0.25) as slide:
        assert whole(slide, 0.25 * factor)[:, 1:-2].std() < 0.4 * stripes.std()


@pytest.mark.parametrize("name", ["slide.scn", "slide.mrxs", "Schnitt ä.MRXS"])
def test_positions_start_at_the_scanned_bounds(tmp_path, name):
    is_leica = name.endswith("scn")
    path = (
        write_leica(tmp_path / name, FIELD, (768, 512))
        if is_leica
        else write_mirax(tmp_path / name, FIELD, (3, 2))
    )
    with open_slide(path) as slide:
        assert (slide.origin_px, slide.width_px, slide.height_px, slide.mpp) == ((768, 512), 768, 512, 0.5)
        assert error(whole(slide), FIELD) < 4


@pytest.mark.parametrize("name", ["slide.mrxs", "slide.MRXS"])
def test_a_mirax_slide_opens_by_its_folder(tmp_path, name):
    path = write_mirax(tmp_path / name, FIELD, (0, 0))
    with open_slide(tmp_path / "slide") as slide:
        assert slide.path == path


def test_what_is_outside_transparent_missing_or_black_is_glass(tmp_path):
    black, clear = FIELD.copy(), np.dstack([FIELD, np.full(FIELD.shape[:2], 255, np.uint8)])
    black[:, 250:] = clear[:, 250:] = 0
    tifffile.imwrite(tmp_path / "clear.tif", clear, tile=(256, 256))
    tiles = iter([FIELD[:256, :256], None, None, FIELD[256:, :256], None, None])
    tifffile.imwrite(
        tmp_path / "sparse.tif", tiles, shape=FIELD.shape, dtype="u1", tile=(256, 256), compression="zlib"
    )
    made_slides.write_svs(tmp_path / "black.svs", black)
    for path in tmp_path.iterdir():
        with open_slide(path, mpp=0.5) as slide:
            rgb = slide.read(PixelBox(0, 0, 800, 600), 0.5)
        assert (rgb[:, 256:] == GLASS).all() and (rgb[512:] == GLASS).all(), path
        assert error(rgb[:512, :240], FIELD[:, :240]) < 5


def test_a_black_nucleus_is_not_glass(tmp_path):
    rgb = cv2.circle(FIELD.copy(), (100, 100), 12, (0, 0, 0), -1)
    with open_slide(made_slides.write_image(tmp_path / "field.png", rgb), mpp=0.5) as slide:
        assert np.array_equal(whole(slide), rgb)


def test_black_nuclei_do_not_make_a_tile_be_decoded_twice(tmp_path, monkeypatch):
    rgb = FIELD.copy()
    for x in range(32, 768, 100):
        cv2.circle(rgb, (x, 96), 6, (0, 0, 0), -1)
    monkeypatch.setattr("mitostroma.slides.tiff_pyramid.CACHE_BYTES", 1)
    with (
        open_slide(made_slides.write_svs(tmp_path / "slide.svs", rgb)) as slide,
        mock.patch.object(TiffPlane, "samples", autospec=True, side_effect=TiffPlane.samples) as decoded,
    ):
        whole(slide)
    assert decoded.call_count == 6


@pytest.mark.parametrize("name", ["slide.svs", "slide.scn"], ids=["direct", "through OpenSlide"])
def test_a_damaged_tile_is_marked_and_the_rest_stays_readable(tmp_path, name):
    path = tmp_path / name
    made_slides.write_svs(path, FIELD) if name.endswith("svs") else write_leica(path, FIELD, (256, 256))
    with open_slide(path) as slide:
        expected = whole(slide)
    made_slides.damage_tile(path, 1, 0)
    with open_slide(path) as slide:
        with pytest.raises(UnreadableRegion, match="x = 256, y = 0"):
            whole(slide)
        rgb, unreadable = slide.read_marked(slide.extent(0.5), 0.5)
    assert unreadable[:256, 256:512].all() and unreadable.sum() == 256 * 256
    assert np.array_equal(rgb[~unreadable], expected[~unreadable])


def test_a_damaged_coarse_level_is_mended_from_the_full_resolution(tmp_path):
    path = made_slides.write_svs(tmp_path / "slide.svs", FIELD)
    made_slides.damage_tile(path, 0, 0, page=2)
    with open_slide(path) as slide:
        assert error(whole(slide, 2), cv2.resize(FIELD, (192, 128), interpolation=cv2.INTER_AREA)) < 3
