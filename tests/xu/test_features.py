import numpy as np
import pytest
from made_slides import tissue
from skimage.feature import local_binary_pattern

from mitostroma.papers.xu import features
from mitostroma.papers.xu.design import LBP_RINGS

IMAGES = tissue(50, 400).reshape(8, 50, 50, 3)
EDGES = features.variance_edges(IMAGES)
DESCRIBERS = {
    18: features.color_features,
    224: lambda images: features.lbp_features(images, EDGES),
    5: features.perception_features,
}
PERCEPTIONS = ("coarseness", "contrast", "directionality", "line-likeness", "roughness")


def as_images(grey):
    return np.repeat(grey.astype(np.uint8)[None, ..., None], 3, axis=3)


def perceived(grey):
    return dict(zip(PERCEPTIONS, features.perception_features(as_images(grey))[0], strict=True))


@pytest.mark.parametrize("count", DESCRIBERS)
def test_an_image_is_described_alike_whatever_shares_its_batch(count):
    images = np.concatenate([IMAGES, np.zeros_like(IMAGES[:1]), np.full_like(IMAGES[:1], 242)])
    together = DESCRIBERS[count](images)
    assert together.shape == (10, count) and together.dtype == np.float32 and np.isfinite(together).all()
    alone = np.concatenate([DESCRIBERS[count](image[None]) for image in images])
    np.testing.assert_allclose(together, alone, atol=2e-3)


@pytest.mark.parametrize(("neighbours", "radius"), LBP_RINGS)
def test_patterns_and_variances_agree_with_scikit_image(neighbours, radius):
    grey = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    patterns, variances = features.local_binary_patterns(as_images(grey), neighbours, radius)
    inner = np.s_[radius:-radius, radius:-radius]
    np.testing.assert_array_equal(
        patterns[0], local_binary_pattern(grey, neighbours, radius, "uniform")[inner]
    )
    np.testing.assert_allclose(
        variances[0], local_binary_pattern(grey, neighbours, radius, "var")[inner], 1e-3
    )


def test_lbp_ignores_a_turn_and_its_variance_bins_are_quantiles():
    found = features.lbp_features(IMAGES, EDGES)
    np.testing.assert_allclose(
        features.lbp_features(np.rot90(IMAGES, axes=(1, 2)).copy(), EDGES) ** 2, found**2, atol=2e-3
    )
    np.testing.assert_allclose(
        (found[:, :80] ** 2).reshape(8, 10, 8).sum(axis=1).mean(axis=0), 1 / 8, atol=0.01
    )


def test_each_perception_feature_responds_to_what_it_names():
    random = np.random.default_rng(0)
    y, x = np.mgrid[:64, :64]
    fine, coarse = (
        np.kron(random.integers(256, size=(64 // side,) * 2), np.ones((side, side))) for side in (1, 16)
    )
    assert perceived(coarse)["coarseness"] > 2 * perceived(fine)["coarseness"]
    for across in (x, y, x + y):
        stripes = perceived(128 + 100 * np.sin(across / 2))
        assert stripes["directionality"] > 0.95 and stripes["line-likeness"] > 0.95
    assert perceived(fine)["directionality"] < 0.1
    assert perceived(fine)["line-likeness"] == pytest.approx(2 / np.pi, abs=0.04)  # the mean of |cos|
    two_tones = perceived(51 + 102 * (x % 2))  # σ = 0.2 and a kurtosis of 1
    assert (two_tones["contrast"], two_tones["roughness"]) == pytest.approx((0.4, 0.4), abs=1e-4)
