import cv2
import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, OTHER, STROMA, blobs, canvas, findings_of, nests, paint, sparse

from mitostroma.measure.bed import cut_bed
from mitostroma.measure.measurer import measure
from mitostroma.measure.stroma_field import FIXED_QUADRANTS, find_stroma_field

RADIUS_UM = (3.1e6 / np.pi) ** 0.5
EVERYWHERE = shapely.box(0, 0, 1e5, 1e5)


def field_of(labels):
    return measure(findings_of(labels, region_um=EVERYWHERE)).field


def turned(labels, angle_deg):
    turn = cv2.getRotationMatrix2D((len(labels) / 2, len(labels) / 2), angle_deg, 1)
    return cv2.warpAffine(labels, turn, labels.shape, flags=cv2.INTER_NEAREST)


def rounded(labels):
    """Cut a square map to a disc, which loses nothing when it is turned."""
    middle = len(labels) // 2
    return labels * cv2.circle(np.zeros_like(labels), (middle, middle), middle - 2, 1, -1)


def nests_at(*directions_deg, radius_um=150):
    """Return stroma with nests on the rim of the field at its middle."""
    labels = canvas(3200, 3200, STROMA)
    for angle in np.radians(directions_deg):
        centre_px = round(400 + 225 * np.cos(angle)), round(400 + 225 * np.sin(angle))
        cv2.circle(labels, centre_px, round(radius_um / 4), EPITHELIUM, -1)
    return rounded(labels)


def single_cells(labels, share):
    cells = np.random.default_rng(0).random(np.array(labels.shape) // 3 + 1) < share  # 12 µm each
    is_cell = cells.repeat(3, axis=0).repeat(3, axis=1)[: len(labels), : labels.shape[1]]
    return np.where(is_cell & (labels > 0), EPITHELIUM, labels).astype(np.uint8)


def with_core(labels, top_um, breaks_um=(), stroma_um=(2500, 3500), width_um=1000):
    paint(labels, 700, top_um, 5300, top_um + width_um, EPITHELIUM)
    paint(labels, stroma_um[0], top_um, stroma_um[1], top_um + width_um, STROMA)
    for left_um in breaks_um:
        paint(labels, left_um, top_um, left_um + 150, top_um + width_um, 0)
    return labels


def protocol(labels, x_um, y_um, side_um2=4000):
    """Return the stroma percentage of the field at a point, or None if it does not qualify."""
    y, x = 4 * np.indices(labels.shape, np.float32) + 2 - np.float32([[[y_um]], [[x_um]]])
    distance = np.hypot(x, y)
    epithelium, stroma = ((labels == value) & (distance <= RADIUS_UM) for value in (EPITHELIUM, STROMA))
    rim = epithelium & (distance >= 0.8 * RADIUS_UM)
    bed_px = epithelium.sum() + stroma.sum()
    by_degree = np.histogram(np.degrees(np.arctan2(y[rim], x[rim])), 360, (-180, 180))[0]
    quarters_um2 = [16 * np.roll(by_degree, start)[:90].sum() for start in range(360)]
    if min(quarters_um2) < side_um2 or 16 * bed_px < 0.75 * 3.1e6:
        return None
    return 100 * stroma.sum() / bed_px


def test_the_field_qualifies_and_no_other_is_much_richer():
    labels = canvas(3200, 2400, STROMA)
    labels[blobs(labels.shape, 150, 0) > np.linspace(-1, 2.5, labels.shape[1])] = EPITHELIUM
    field = field_of(paint(labels, 2400, 0, 3200, 900, OTHER))
    assert field.shape_um.area == pytest.approx(3.1e6, rel=1e-3)
    assert protocol(labels, field.circle.x_um, field.circle.y_um) == pytest.approx(
        field.stroma_percent, abs=0.1
    )
    # The grid sees only the cells that lie wholly in the rim, so a rival must qualify with some room.
    others = [
        protocol(labels, x, y, 10_000) or 0 for x in range(1000, 3000, 200) for y in range(600, 2000, 200)
    ]
    assert 0 < max(others) <= field.stroma_percent + 1


def test_stroma_beside_the_tumor_is_no_field():
    field = field_of(paint(canvas(6000, 3000, STROMA), 0, 0, 3000, 3000, EPITHELIUM))
    assert field.circle.x_um < 3000
    assert field.stroma_percent < 50


@pytest.mark.parametrize("angle_deg", [0, 30, 45, 90])
def test_on_a_core_the_field_is_cut_and_has_epithelium_at_both_ends(angle_deg):
    core = paint(canvas(8000, 8000), 400, 3500, 7600, 4500, STROMA)  # the right end is all stroma
    paint(paint(core, 400, 3500, 2400, 4500, EPITHELIUM), 3400, 3500, 4600, 4500, EPITHELIUM)
    field = field_of(turned(core, angle_deg))
    assert field.is_on_needle_core
    assert field.shape_um.area == pytest.approx(1.9e6, rel=0.1)
    assert field.stroma_percent == pytest.approx(100 * 1.0 / 1.9, abs=1.5)


def test_cores_side_by_side_each_have_their_fields():
    labels = paint(paint(canvas(6000, 2400), 0, 0, 6000, 900, EPITHELIUM), 0, 1400, 6000, 2300, EPITHELIUM)
    field = field_of(paint(labels, 2500, 1400, 3500, 2300, STROMA))
    assert field.shape_um.bounds[1] > 1300
    assert field.stroma_percent > 50


@pytest.mark.parametrize("angle_deg", [0, 20, 45, 90])
def test_tumor_must_lie_on_all_four_sides(angle_deg):
    for sides_deg in ([90, 270], [0, 90, 270]):
        assert field_of(turned(nests_at(*sides_deg, radius_um=300), angle_deg)) is None
    assert field_of(turned(nests_at(0, 90, 180, 270), angle_deg)).stroma_percent > 90


@pytest.mark.parametrize("angle_deg", [0, 45])
def test_a_wide_band_of_stroma_between_two_tumors_is_no_field(angle_deg):
    labels = rounded(paint(canvas(6000, 6000, EPITHELIUM), 0, 2100, 6000, 3900, STROMA))
    assert field_of(turned(labels, angle_deg)).stroma_percent < 20


def test_a_speck_is_no_side():
    specks = nests_at(*range(0, 360, 45), radius_um=16)
    assert field_of(np.minimum(nests_at(90, 270, radius_um=300), specks)) is None


@pytest.mark.parametrize("seed", range(6))
def test_turning_the_slide_hardly_changes_the_field(seed):
    if seed % 2:
        labels = nests(4000, (40, 150), seed, share=0.25)
    else:
        labels = np.where(blobs((1000, 1000), 400, seed) > 0, EPITHELIUM, STROMA).astype(np.uint8)
    angles_deg = [0, *np.random.default_rng(seed).uniform(0, 360, 5)]
    assert np.ptp([field_of(turned(rounded(labels), angle)).stroma_percent for angle in angles_deg]) < 3


@pytest.mark.parametrize("share", [0.055, 0.1])
@pytest.mark.parametrize("width_um", [700, 3000])
def test_the_single_cells_of_a_lobular_carcinoma_are_tumor_on_all_sides(share, width_um):
    field = field_of(single_cells(canvas(5000, width_um, STROMA), share))
    assert field.stroma_percent == pytest.approx(100 * (1 - share), abs=1)
    assert field.is_on_needle_core == (width_um == 700)


@pytest.mark.parametrize("angle_deg", [0, 20, 45, 90])
@pytest.mark.parametrize("breaks_um", [(2200, 3650), (2600, 3250)])
def test_a_core_with_two_breaks_keeps_its_field(breaks_um, angle_deg):
    field = field_of(turned(with_core(canvas(6000, 6000), 2500, breaks_um), angle_deg))
    stroma_mm2 = 1.0 if breaks_um[0] < 2500 else 0.7
    assert field.is_on_needle_core
    assert field.stroma_percent == pytest.approx(100 * stroma_mm2 / 1.6, abs=6)


def test_pieces_far_apart_are_no_core():
    labels = with_core(canvas(6000, 6000), 2500, (1900, 2050, 2200, 3650, 3800, 3950))
    assert field_of(labels) is None


@pytest.mark.parametrize("angle_deg", [0, 30])
@pytest.mark.parametrize("breaks_um", [(), (2200, 3650), (1500, 4300)])
def test_broken_cores_that_nearly_touch_keep_their_own_fields(breaks_um, angle_deg):
    alone = with_core(canvas(6000, 6000), 1900, (2200, 3650))
    both = with_core(alone.copy(), 3060, breaks_um, stroma_um=(0, 0))
    field, expected = (field_of(turned(labels, angle_deg)) for labels in (both, alone))
    assert (field.stroma_percent, field.circle) == (expected.stroma_percent, expected.circle)


def test_the_rule_of_formats_1_and_2_gives_what_it_gave():
    def percent(labels):
        field = find_stroma_field(sparse(labels), cut_bed(sparse(labels), EVERYWHERE), FIXED_QUADRANTS)
        return field and field.stroma_percent

    assert percent(nests_at(90, 270, radius_um=300)) == 90.65
    assert percent(with_core(canvas(6000, 6000), 2500)) == 52.98
    assert percent(with_core(canvas(6000, 6000), 2500, (2200, 3650))) is None
