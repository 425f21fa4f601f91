"""Tissue, glass, ink, blur and stain."""

import csv

import cv2
import made_slides
import numpy as np
import pytest
import shapely
import skimage.data

from mitostroma.geometry import PixelBox
from mitostroma.raster import LABEL_MPP
from mitostroma.slides import open_slide, read_whole_image
from mitostroma.survey.mask import NotHE, NoTissue, check_survey, count_values
from mitostroma.survey.mask import survey as unchecked_survey
from mitostroma.survey.quality import find_blur

FIELD = made_slides.tissue(800, 600, mpp=1)


@pytest.fixture
def as_slide(tmp_path_factory):
    def opened(rgb, mpp=1):
        path = tmp_path_factory.mktemp("image") / "image.bmp"
        return open_slide(made_slides.write_image(path, np.asarray(rgb, np.uint8)), mpp=mpp)

    return opened


def survey(slide, *, needs_he=True):
    found = unchecked_survey(slide, needs_he=needs_he)
    check_survey(slide, found, needs_he=needs_he)
    return found


def paled(rgb, strength):
    return 242 * (rgb / 242) ** strength


def turned_hue(rgb, degrees):
    hsv = cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + degrees) % 360
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def manifest(data, name):
    rows = csv.DictReader((data / name).read_text().splitlines())
    return [row | {"path": (data / name).parent / row["image"], "mpp": float(row["mpp"])} for row in rows]


@pytest.mark.parametrize("strength", [1, 0.25])
@pytest.mark.parametrize("lamp", [(1, 1, 1), (0.7, 0.7, 0.7), (1, 0.95, 0.82)], ids=["white", "dim", "warm"])
def test_every_fragment_is_kept_and_no_glass(as_slide, strength, lamp):
    discs = [(150, 150, 100), (420, 100, 30), (700, 400, 8), (330, 420, 60), (560, 300, 15)]
    found = survey(as_slide(paled(made_slides.on_glass(800, 560, discs, mpp=2), strength) * lamp, 2))
    assert found.mask.at(np.array(discs)[:, :2] * 2.0).all()
    assert found.tissue_mm2 == pytest.approx(sum(np.pi * (2e-3 * disc[2]) ** 2 for disc in discs), rel=0.06)


@pytest.mark.parametrize("strength", [0.25, 1, 1.6])
def test_a_field_without_glass_is_all_tissue(as_slide, strength):
    found = survey(as_slide(paled(FIELD, strength)))
    assert (found.tissue_mm2, found.excluded_mm2()) == (pytest.approx(0.48, rel=0.002), {})


def test_fat_cells_are_analyzed_but_a_wide_hole_is_not(as_slide):
    rgb = FIELD.copy()
    cv2.circle(rgb, (150, 150), 60, made_slides.GLASS, -1)
    cv2.circle(rgb, (520, 320), 200, made_slides.GLASS, -1)
    assert survey(as_slide(rgb)).mask.at(np.array([[150.0, 150], [520, 320]])).tolist() == [1, 0]


def test_the_mask_has_no_seams_and_follows_a_region(as_slide):
    slide = as_slide(made_slides.paved(np.ones((200, 2400)), mpp=4), 4)
    assert survey(slide).mask.read(slide.extent(LABEL_MPP)).all()
    ring = shapely.Point(4096, 400).buffer(350).difference(shapely.Point(4096, 400).buffer(60))
    y, x = np.mgrid[:200, :2400]
    expected = shapely.intersects_xy(ring, 4 * x + 2, 4 * y + 2)
    assert count_values(unchecked_survey(slide, threads=3).mask, ring)[1] == expected.sum()


def test_glass_with_noise_shadow_dust_and_ink_is_no_tissue(as_slide):
    y, x = np.mgrid[:600, :800]
    shadow = 1 - 0.2 * (np.hypot(x - 400, y - 300) / 500)[..., None] ** 2
    rgb = (
        made_slides.glass(800, 600) * shadow + np.random.default_rng(0).normal(0, 2, (600, 800, 3))
    ).astype("u1")
    cv2.circle(rgb, (200, 200), 10, (120, 120, 120), -1)
    with pytest.raises(NoTissue, match="no tissue found, only glass"):
        survey(as_slide(rgb))
    with pytest.raises(NoTissue, match=r"no tissue found.*ink"):
        survey(as_slide(cv2.line(rgb, (0, 400), (800, 500), (30, 60, 190), 80)))


@pytest.mark.parametrize("pen", [(30, 140, 70), (30, 60, 190), (20, 30, 120), (25, 25, 25), (210, 30, 35)])
@pytest.mark.parametrize("opacity", [1, 0.8])
def test_ink_is_left_out_and_reported(as_slide, pen, opacity):
    rgb = FIELD.astype(float)
    rgb[200:400] += opacity * (pen - rgb[200:400])
    found = survey(as_slide(rgb))
    assert not found.mask.read(PixelBox(0, 50, 200, 50)).any()
    assert found.excluded_mm2() == {"ink": pytest.approx(0.17, abs=0.015)}
    assert found.tissue_mm2 + found.excluded_mm2()["ink"] == pytest.approx(0.48, rel=0.002)


@pytest.mark.parametrize("pen", [(30, 140, 70), (30, 60, 190), (25, 25, 25), (210, 30, 35)])
def test_a_line_of_ink_too_thin_for_the_search_of_gaps_is_left_out(as_slide, pen):
    rgb = FIELD.astype(float)
    rgb[200:248] += 0.85 * (pen - rgb[200:248])
    assert survey(as_slide(rgb)).mask.read(PixelBox(0, 50, 200, 12)).mean() < 0.02


@pytest.mark.parametrize(
    "pen",
    [(60, 150, 120), (130, 200, 170), (50, 90, 190), (110, 160, 220), (40, 50, 130), (40, 40, 45)],
    ids=["green", "light green", "blue", "light blue", "navy", "black"],
)
def test_real_tissue_that_shows_through_ink_is_left_out(data, as_slide, pen):
    fields = [cv2.imread(str(row["path"])) for row in manifest(data, "unlabelled/fields.csv")[:6]]
    rgb = np.hstack([cv2.resize(field, (64, 64), interpolation=cv2.INTER_AREA) for field in fields])
    rgb = np.vstack([rgb, rgb * np.divide(pen[::-1], 242), rgb])[..., ::-1]
    kept = survey(as_slide(rgb, 4)).mask.read(PixelBox(0, 0, 6 * 64, 3 * 64))
    assert kept[64:128].mean() < 0.1 and kept[:56].mean() > 0.97


def test_a_small_biopsy_in_a_large_ring_of_ink_is_still_he(as_slide):
    rgb = cv2.circle(
        made_slides.on_glass(900, 900, [(450, 450, 40)], mpp=4), (450, 450), 350, (30, 140, 70), 80
    )
    assert survey(as_slide(rgb, 4)).tissue_mm2 == pytest.approx(np.pi * 0.16**2, rel=0.08)


@pytest.mark.parametrize(
    "photograph", ["astronaut", "chelsea", "coffee", "rocket", "camera", "immunohistochemistry"]
)
def test_photographs_and_immunostains_are_not_he(as_slide, photograph):
    rgb = np.atleast_3d(getattr(skimage.data, photograph)())
    with pytest.raises(NotHE, match="not H&E"):
        survey(as_slide(rgb, 0.5))
    assert survey(as_slide(rgb, 0.5), needs_he=False).tissue_mm2 > 0


def test_a_section_with_saffron_is_refused_by_its_name(as_slide):
    rgb = made_slides.on_glass(900, 900, [(450, 450, 400)])
    is_collagen = (rgb[..., 1] < 200) & (np.arange(900) < 400)
    rgb[is_collagen] = rgb[is_collagen][:, [0, 2, 1]]
    with pytest.raises(NotHE, match="HES"):
        survey(as_slide(rgb, 0.5))


@pytest.mark.parametrize("background", [0, 15])
@pytest.mark.parametrize("cytoplasm", [(0, 0, 0), (90, 0, 0), (0, 90, 0)])
def test_fluorescence_is_not_he(as_slide, background, cytoplasm):
    nuclei, body = FIELD[..., :1] < 130, 1 - FIELD[..., 1:2] / 255
    with pytest.raises((NotHE, NoTissue), match="not H&E"):
        survey(as_slide(background + nuclei * (0, 0, 220) + body * cytoplasm))


@pytest.mark.parametrize("name", ["tissue/tiles.csv", "mitosis/patches.csv", "unlabelled/fields.csv"])
def test_real_he_is_accepted(data, name):
    rows = manifest(data, name)
    for row in rows[:: len(rows) // 40]:
        if row.get("label") != "glass":
            found = survey(open_slide(row["path"], mpp=row["mpp"]))
            assert found.tissue_mm2 > 0 and not found.excluded_mm2(), row["image"]


@pytest.mark.parametrize(
    "change",
    [
        lambda rgb: rgb,
        lambda rgb: paled(rgb, 0.5).clip(0, 255),
        *(lambda rgb, by=by: turned_hue(rgb, by) for by in (-18, 18)),
    ],
    ids=["as scanned", "pale", "bluer", "redder"],
)
def test_the_mask_keeps_labelled_tissue(data, as_slide, change):
    lost = labelled = 0
    for row in [row for row in manifest(data, "tissue/fields.csv") if row["split"] == "val"][::2]:
        is_labelled = cv2.imread(str(data / "tissue" / row["mask"]), cv2.IMREAD_GRAYSCALE)[4::8, 4::8] > 0
        slide = as_slide(
            change(
                cv2.resize(
                    read_whole_image(row["path"]), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA
                )
            ),
            2,
        )
        lost += (is_labelled & (survey(slide).mask.read(slide.extent(LABEL_MPP)) == 0)).sum()
        labelled += is_labelled.sum()
    assert lost / labelled < 0.002


@pytest.mark.parametrize(("sigma_um", "share"), [(0.75, 0), (2.5, 1), (10, 1)])
def test_real_tissue_is_blurred_only_when_far_out_of_focus(data, as_slide, sigma_um, share):
    rgb = read_whole_image(manifest(data, "tissue/fields.csv")[0]["path"])
    slide = as_slide(cv2.GaussianBlur(rgb, (0, 0), sigma_um / 0.5), 0.5)
    assert find_blur(slide, slide.extent(LABEL_MPP)).mean() == pytest.approx(share, abs=0.02)


def test_blur_is_found_where_it_is_in_any_box_and_pale_tissue_is_not_blur(as_slide):
    rgb = FIELD.copy()
    rgb[:, 400:] = cv2.GaussianBlur(FIELD, (0, 0), 4)[:, 400:]
    rgb[:, :200] = paled(FIELD, 0.2)[:, :200]
    slide = as_slide(rgb, 1.0108)
    blurred = find_blur(slide, slide.extent(LABEL_MPP))
    assert not blurred[:, :92].any() and blurred[:, 110:].all()
    for box in slide.extent(LABEL_MPP).tiles(53):
        inside = box.intersection(slide.extent(LABEL_MPP))
        assert np.array_equal(find_blur(slide, inside), blurred[inside.slices])
