import numpy as np
import pytest
from label_maps import EPITHELIUM, STROMA, canvas, cluster, findings_of, paint, sparse, tumor

from mitostroma.measure.bed import cut_bed
from mitostroma.measure.grid import Circle
from mitostroma.measure.hotspot import SpotFinder
from mitostroma.measure.measurer import measure


def whole_bed(labels):
    return cut_bed(sparse(labels), Circle(0, 0, 1e5).shape_um)


def brute_force(labels, points_um, area_mm2):
    """Return (count, radius) of the best circle, grown pixel by pixel around every grid point."""
    is_bed = np.isin(labels, (EPITHELIUM, STROMA))
    y_um, x_um = (4 * index.astype(np.int32) + 2 for index in np.nonzero(is_bed))
    needed = round(area_mm2 * 1e6 / 16)
    circles = []
    for y in range(0, 4 * labels.shape[0], 50):
        for x in range(0, 4 * labels.shape[1], 50):
            if is_bed[y // 4, x // 4]:
                radius = np.partition((x_um - x) ** 2 + (y_um - y) ** 2, needed - 1)[needed - 1] ** 0.5
                if radius <= 2500:
                    circles.append((-(np.hypot(*(points_um - (x, y)).T) <= radius).sum(), radius))
    return -min(circles)[0], min(circles)[1]


def fragments():
    return paint(paint(tumor(2600, 1200, 5), 900, 0, 1300, 1200, 0), 0, 500, 2600, 700, 0)


@pytest.mark.parametrize(
    ("labels", "area_mm2", "count"),
    [
        (tumor(2000, 1800, 1), 2, 60),
        (tumor(1500, 1500, 2), 0.5, 400),
        (paint(canvas(4000, 1400), 100, 200, 3900, 1200, EPITHELIUM), 2, 40),
        (fragments(), 1, 12),
    ],
    ids=["resection", "dense", "1 mm core", "fragments"],
)
def test_the_hot_spot_equals_a_brute_force_search(labels, area_mm2, count):
    pixels = np.argwhere(np.isin(labels, (EPITHELIUM, STROMA)))[:, ::-1]
    rng = np.random.default_rng(count)
    points_um = 4 * (rng.choice(pixels, count) + rng.random((count, 2)))
    (circle,) = SpotFinder(whole_bed(labels), area_mm2).busiest(points_um)
    expected_count, expected_radius_um = brute_force(labels, points_um, area_mm2)
    assert circle.holds(points_um).sum() == expected_count
    assert circle.radius_um == pytest.approx(expected_radius_um, abs=2)


def test_glass_beside_a_core_does_not_lower_its_score():
    core = paint(canvas(6000, 1600), 0, 300, 6000, 1300, EPITHELIUM)
    eight_per_mm2 = [(x, y) for x in range(125, 6000, 250) for y in (550, 1050)]
    figures = measure(findings_of(core, eight_per_mm2)).figures
    assert (figures.hotspot_mm2, figures.mitotic_score) == (2, 3)


def test_further_spots_are_apart_and_hold_something():
    points_um = np.vstack([cluster(1000, 1000, 9), cluster(4500, 1000, 5)])
    circles = SpotFinder(whole_bed(canvas(8000, 2000, EPITHELIUM)), 2).busiest(points_um, limit=3)
    assert [circle.holds(points_um).sum() for circle in circles] == [9, 5]
    assert circles[0].shape_um.disjoint(circles[1].shape_um)


def test_fragments_too_far_apart_have_a_density_but_no_score():
    labels = paint(paint(canvas(8000, 1200), 0, 0, 1200, 1200, EPITHELIUM), 6800, 0, 8000, 1200, EPITHELIUM)
    found = measure(findings_of(labels, cluster(500, 500, 9)))
    assert found.figures.mitoses_per_mm2 == pytest.approx(9 / 2.88, rel=0.01)
    assert found.figures.hotspot_count is found.figures.mitotic_score is None
    assert "no circle of radius 2.5 mm" in " ".join(found.notes)
