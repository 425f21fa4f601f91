import cv2
import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, STROMA, blobs, canvas, nests, paint, sparse, tumor

from mitostroma.classes import Cell, Lesion
from mitostroma.measure.bed import GAP_UM, area_mm2, close_epithelium, cut_bed
from mitostroma.measure.findings import Findings
from mitostroma.measure.measurer import measure
from mitostroma.measure.tumor_cells import find_lesions
from mitostroma.points import PointTable

THRESHOLD = 0.9


def judged(labels, *, in_situ=0.0, benign=0.0):
    planes = {Lesion.INVASIVE: 1 - in_situ - benign, Lesion.IN_SITU: in_situ, Lesion.BENIGN: benign}
    return {
        kind: sparse(((1 + np.rint(254 * plane)) * (labels > 0)).astype(np.uint8))
        for kind, plane in planes.items()
    }


def box_of(labels, *bounds_um):
    return paint(np.zeros(labels.shape), *bounds_um, 1)


def regions_of(labels, probabilities):
    return list(find_lesions(sparse(labels), None, probabilities, threshold=THRESHOLD)[0].regions)


def invasive_of(labels, probabilities):
    return find_lesions(sparse(labels), None, probabilities, threshold=THRESHOLD)[0].invasive


def scattered(labels, bounds_um, **per_mm2):
    """Return nuclei of each class at random within the bounds, and paint the epithelial ones on the map."""
    rng, tables = np.random.default_rng(0), []
    for key, density in per_mm2.items():
        count = round(density * shapely.box(*bounds_um).area / 1e6)
        points_um, classes = (
            rng.uniform(bounds_um[:2], bounds_um[2:], (count, 2)),
            np.full(count, Cell[key.upper()]),
        )
        tables.append(
            PointTable(points_um, np.full(count, float(key == "epithelial")), None, classes=classes)
        )
        for x, y in points_um // 4 * 4 if key == "epithelial" else ():
            paint(labels, x - 4, y - 4, x + 4, y + 4, EPITHELIUM)
    return PointTable.joined(tables)


def test_single_tumor_cells_under_five_percent_of_the_tissue_are_a_carcinoma():
    labels = canvas(4000, 2000, STROMA)
    cells = scattered(labels, (200, 200, 1800, 1800), epithelial=750, stromal=500)
    found = measure(Findings(sparse(labels), None, cells=cells))
    assert found.figures.stroma_percent > 95
    assert found.figures.tumor_bed_mm2 == pytest.approx(2.56, rel=0.15)


def test_stray_epithelial_cells_among_lymphocytes_are_none():
    labels = canvas(2000, 2000, STROMA)
    cells = scattered(labels, (200, 200, 1800, 1800), epithelial=1000, lymphocyte=12000)
    assert measure(Findings(sparse(labels), None, cells=cells)).reason == "no_invasive"


def test_regions_keep_to_the_epithelium_and_off_the_glass():
    labels = paint(paint(canvas(3000, 1500), 0, 0, 3000, 700, STROMA), 0, 500, 600, 700, EPITHELIUM)
    paint(labels, 2000, 300, 2012, 312, EPITHELIUM)
    (region,) = regions_of(labels, judged(labels, in_situ=1.0))
    assert shapely.box(0, 350, 750, 740).contains(region.shape_um)


def test_each_kind_takes_its_own_epithelium_and_stroma():
    labels = nests(3000, (30, 80), seed=0, share=0.5)[:250]
    probabilities = judged(
        labels,
        in_situ=0.98 * box_of(labels, 1000, 0, 2000, 1000),
        benign=0.98 * box_of(labels, 2000, 0, 3000, 1000),
    )
    shapes = {region.kind: region.shape_um for region in regions_of(labels, probabilities)}
    assert shapes[Lesion.IN_SITU].contains(shapely.box(1250, 100, 1800, 900))
    assert shapes[Lesion.BENIGN].contains(shapely.box(2200, 100, 2900, 900))
    assert shapes[Lesion.IN_SITU].bounds[0] >= 960


@pytest.mark.parametrize(("doubt", "is_left_out"), [(0.95, True), (0.85, False)])
def test_beside_a_focus_only_what_is_surely_not_invasive_is_left_out(doubt, is_left_out):
    labels = paint(
        paint(canvas(4000, 1000, STROMA), 0, 0, 1300, 1000, EPITHELIUM), 3000, 0, 4000, 1000, EPITHELIUM
    )
    probabilities = judged(labels, benign=doubt * box_of(labels, 800, 0, 4000, 1000))
    invasive = invasive_of(labels, probabilities).at(np.array([(400.0, 500), (1150, 500), (3500, 500)]))
    assert invasive.tolist() == [EPITHELIUM, 0 if is_left_out else EPITHELIUM, 0]
    assert any(
        region.shape_um.contains(shapely.Point(3500, 500)) for region in regions_of(labels, probabilities)
    )


def test_stroma_has_no_vote():
    labels = nests(2000, (20, 40), seed=0)
    assert regions_of(labels, judged(labels, benign=1.0 * (labels == STROMA))) == []


@pytest.mark.parametrize("is_small", [False, True])
def test_what_was_not_judged_or_is_too_small_to_judge_is_invasive(is_small):
    labels = canvas(2000, 280 if is_small else 1000, EPITHELIUM)
    probabilities = judged(labels * is_small, benign=1.0)
    assert regions_of(labels, probabilities) == []
    assert invasive_of(labels, probabilities).read(sparse(labels).extent).all()


@pytest.mark.parametrize("seed", range(5))
def test_regions_are_valid_apart_inside_the_image_and_repeatable(seed):
    labels = tumor(3001, 2507, seed)
    sure, share = (1 / (1 + np.exp(-4 * blobs(labels.shape, 400, seed + more) - 2)) for more in (5, 6))
    probabilities = judged(labels, in_situ=sure * (1 - share), benign=sure * share)
    regions = regions_of(labels, probabilities)
    shapes = [region.shape_um for region in regions]
    assert {region.kind for region in regions} == {Lesion.IN_SITU, Lesion.BENIGN}
    assert shapely.is_valid(shapes).all()
    assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum())
    assert shapely.box(0, 0, 3000, 2508).covers(shapes).all()
    assert regions == regions_of(labels, probabilities)


def test_a_few_unsure_lobules_are_no_carcinoma_but_one_of_half_a_millimetre_is():
    labels = nests(5000, (30, 60), seed=1, share=0.3)
    benign = np.where(blobs(labels.shape, 400, 2) > 1.3, 0.85, 0.97)
    assert not invasive_of(labels, judged(labels, benign=benign)).chunks
    paint(labels, 3000, 3000, 3500, 3500, EPITHELIUM)
    small = judged(labels, benign=paint(benign, 3000, 3000, 3500, 3500, 0.2))
    assert 0.25 <= area_mm2(invasive_of(labels, small)) <= 0.45  # with the unsure lobules beside it


def test_benign_specks_and_ducts_do_not_draw_the_bed_into_normal_tissue():
    labels = paint(canvas(6000, 2000, STROMA), 0, 0, 2000, 2000, EPITHELIUM)
    for x in range(600, 1500, 150):
        for y in range(50, 500, 150):
            cv2.circle(labels, (x, y), 3, EPITHELIUM, -1)
    paint(labels, 2600, 0, 2800, 2000, EPITHELIUM)
    probabilities = judged(labels, benign=box_of(labels, 2200, 0, 6000, 2000))
    envelope_um = close_epithelium(invasive_of(labels, probabilities), sparse(labels), gap_um=GAP_UM)
    assert cut_bed(sparse(labels), envelope_um).area_mm2 == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize(
    ("side_um", "benign", "verdict"),
    [(1500, 0.3, "carcinoma"), (1500, 0.85, "unfamiliar"), (400, 0.85, "none"), (1500, 0.95, "none")],
)
def test_much_epithelium_that_may_be_invasive_is_never_called_no_carcinoma(side_um, benign, verdict):
    labels = paint(canvas(3000, 3000, STROMA), 500, 500, 500 + side_um, 500 + side_um, EPITHELIUM)
    probabilities = judged(labels, benign=benign)
    lesions, is_unfamiliar = find_lesions(sparse(labels), None, probabilities, threshold=THRESHOLD)
    assert bool(lesions.invasive.chunks) == (verdict == "carcinoma")
    assert is_unfamiliar == (verdict == "unfamiliar")


@pytest.mark.parametrize(("unsure_share", "expected"), [(0.3, False), (0.7, True)])
def test_a_slide_is_unfamiliar_if_most_nuclei_are_unsure(unsure_share, expected):
    labels = canvas(1000, 1000, STROMA)
    cells = scattered(labels, (0, 0, 1000, 1000), epithelial=3000)
    cells.scores[: round(unsure_share * 3000)] = 0.55
    assert find_lesions(sparse(labels), cells)[1] == expected


@pytest.mark.parametrize(
    ("top_um", "benign", "is_tumor"), [(300, 0.5, False), (300, 0.02, True), (1000, 0.5, True)]
)
def test_a_lining_needs_more_certainty_than_the_same_band_within_the_tissue(top_um, benign, is_tumor):
    labels = paint(
        paint(canvas(3000, 2000), 0, 300, 3000, 2000, STROMA), 0, top_um, 3000, top_um + 120, EPITHELIUM
    )
    assert bool(invasive_of(labels, judged(labels, benign=benign)).chunks) == is_tumor


def test_a_microarrays_core_with_a_fifth_of_tumor_has_a_bed():
    core = cv2.circle(canvas(2000, 2000), (250, 250), 75, 1, -1) * nests(2000, (20, 40), seed=0, share=0.2)
    assert measure(Findings(sparse(core), None)).figures.stroma_percent == pytest.approx(75, abs=12)
