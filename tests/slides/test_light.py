"""One section gives the same survey however it was lit, stained, marked or photographed."""

import csv

import cv2
import made_slides
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from mitostroma.geometry import PixelBox
from mitostroma.models.card import Card
from mitostroma.slides import open_slide, read_whole_image
from mitostroma.survey.condition import condition
from mitostroma.survey.facts import Facts, why_no_count
from mitostroma.survey.light import seen
from mitostroma.survey.mask import Ground, NotHE, check_survey, survey

GLASS = made_slides.GLASS[0]
HEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)  # absorbance of R, G, B
Y, X = np.mgrid[-1:1:500j, -1:1:500j].astype(np.float32)[..., None]
RADIUS = np.hypot(X, Y)
IS_GLASS = np.maximum(abs(X), abs(Y)) > 0.72


@pytest.fixture(scope="module", params=["ICPR2012", "VGH", "ATYPIA14"])
def field(data, request):
    """360 µm of carcinoma at 0.5 µm/px, from three labs."""
    rows = (
        (data / folder / row["image"], float(row["mpp"]))
        for folder in ("mitosis", "tissue")
        for row in csv.DictReader((data / folder / "fields.csv").read_text().splitlines())
        if row["cohort"] == request.param
    )
    path, mpp = next(rows)
    rgb = cv2.resize(read_whole_image(path), None, fx=mpp / 0.5, fy=mpp / 0.5, interpolation=cv2.INTER_AREA)
    return np.pad(rgb, ((0, 100), (0, 100), (0, 0)), "reflect")[:720, :720]


@pytest.fixture(scope="module")
def section(field):
    """The field on glass, at 1 µm/px."""
    small = cv2.resize(field, (360, 360), interpolation=cv2.INTER_AREA)
    return np.pad(small, ((70, 70), (70, 70), (0, 0)), constant_values=GLASS)


@pytest.fixture
def surveyed(tmp_path_factory):
    def survey_of(rgb, mpp=1):
        path = tmp_path_factory.mktemp("image") / "image.bmp"
        slide = open_slide(made_slides.write_image(path, np.rint(rgb).clip(0, 255).astype(np.uint8)), mpp=mpp)
        found = survey(slide)
        check_survey(slide, found)
        return found, seen(slide, found.facts).read(slide.extent(mpp), mpp)

    return survey_of


def restained(rgb, stains, others):
    basis = np.array([*stains, np.cross(*stains)])
    amounts = -np.log(rgb.clip(1) / GLASS) @ np.linalg.inv(basis)
    return GLASS * np.exp(-amounts[..., :2] @ np.array(others))


@pytest.mark.parametrize(
    "light",
    [
        0.7,
        0.4,
        (0.85, 0.93, 1),
        (1, 0.9, 0.7),
        (1, 0.87, 0.95),
        1 - 0.18 * RADIUS**2,
        np.exp(-0.25 * RADIUS**2),
        (0.82 + 0.18 * X) * (0.9, 0.95, 1),
    ],
    ids=["dim", "dark", "bluish", "warm", "pink", "vignette", "bell", "slope"],
)
def test_any_light_is_seen_as_white(surveyed, section, light):
    (clean, _), (found, rgb) = surveyed(section), surveyed(section * light)
    assert np.abs(rgb - section.astype(float)).mean() < 4
    assert (found.tissue_mm2, found.excluded_mm2()) == (pytest.approx(clean.tissue_mm2, rel=0.03), {})
    assert found.facts.hematoxylin == pytest.approx(clean.facts.hematoxylin, rel=0.1)
    assert "light was corrected" in found.facts.notes[0]


def test_usual_light_and_an_image_without_glass_are_left_as_they_are(surveyed, section):
    for rgb in (section, section * 0.95, made_slides.tissue(500, 500, mpp=1) * 0.6):
        found, view = surveyed(rgb)
        assert np.array_equal(view, np.rint(rgb)) and (found.facts.notes, found.excluded_mm2()) == ((), {})


@pytest.mark.parametrize(("color", "grain"), [((213, 162, 203), 0), ((215, 185, 208), 0.2)])
def test_smooth_stroma_is_not_taken_for_glass_under_pink_light(surveyed, color, grain):
    rgb = made_slides.tissue(500, 500, mpp=1) * 0.8
    rgb[:, 150:] = color + grain * (rgb[:, 150:, 1:2] - 110).clip(-25, 25)
    assert surveyed(rgb)[0].facts.white is None


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    path = made_slides.write_image(
        tmp_path_factory.mktemp("lit") / "a.png", made_slides.tissue(300, 200) // 2
    )
    white = np.random.default_rng(0).uniform(130, 240, (9, 9, 3)).tolist()
    return seen(open_slide(path, mpp=0.5), Facts(white=white, field_um=[(5, 9), (140, 20), (60, 100)]))


@given(st.floats(0.3, 4), st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_a_corrected_pixel_is_the_same_in_any_box(corrected, mpp, shares):
    extent = corrected.extent(mpp)
    box = PixelBox(*(int(share * extent.height) for share in shares)).grown(1).intersection(extent)
    assert np.array_equal(corrected.read(box, mpp), corrected.read(extent, mpp)[box.slices])


@pytest.mark.parametrize("where", [IS_GLASS, IS_GLASS & (X > 0)], ids=["all glass", "half"])
@pytest.mark.parametrize("haze", [(238, 222, 234), (236, 200, 225)])
def test_a_pink_haze_is_glass(surveyed, section, where, haze):
    (clean, _), (found, rgb) = surveyed(section), surveyed(np.where(where, haze + 4 * np.sin(9 * Y), section))
    assert (found.tissue_mm2, found.excluded_mm2()) == (pytest.approx(clean.tissue_mm2, rel=0.04), {})
    assert np.abs(rgb - section.astype(float))[80:-80, 80:-80].mean() < 4


@pytest.mark.parametrize(
    ("pen", "reach"),
    [
        *((pen, reach) for pen in [(0.6, 0.35, 0.8), (0.9, 0.3, 0.3), (0.5, 0.5, 0.5)] for reach in (0.6, 1)),
        *((pen, 1) for pen in [(0.78, 0.55, 0.9), (0.95, 0.55, 0.55), (0.72, 0.72, 0.72)]),
    ],
)
def test_violet_red_and_grey_pen_is_ink_and_a_pale_one_is_followed_from_the_glass(
    surveyed, section, pen, reach
):
    stroke = (abs(Y) < 0.35) & (abs(X) <= reach)
    found, _ = surveyed(np.where(stroke, section * pen, section))
    is_ink = found.ground.read(found.ground.extent) == Ground.INK
    assert is_ink[stroke[2::4, 2::4, 0]].mean() > 0.97 and not is_ink[abs(Y[2::4, 2::4, 0]) > 0.45].any()


def test_a_pale_pen_is_followed_across_a_large_slide(surveyed):
    is_tissue = np.pad(np.ones((200, 2200)), 120)
    rgb = made_slides.paved(is_tissue, mpp=4).astype(float)
    rgb[170:270] *= 0.75, 0.55, 0.9
    assert surveyed(rgb, 4)[0].excluded_mm2() == {"ink": pytest.approx(0.42 * 9.76, rel=0.1)}


@pytest.mark.parametrize(("surround", "rim"), [(12, 0.004), (30, 0.08), (0, 0.08)])
def test_the_surround_of_an_eyepiece_is_outside_the_image(surveyed, section, surround, rim):
    shown = ((0.7 - RADIUS) / rim).clip(0, 1)
    found, rgb = surveyed(section * shown + surround * (1 - shown))
    assert not found.excluded_mm2() and (rgb[RADIUS[..., 0] > 0.7] == 255).all()
    assert found.tissue_mm2 == pytest.approx(np.pi * (0.25 * (0.7 - rim)) ** 2, rel=0.12)


def test_swapped_red_and_blue_are_refused_by_name(surveyed, field):
    with pytest.raises(NotHE, match="red and blue channels were swapped"):
        surveyed(field[..., ::-1], 0.5)


@pytest.mark.parametrize("red", [(0.21, 0.85, 0.48), (0.27, 0.68, 0.68), (0.1, 0.95, 0.3)])
def test_an_immunostain_with_a_red_chromogen_is_not_he(surveyed, red):
    with pytest.raises(NotHE):
        surveyed(restained(skimage.data.immunohistochemistry(), (HEMATOXYLIN, DAB), (HEMATOXYLIN, red)), 0.5)


@pytest.mark.parametrize("degrees", [10, 20])
def test_a_lab_with_a_redder_eosin_is_no_immunostain(field, degrees):
    hsv = cv2.cvtColor(field.astype(np.float32) / 255, cv2.COLOR_RGB2HSV) + np.float32([degrees, 0, 0])
    redder = (255 * cv2.cvtColor(hsv % 360, cv2.COLOR_HSV2RGB).clip(0, 1)).astype(np.uint8)
    assert "chromogen" not in (condition([redder]).not_he or "")


def test_a_faded_or_soft_slide_is_outside_a_detectors_range(surveyed, field):
    def reason(rgb, **limits):
        card = Card(name="a", task="mitosis", runner="heatmap", mpp=0.5, threshold=0.5, **limits)
        return (why_no_count(surveyed(rgb, 0.5)[0].facts, card) or [None])[0]

    faded = restained(field, (HEMATOXYLIN, EOSIN), (np.multiply(HEMATOXYLIN, 0.15), np.multiply(EOSIN, 0.6)))
    soft = cv2.GaussianBlur(field, (0, 0), 2)
    reasons = [reason(rgb, least_hematoxylin=0.5, least_sharpness=0.55) for rgb in (field, faded, soft)]
    assert reasons == [None, "faded", "out_of_focus"]
    assert reason(faded) is None


def test_a_faded_stain_is_deepened_and_its_glass_is_not(surveyed, field):
    section = np.pad(field, ((256, 48), (0, 0), (0, 0)), constant_values=GLASS)
    found, rgb = surveyed(GLASS * (section.clip(1) / GLASS) ** 0.15, 0.5)
    assert (rgb[:250] == GLASS).all() and "deepened" in found.facts.notes[0]
    assert surveyed(rgb, 0.5)[0].facts.hematoxylin > 2 * found.facts.hematoxylin


@pytest.mark.parametrize(("hematoxylin", "is_noted"), [(0.72, False), (0.55, True)])
def test_a_slight_deepening_gets_no_note(surveyed, hematoxylin, is_noted):
    rgb = made_slides.tissue(512, 512)
    strength = hematoxylin / surveyed(rgb, 0.5)[0].facts.hematoxylin
    facts = surveyed(GLASS * (rgb / GLASS) ** strength, 0.5)[0].facts
    assert facts.deepening.hematoxylin == pytest.approx(0.8 / hematoxylin, rel=0.03)
    assert facts.detector_deepening.hematoxylin == pytest.approx(1.1 / hematoxylin, rel=0.03)
    assert any("deepened" in note for note in facts.notes) == is_noted


def test_a_slightly_pale_stain_is_deepened_for_the_detector_alone(surveyed):
    rgb = made_slides.tissue(512, 512)
    strength = 0.95 / surveyed(rgb, 0.5)[0].facts.hematoxylin
    facts = surveyed(GLASS * (rgb / GLASS) ** strength, 0.5)[0].facts
    assert facts.deepening is None
    assert facts.detector_deepening.hematoxylin == pytest.approx(1.1 / 0.95, rel=0.03)
