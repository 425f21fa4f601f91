import cv2
import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, OTHER, STROMA, canvas, findings_of, nests, paint, sparse, tumor

from mitostroma.geometry import PixelBox
from mitostroma.measure.bed import GAP_UM, close_epithelium, cut_bed
from mitostroma.measure.findings import Findings
from mitostroma.measure.layout import Settings
from mitostroma.measure.measurer import measure
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.review.log import Draw, Review


def figures_of(labels, *points, **others):
    return measure(findings_of(labels, *points, **others)).figures


@pytest.mark.parametrize("radii_um", [(15, 40), (50, 100), (30, 150)])
def test_irregular_nests_in_85_percent_stroma_read_85(radii_um):
    figures = figures_of(np.pad(nests(6000, radii_um, seed=3), 250, constant_values=STROMA))
    assert figures.bed_source == "automatic"
    assert figures.stroma_percent == pytest.approx(85, abs=5)


@pytest.mark.parametrize("radius_um", [40, 100, 148])
def test_regular_nests_in_85_percent_stroma_read_85(radius_um):
    labels, radius = canvas(8000, 8000, STROMA), radius_um // 4
    centres = range(250, 1750, round(radius * (np.pi / 0.15) ** 0.5))
    for x in centres:
        for y in centres:
            cv2.circle(labels, (x, y), radius, EPITHELIUM, -1)
    assert figures_of(labels).stroma_percent == pytest.approx(85, abs=5)


def automatic_bed(labels, gap_um=GAP_UM):
    labels = sparse(labels)
    return cut_bed(labels, close_epithelium(labels, labels, gap_um=gap_um))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("radii_um", [(120, 200), (150, 250)])
def test_nests_of_up_to_500_um_in_85_percent_stroma_read_78_or_more(radii_um, seed):
    bed = automatic_bed(np.pad(nests(6000, radii_um, seed), 250, constant_values=STROMA))
    assert 78 <= 100 * bed.stroma_mm2 / bed.area_mm2 <= 87


@pytest.mark.parametrize(("gap_um", "is_closed"), [(200, True), (980, True), (1060, False), (2000, False)])
def test_only_gaps_of_up_to_1_mm_are_closed(gap_um, is_closed):
    labels = paint(canvas(5200, 3000, STROMA), 400, 400, 1400, 2400, EPITHELIUM)
    bed = automatic_bed(paint(labels, 1400 + gap_um, 400, 2400 + gap_um, 2400, EPITHELIUM))
    assert bed.epithelium_mm2 == pytest.approx(4, rel=0.01)
    assert bed.stroma_mm2 == pytest.approx(2 * gap_um / 1000 * is_closed, abs=0.13)


def test_specks_glass_and_other_are_not_bed():
    labels = paint(canvas(4000, 3000, STROMA), 0, 0, 1600, 1600, EPITHELIUM)
    paint(labels, 200, 200, 400, 400, OTHER)
    paint(labels, 800, 800, 1000, 1000, 0)
    for y_um in range(100, 3000, 300):  # a chain of specks, each within a gap of the next
        for x_um in range(1900, 4000, 300):
            paint(labels, x_um, y_um, x_um + 16, y_um + 16, EPITHELIUM)
    paint(labels, 3008, 2000, 3408, 2400, EPITHELIUM)  # a focus of 0.16 mm²
    assert figures_of(labels).tumor_bed_mm2 == pytest.approx(2.56 - 0.08 + 0.16, abs=0.02)


def test_a_small_tumor_reads_the_same_in_any_image_and_at_any_hot_spot_area():
    small = nests(704, (30, 60), seed=1, share=0.8)
    found = [
        measure(
            findings_of(np.pad(small, (side_um - 704) // 8, constant_values=STROMA)),
            settings=Settings(hotspot_area_mm2=hotspot_area_mm2),
        ).figures.stroma_percent
        for side_um in (720, 1000, 1404, 1424, 4000)
        for hotspot_area_mm2 in (0.5, 2, 8)
    ]
    assert max(found) - min(found) < 3  # the outline lies on a grid of 16 µm
    assert np.mean(found) == pytest.approx(100 * np.mean(small == STROMA), abs=5)


def test_a_small_bed_has_a_density_and_no_score():
    found = measure(findings_of(canvas(1024, 1024, EPITHELIUM), [(900, 900)]))
    assert (found.figures.mitoses, found.figures.mitoses_per_mm2) == (1, pytest.approx(0.954, abs=0.002))
    assert found.figures.hotspot_count is found.figures.mitotic_score is None
    assert "smaller than the hot-spot area" in " ".join(found.notes)


def test_a_mitosis_on_the_rim_of_the_automatic_bed_counts():
    labels = paint(canvas(2000, 1000, STROMA), 0, 0, 1000, 1000, EPITHELIUM)
    assert measure(findings_of(labels, [(1010, 300), (1060, 600)])).mitoses.counted.tolist() == [True, False]


def test_the_outline_stays_on_its_fragment():
    labels = paint(paint(canvas(5000, 2400), 0, 0, 5000, 900, STROMA), 0, 1400, 5000, 2300, STROMA)
    paint(paint(labels, 500, 0, 2000, 900, EPITHELIUM), 1800, 1400, 4500, 2300, EPITHELIUM)
    bed = measure(findings_of(labels)).bed
    assert not bed.envelope_um.intersects(shapely.box(0, 930, 5000, 1370))
    assert bed.stroma_mm2 < 0.06


def test_tissue_over_a_millimetre_from_the_tumor_is_never_bed():
    labels = canvas(6000, 6000, STROMA)
    cv2.circle(labels, (750, 750), 600, EPITHELIUM, 60)
    bed = measure(findings_of(labels)).bed
    assert bed.encloses(np.array([(3000.0, 1200), (3000, 2000), (3000, 3000)])).tolist() == [
        True,
        False,
        False,
    ]


def test_an_unfamiliar_slide_has_no_figure_until_a_reader_draws_its_bed():
    findings = findings_of(tumor(2400, 2400), [(1000, 1000)], is_unfamiliar=True)
    found = measure(findings)
    assert found.reason == "unfamiliar"
    assert {name for name, value in found.figures if value is not None} == {"tissue_mm2", "excluded_mm2"}
    assert "no invasive" not in " ".join(found.notes)
    ring_um = [(0, 0), (2400, 0), (2400, 2400), (0, 2400), (0, 0)]
    drawn = measure(findings, Review(actions=(Draw(kind="bed", ring_um=ring_um),)))
    assert (drawn.figures.mitoses, drawn.figures.mitotic_score, drawn.reason) == (1, 1, None)


def test_a_region_is_the_bed_and_exclusions_are_cut_from_any_bed():
    labels = paint(canvas(3200, 2000, STROMA), 0, 0, 1600, 2000, EPITHELIUM)
    cut, points_um = shapely.box(0, 0, 400, 2000), [(200, 500), (900, 500)]
    drawn = figures_of(labels, points_um, region_um=shapely.box(0, 0, 2800, 2000), exclusions_um=cut)
    assert (drawn.bed_source, drawn.tumor_bed_mm2, drawn.stroma_percent, drawn.mitoses) == ("roi", 4.8, 50, 1)
    automatic = figures_of(labels, points_um, exclusions_um=cut)
    assert automatic.tumor_bed_mm2 == pytest.approx(2.4, abs=0.01)


def test_without_a_focus_there_is_no_bed_and_no_figure_but_a_region_gets_its_own():
    labels = paint(canvas(2000, 2000, STROMA), 1000, 1000, 1080, 1080, EPITHELIUM)
    found = measure(findings_of(labels, [(1040, 1040)]))
    figures = found.figures
    assert (found.reason, figures.tumor_bed_mm2) == ("no_invasive", 0)
    assert figures.stroma_percent is figures.mitoses is figures.hotspot_count is figures.mitotic_score is None
    given = figures_of(labels, [(1040, 1040)], region_um=shapely.box(0, 0, 2000, 2000))
    assert (given.stroma_percent, given.mitoses, given.mitotic_score) == (99.84, 1, 1)


def test_a_figure_on_a_speck_counts_but_not_one_in_necrosis_or_below_the_threshold():
    labels = paint(paint(canvas(800, 800, EPITHELIUM), 96, 96, 112, 112, OTHER), 400, 400, 800, 800, OTHER)
    paint(labels, 196, 96, 208, 108, 0)
    found = measure(
        findings_of(labels, [(104, 104), (202, 102), (600, 600), (50, 300)], [0.9, 0.5, 0.9, 0.49])
    )
    assert found.mitoses.counted.tolist() == [True, True, False, False]


def test_only_one_task_leaves_the_other_empty_and_says_so():
    findings = findings_of(tumor(2400, 2400), [(1000, 1000)])
    mitosis = measure(findings, settings=Settings(only="mitosis"))
    assert mitosis.figures.stroma_percent is None
    assert mitosis.figures.mitotic_score == 1
    assert "--only mitosis" in " ".join(mitosis.notes)
    tissue = measure(Findings(findings.labels, None), settings=Settings(only="tissue"))
    assert tissue.figures.mitoses is None
    assert tissue.figures.tumor_bed_mm2 == mitosis.figures.tumor_bed_mm2
    assert "--only tissue" in " ".join(tissue.notes)


def test_fragments_far_apart_on_a_huge_slide_are_measured_as_if_alone():
    fragment, labels = tumor(2400, 2400), SparseMap(LABEL_MPP, PixelBox(0, 0, 12_800, 12_800))
    for corner in (400, 12_000):
        labels.write(PixelBox(corner, corner, 600, 600), fragment)
    both, alone = measure(Findings(labels, None)).figures, figures_of(np.pad(fragment, 400))
    assert both.tumor_bed_mm2 == pytest.approx(2 * alone.tumor_bed_mm2, rel=1e-4)
    assert both.field_stroma_percent == alone.field_stroma_percent
