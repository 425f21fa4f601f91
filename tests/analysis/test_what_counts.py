"""Which candidates count: those in tumor cells, in tissue that is sharp enough."""

import cv2
import made_slides
import numpy as np
import pytest
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model

from mitostroma import analyze
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Decide


def nests_in_stroma(points_um):
    """Return 0.5 mm² with grain: epithelium in the upper and the lower third, and stroma between them."""
    colors = np.full((1024, 2048, 3), (150, 100, 175))
    colors[340:680] = 215, 165, 205
    noise = np.random.default_rng(0).normal(0, 16, (1024, 2048))
    grain = sum(sigma_px * cv2.GaussianBlur(noise, (0, 0), sigma_px) for sigma_px in (0.7, 1.5, 3))[..., None]
    return draw_figures((colors + grain).clip(0, 255).astype(np.uint8), points_um, 0.5)


def test_one_in_stroma_is_offered_and_counts_once_it_is_accepted(tiny, tmp_path):
    slide = made_slides.write_svs(tmp_path / "a.svs", nests_in_stroma([(300, 80), (500, 256)]))
    [result] = analyze(slide, tmp_path / "out", **tiny)
    assert (result.mitoses, result.mitosis_table()["x"].round(-1).tolist()) == (1, [600])
    session = ReviewSession(ResultFolder(result.folder))
    shown = session.current()
    assert shown.mitoses.points_um[shown.spots[0].near_misses[0]] == pytest.approx((500, 256), abs=2)
    assert session.apply(Decide(kind="accept", point_um=(500, 256))).figures.mitoses == 2


def test_a_soft_lane_leaves_the_counts_area_and_stays_in_the_bed(tiny, tmp_path):
    rgb = nests_in_stroma([(100, 80), (500, 80), (900, 80)])
    models = tiny | {
        "tissue_model": tiny_tissue_model(tmp_path / "tissue", stain="any"),
        "mitosis_model": tiny_mitosis_model(tmp_path / "detector", stain="any", least_sharpness=0.3),
    }
    [sharp] = analyze(made_slides.write_svs(tmp_path / "sharp.svs", rgb), tmp_path / "out", **models)
    rgb[:, 700:1400] = cv2.GaussianBlur(rgb, (0, 0), 2)[:, 700:1400]
    [soft] = analyze(made_slides.write_svs(tmp_path / "soft.svs", rgb), tmp_path / "out", **models)
    assert (sharp.mitoses, sharp.counted_mm2) == (3, sharp.tumor_bed_mm2)
    assert soft.tumor_bed_mm2 == pytest.approx(sharp.tumor_bed_mm2, rel=0.01)
    assert soft.counted_mm2 == pytest.approx(2 / 3 * soft.tumor_bed_mm2, rel=0.1)
    assert (soft.mitoses, soft.mitoses_per_mm2) == (2, round(2 / soft.counted_mm2, 3))
    assert "out of focus for the detector" in " ".join(soft.notes)
