"""TILs, the tumor cell share and the mitotic index, on generated findings."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_maps import (
    EPITHELIUM,
    OTHER,
    STROMA,
    canvas,
    cells_of,
    findings_of,
    inflamed,
    lattice,
    paint,
    tumor,
)
from shapely import box

from mitostroma.measure.layout import Settings
from mitostroma.measure.measurer import measure
from mitostroma.review.log import Decide, Draw, Review


def drawn(kind, *bounds_um):
    return Review(actions=(Draw(kind=kind, ring_um=list(box(*bounds_um).exterior.coords)),))


def four(figures):
    return figures.til_percent, figures.til_per_mm2, figures.tumor_cell_percent, figures.mitotic_index


def test_the_four_measurements_follow_their_definitions_and_a_rejection():
    findings = inflamed(region_um=box(0, 0, 2000, 2000))
    assert four(measure(findings).figures) == (6.25, 1250, 66.667, 1)
    rejected = Review(actions=(Decide(kind="reject", point_um=(100, 100)),))
    assert measure(findings, rejected).figures.mitotic_index == 0.9
    assert four(measure(findings, settings=Settings(only="mitosis")).figures) == (None, None, None, 1)


@pytest.mark.parametrize("kind", ["exclude", "in_situ", "benign"])
def test_a_readers_region_takes_out_its_cells_with_its_stroma(kind):
    figures = measure(inflamed(region_um=box(0, 0, 2000, 2000)), drawn(kind, 0, 0, 2000, 800)).figures
    assert (figures.til_count, figures.tumor_cells, figures.nuclei) == (500, 6000, 9000)
    assert figures.til_per_mm2 == pytest.approx(500 / 1.2)


@pytest.mark.parametrize("own", [EPITHELIUM, STROMA, OTHER])
@pytest.mark.parametrize("ground", [EPITHELIUM, STROMA, OTHER])
def test_a_lymphocyte_goes_by_its_surroundings_and_not_by_its_own_pixels(ground, own):
    labels = paint(paint(canvas(1400, 400, STROMA), 0, 0, 400, 400, EPITHELIUM), 800, 0, 1200, 400, ground)
    points_um = lattice(844, 40, 1160, 360, 40)  # some lie on the seam of two chunks, at 1,024 µm
    for x, y in points_um:
        paint(labels, x - 4, y - 4, x + 4, y + 4, own)
    cells = cells_of(lymphocyte=points_um, epithelial=lattice(0, 0, 400, 400))
    figures = measure(findings_of(labels, cells=cells, region_um=box(0, 0, 1400, 400))).figures
    assert figures.til_count == (len(points_um) if ground == STROMA else 0)


@given(seed=st.integers(0, 999), cut_um=st.integers(50, 250).map(lambda px: 4 * px))
def test_an_even_scatter_gives_its_density_in_any_bed_and_two_halves_add_up(seed, cut_um):
    labels, random = tumor(1200, 1200, seed), np.random.default_rng(seed)
    points_um = random.uniform(0, 1200, (2, 14_400, 2))  # 10,000 of each class per mm²
    on_tissue = [some[labels[tuple((some // 4).astype(int).T[::-1])] > 0] for some in points_um]
    findings = findings_of(labels, cells=cells_of(lymphocyte=on_tissue[0], epithelial=on_tissue[1]))
    whole, left, right = (
        measure(findings, drawn("bed", start, 0, end, 1200)).figures
        for start, end in ((0, 1200), (0, cut_um), (cut_um, 1200))
    )
    assert whole.til_percent == pytest.approx(50, abs=2.5)
    assert whole.tumor_cell_percent == pytest.approx(50, abs=1.5)
    for name in ("til_count", "nuclei"):
        assert getattr(left, name) + getattr(right, name) == pytest.approx(getattr(whole, name), rel=0.005)


def test_the_percentage_ends_at_100_and_the_density_goes_on():
    crowd = cells_of(lymphocyte=lattice(500, 0, 1500, 2000, 5))
    found = measure(inflamed(cells=crowd, region_um=box(0, 0, 2000, 2000)))
    assert four(found.figures) == (100, 40_000, 0, None)
    assert "No mitotic index" in " ".join(found.notes)


def test_what_cannot_be_measured_is_empty_and_says_why():
    solid = measure(inflamed(), drawn("bed", 0, 0, 400, 2000))
    assert four(solid.figures) == (None, None, 100, 2.5)
    assert "No TILs: the bed has no stroma." in solid.notes
    unread = measure(inflamed(cells=cells_of(stromal=np.zeros((0, 2)))))
    assert four(unread.figures) == four(measure(replace(inflamed(), cells=None)).figures) == (None,) * 4
    assert "no nucleus was found" in " ".join(unread.notes)
    assert four(measure(inflamed(is_unfamiliar=True)).figures) == (None,) * 4
