import cv2
import numpy as np
import pytest
from documented import code_blocks
from made_slides import glass, tissue, write_image
from scipy.spatial import KDTree
from skimage.color import rgb2lab
from tiny_models import draw_figures

from mitostroma import (
    ColorStatistics,
    blue_ratio,
    candidate_mask,
    color_statistics,
    find_candidates,
    reinhard_normalize,
)
from mitostroma.datasets import read_image, read_manifests, read_points
from mitostroma.errors import InputError

TARGET = ColorStatistics(mean=(60, 30, -15), std=(11, 8, 5))


def test_blue_ratio_follows_the_formula_without_overflow():
    pixels = np.array([[(0, 0, 0), (255, 255, 255), (120, 80, 160), (0, 0, 255)]], np.uint8)
    expected = [100 * b / (1 + r + g) * 256 / (1 + r + g + b) for r, g, b in pixels[0].tolist()]
    np.testing.assert_allclose(blue_ratio(pixels)[0], expected, rtol=1e-6)


def test_normalizing_gives_the_targets_statistics_by_another_librarys_lab():
    lab = rgb2lab(reinhard_normalize(tissue(200, 160), TARGET)).reshape(-1, 3)
    np.testing.assert_allclose(lab.mean(axis=0), TARGET.mean, atol=0.5)
    np.testing.assert_allclose(lab.std(axis=0), TARGET.std, atol=0.5)


def test_statistics_pool_their_parts_and_ignore_glass_and_black():
    field = tissue(200, 160)
    parts = [field[:50], glass(90, 90), field[50:].reshape(-1, 3), 0 * field, field[:0]]
    assert color_statistics(iter(parts)) == color_statistics(field)


def test_a_tile_normalized_with_the_slides_statistics_matches_the_whole():
    field = tissue(200, 160)
    tile = reinhard_normalize(field[:30, :40], TARGET, source=color_statistics(field))
    np.testing.assert_array_equal(tile, reinhard_normalize(field, TARGET)[:30, :40])
    assert not np.array_equal(tile, reinhard_normalize(field[:30, :40], TARGET))


def test_a_flat_image_takes_the_targets_mean():
    flat = reinhard_normalize(np.full((8, 8, 3), (200, 120, 170), np.uint8), TARGET)
    np.testing.assert_allclose(rgb2lab(flat)[0, 0], TARGET.mean, atol=1)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (glass(8, 8), "all glass"),
        (np.ones((8, 8, 3)), "float64"),
        (np.ones((8, 8, 4), np.uint8), r"\(8, 8, 4\)"),
        (np.ones((8, 3), np.uint8), r"\(8, 3\)"),
    ],
)
def test_pixels_that_cannot_be_normalized_are_refused(pixels, cause):
    with pytest.raises(InputError, match=cause):
        reinhard_normalize(pixels, TARGET)


def test_the_opening_drops_specks_and_lines_and_the_threshold_is_30():
    ratio = np.zeros((20, 40), np.float32)
    ratio[2, 2] = ratio[5:7, :] = 200
    ratio[10:15, 5:10], ratio[10:15, 20:25] = 30.5, 29.5
    mask = candidate_mask(ratio)
    assert mask.sum() == mask[10:15, 5:10].sum() == 21  # a square without its corners
    assert candidate_mask(ratio, radius_px=0).sum() == (ratio > 30).sum()


@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_nuclei_that_the_mask_joins_each_give_a_candidate(mpp):
    centres_um = np.array([(12, 15), (30, 15), (48, 15)])
    image = glass(round(60 / mpp) + 1, round(30 / mpp))
    image[round(14 / mpp) : round(16 / mpp), round(12 / mpp) : round(48 / mpp)] = (130, 100, 170)
    draw_figures(image, centres_um, mpp)
    assert cv2.connectedComponents(candidate_mask(blue_ratio(image)).astype(np.uint8))[0] == 2
    points_px, _ = find_candidates(image, mpp=mpp)
    np.testing.assert_allclose(sorted((points_px * mpp).tolist()), centres_um, atol=0.75)


def test_glass_has_no_candidates():
    points_px, ratios = find_candidates(glass(33, 1))
    assert points_px.shape == (0, 2) and ratios.shape == (0,)


def test_candidates_cover_the_mitoses_of_real_fields(data):
    fields = [sample for sample in read_manifests([data / "mitosis/fields.csv"]) if sample.split == "val"]
    distances_um = []
    for sample in fields[::8]:
        points_px, _ = find_candidates(reinhard_normalize(read_image(sample), TARGET), mpp=sample.mpp)
        assert len(points_px) < 1000
        distances_um.extend(KDTree(points_px).query(read_points(sample)[0])[0] * sample.mpp)
    assert len(distances_um) >= 6 and max(distances_um) < 7.5


def test_the_pages_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("reference.png", "field.png")):
        write_image(tmp_path / name, tissue(256, 256, mpp=0.25, seed=seed))
    names = {}
    exec(code_blocks("jimenez2019.md", "python")[0], names)
    assert len(names["points_px"]) == len(names["ratios"]) > 0
