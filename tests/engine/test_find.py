import cv2
import made_slides
import numpy as np
import pytest
import shapely
from scipy.spatial.distance import cdist
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model

from mitostroma import load_model, open_slide
from mitostroma.classes import Tissue
from mitostroma.engine import find
from mitostroma.errors import InputError
from mitostroma.raster import LABEL_MPP

MPP = 0.4911  # no tile's edge falls on a whole pixel of the slide
SEAM_UM = 128  # of the tiny detector's tiles


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        "tissue": load_model(tiny_tissue_model(folder / "tissue")),
        "mitosis": load_model(tiny_mitosis_model(folder / "mitosis")),
    }


@pytest.fixture(scope="module")
def figures_um():
    """On and around every seam and corner of the tiles."""
    crossings = np.mgrid[1:6, 1:5].reshape(2, -1).T * SEAM_UM
    random = np.random.default_rng(0)
    offsets = [random.choice([-3, -1, -0.2, 0, 0.2, 1, 3], crossings.shape) for _ in range(3)]
    return np.concatenate(
        [crossings + offsets[0], crossings + offsets[1] + (40, 0), crossings + offsets[2] + (0, 40)]
    )


@pytest.fixture(scope="module")
def slide(tmp_path_factory, figures_um):
    rgb = draw_figures(made_slides.tissue(1531, 1277, mpp=MPP), figures_um, MPP)
    with open_slide(
        made_slides.write_svs(tmp_path_factory.mktemp("slide") / "a.svs", rgb, mpp=MPP)
    ) as opened:
        yield opened


def dense(sparse):
    return sparse.read(sparse.extent)


def counted_um(findings):
    return findings.candidates.points_um[findings.candidates.scores >= 0.5]


def test_no_figure_is_lost_or_doubled_at_a_seam(slide, models, figures_um):
    found_um = counted_um(find(slide, **models, block_px=512))
    assert len(found_um) == len(figures_um)
    assert cdist(figures_um, found_um).min(axis=1).max() < 2


@pytest.mark.parametrize(("block_px", "workers"), [(256, 1), (512, 3), (768, 2)])
def test_block_size_and_worker_count_change_nothing(slide, models, block_px, workers):
    whole = find(slide, **models, block_px=4096, workers=1, keeps_probability=True)
    parts = find(slide, **models, block_px=block_px, workers=workers, keeps_probability=True)
    assert set(np.unique(dense(whole.labels))) == {Tissue.EPITHELIUM, Tissue.STROMA}
    assert np.array_equal(dense(parts.labels), dense(whole.labels))
    assert np.array_equal(dense(parts.epithelium_probability), dense(whole.epithelium_probability))
    assert np.array_equal(parts.candidates.points_um, whole.candidates.points_um)
    assert np.array_equal(parts.candidates.scores, whole.candidates.scores)


def test_tiles_leave_no_trace_in_the_label_map(slide, tmp_path):
    small, large = (
        load_model(tiny_tissue_model(tmp_path / str(px), tile_px=px, mpp=1.3)) for px in (96, 1024)
    )
    tiled, whole = (dense(find(slide, tissue=model, mitosis=None).labels) for model in (small, large))
    assert tiled.all()
    assert (tiled != whole).mean() < 0.002  # a window that ends inside a cell is interpolated twice


def test_channels_are_named_by_the_card(slide, models, tmp_path):
    renamed = load_model(tiny_tissue_model(tmp_path, classes=["stroma", "epithelium"]))
    usual, swapped = (dense(find(slide, tissue=m, mitosis=None).labels) for m in (models["tissue"], renamed))
    assert (usual + swapped == Tissue.EPITHELIUM + Tissue.STROMA).mean() > 0.999


def test_nothing_is_found_outside_the_region(slide, models, figures_um):
    region_um = shapely.Point(400, 300).buffer(150)
    findings = find(slide, **models, region_um=region_um)
    y, x = (np.indices(dense(findings.labels).shape) + 0.5) * LABEL_MPP
    assert np.array_equal(dense(findings.labels) > 0, shapely.intersects_xy(region_um, x, y))
    assert len(counted_um(findings)) == shapely.intersects_xy(region_um, figures_um).sum() > 5


def test_a_figure_in_the_last_pixels_of_an_image_is_kept(models, tmp_path):
    rgb = draw_figures(made_slides.tissue(403, 403), [(201, 100)], 0.5)
    with open_slide(made_slides.write_image(tmp_path / "a.png", rgb), mpp=0.5) as image:
        findings = find(image, **models)
    assert findings.labels.extent.width == 50
    assert len(counted_um(findings)) == 1


def test_a_damaged_tile_is_left_out_and_reported(models, tmp_path):
    rgb = draw_figures(made_slides.tissue(1024, 1024), [(192, 192), (400, 400)], 0.5)
    path = made_slides.write_svs(tmp_path / "a.svs", rgb)
    made_slides.damage_tile(path, 1, 1)
    with open_slide(path) as damaged:
        findings = find(damaged, **models)
    assert findings.excluded_mm2 == {"unreadable": pytest.approx(0.128**2, rel=0.15)}
    assert not dense(findings.labels)[32:64, 32:64].any()
    assert counted_um(findings) == pytest.approx(np.array([[400, 400]]), abs=2)


def test_blurred_tissue_is_left_out_and_reported(models, tmp_path):
    rgb = made_slides.tissue(2048, 1024)
    rgb[:, 1024:] = cv2.GaussianBlur(rgb[:, 1024:], (0, 0), 4)
    with open_slide(made_slides.write_svs(tmp_path / "a.svs", rgb)) as half_blurred:
        findings = find(half_blurred, **models)
    assert findings.excluded_mm2 == {"blur": pytest.approx(0.512**2, rel=0.3)}
    assert dense(findings.labels)[:, :120].all()
    analyzed_mm2 = np.count_nonzero(dense(findings.labels)) * 0.004**2
    assert analyzed_mm2 + findings.excluded_mm2["blur"] == pytest.approx(2 * 0.512**2)


def test_a_scan_too_coarse_for_mitoses_still_gets_its_tissue_map(models, tmp_path):
    path = made_slides.write_image(tmp_path / "a.png", made_slides.tissue(400, 400, mpp=1))
    with open_slide(path, mpp=1) as image:
        findings = find(image, **models)
    assert findings.candidates is None
    assert dense(findings.labels).all()
    assert "too coarse" in findings.notes[-1]
    with open_slide(path, mpp=4) as image, pytest.raises(InputError, match="too coarse"):
        find(image, **models)


def test_a_patch_classifier_sees_all_of_a_grey_patch(models, tmp_path):
    classifier = load_model(tiny_tissue_model(tmp_path / "model", task="patch", stain="any"))
    grey = np.full((240, 240, 3), 245, np.uint8)
    grey[:, :120] = 40
    with open_slide(made_slides.write_image(tmp_path / "a.png", grey), mpp=0.5) as image:
        findings = find(image, tissue=classifier, mitosis=models["mitosis"])
    probability = dense(findings.epithelium_probability)
    assert findings.candidates is None
    assert (probability[:, :13] == 255).all()
    assert (probability[:, 17:] == 1).all()
