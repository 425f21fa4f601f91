import cv2
import numpy as np
import pytest
import shapely
from label_maps import EPITHELIUM, STROMA, blobs, canvas, nests, paint, sparse, tumor

from mitostroma.classes import Lesion
from mitostroma.measures import (
    GAP_UM,
    close_epithelium,
    cut_bed,
    find_lesion_regions,
    holds_invasive,
    invasive_epithelium,
)

THRESHOLD = 0.8


def judged(labels, *, in_situ=0.0, benign=0.0):
    planes = {Lesion.INVASIVE: 1 - in_situ - benign, Lesion.IN_SITU: in_situ, Lesion.BENIGN: benign}
    return {
        kind: sparse(((1 + np.rint(254 * plane)) * (labels > 0)).astype(np.uint8))
        for kind, plane in planes.items()
    }


def box_of(labels, *bounds_um):
    return paint(np.zeros(labels.shape), *bounds_um, 1)


def regions_of(labels, probabilities):
    return find_lesion_regions(sparse(labels), probabilities, threshold=THRESHOLD)


def invasive_of(labels, probabilities):
    left_out_um = shapely.union_all([region.shape_um for region in regions_of(labels, probabilities)])
    return invasive_epithelium(sparse(labels), probabilities, threshold=THRESHOLD, left_out_um=left_out_um)


def test_each_kind_takes_its_own_epithelium_and_stroma():
    labels = tumor(3000, 1000)
    probabilities = judged(
        labels,
        in_situ=0.98 * box_of(labels, 1000, 0, 2000, 1000),
        benign=0.98 * box_of(labels, 2000, 0, 3000, 1000),
    )
    shapes = {region.kind: region.shape_um for region in regions_of(labels, probabilities)}
    assert shapes[Lesion.IN_SITU].contains(shapely.box(1250, 100, 1800, 900))
    assert shapes[Lesion.BENIGN].contains(shapely.box(2200, 100, 2900, 900))
    assert shapes[Lesion.IN_SITU].bounds[0] >= 960


@pytest.mark.parametrize(("in_situ", "benign", "is_left_out"), [(0.45, 0.45, True), (0.0, 0.75, False)])
def test_only_what_is_surely_not_invasive_is_left_out(in_situ, benign, is_left_out):
    labels = tumor(1000, 1000)
    probabilities = judged(labels, in_situ=in_situ, benign=benign)
    assert bool(regions_of(labels, probabilities)) == is_left_out
    assert holds_invasive(sparse(labels), invasive_of(labels, probabilities), probabilities) != is_left_out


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
    benign = np.where(blobs(labels.shape, 400, 2) > 1.3, 0.78, 0.97)
    paint(benign, 400, 400, 600, 600, 0.05)
    normal = judged(labels, benign=benign)
    assert invasive_of(labels, normal).chunks
    assert not holds_invasive(sparse(labels), invasive_of(labels, normal), normal)
    small = judged(labels, benign=paint(benign, 3000, 3000, 3500, 3500, 0.6))
    assert holds_invasive(sparse(labels), invasive_of(labels, small), small)


def test_benign_specks_and_ducts_do_not_draw_the_bed_into_normal_tissue():
    labels = paint(canvas(6000, 2000, STROMA), 0, 0, 2000, 2000, EPITHELIUM)
    for x in range(600, 1500, 150):
        for y in range(50, 500, 150):
            cv2.circle(labels, (x, y), 3, EPITHELIUM, -1)
    paint(labels, 2600, 0, 2800, 2000, EPITHELIUM)
    probabilities = judged(labels, benign=box_of(labels, 2200, 0, 6000, 2000))
    envelope_um = close_epithelium(invasive_of(labels, probabilities), gap_um=GAP_UM, min_island_mm2=0.1)
    assert cut_bed(sparse(labels), envelope_um).area_mm2 == pytest.approx(4, abs=0.05)
