import cv2
import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, OTHER, STROMA, blobs, canvas, findings_of, paint

from mitostroma.measurement import measure

RADIUS_UM = (3.1e6 / np.pi) ** 0.5


def field_of(labels):
    return measure(findings_of(labels, region_um=shapely.box(0, 0, 1e5, 1e5))).field


def protocol(labels, x_um, y_um):
    """Return the stroma percentage of the field at a point, or None if it does not qualify."""
    y, x = 4 * np.indices(labels.shape, np.float32) + 2 - np.float32([[[y_um]], [[x_um]]])
    distance = np.hypot(x, y)
    epithelium, stroma = ((labels == value) & (distance <= RADIUS_UM) for value in (EPITHELIUM, STROMA))
    rim = epithelium & (distance >= 0.8 * RADIUS_UM)
    bed_px = epithelium.sum() + stroma.sum()
    if len(set(2 * (x[rim] > 0) + (y[rim] > 0))) < 4 or 16 * bed_px < 0.75 * 3.1e6:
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
    others = [protocol(labels, x, y) or 0 for x in range(1000, 3000, 200) for y in range(600, 2000, 200)]
    assert max(others) <= field.stroma_percent + 1


def test_stroma_beside_the_tumor_is_no_field():
    field = field_of(paint(canvas(6000, 3000, STROMA), 0, 0, 3000, 3000, EPITHELIUM))
    assert field.circle.x_um < 3000
    assert field.stroma_percent < 50


@pytest.mark.parametrize("angle_deg", [0, 30, 45, 90])
def test_on_a_core_the_field_is_cut_and_has_epithelium_at_both_ends(angle_deg):
    core = paint(canvas(8000, 8000), 400, 3500, 7600, 4500, STROMA)  # the right end is all stroma
    paint(paint(core, 400, 3500, 2400, 4500, EPITHELIUM), 3400, 3500, 4600, 4500, EPITHELIUM)
    turn = cv2.getRotationMatrix2D((1000, 1000), angle_deg, 1)
    field = field_of(cv2.warpAffine(core, turn, core.shape, flags=cv2.INTER_NEAREST))
    assert field.is_on_needle_core
    assert field.shape_um.area == pytest.approx(1.9e6, rel=0.1)
    assert field.stroma_percent == pytest.approx(100 * 1.0 / 1.9, abs=1.5)


def test_cores_side_by_side_each_have_their_fields():
    labels = paint(paint(canvas(6000, 2400), 0, 0, 6000, 900, EPITHELIUM), 0, 1400, 6000, 2300, EPITHELIUM)
    field = field_of(paint(labels, 2500, 1400, 3500, 2300, STROMA))
    assert field.shape_um.bounds[1] > 1300
    assert field.stroma_percent > 50
