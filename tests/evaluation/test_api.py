import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from made_slides import tissue, write_image
from robustness import Perturbed
from tiny_models import tiny_mitosis_model, tiny_tissue_model

from mitostroma.datasets import Sample
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.evaluation.cohorts import MOST_TALLIES, Evaluation, card_figures, score
from mitostroma.evaluation.mistakes import FOUND_RGB, LABELLED_RGB, draw
from mitostroma.evaluation.point_scoring import measure_fields
from mitostroma.evaluation.predictor import Prediction
from mitostroma.evaluation.tally import Tally
from mitostroma.models.folder import Model, load_model

DOT = (330, 250)


@pytest.fixture
def field(tmp_path):
    rgb = np.maximum(tissue(400, 300), (110, 0, 0)).astype(np.uint8)  # no nucleus passes for a dot
    cv2.circle(rgb, DOT, 30, (160, 85, 170), -1)  # a mitosis counts in epithelium only
    cv2.circle(rgb, DOT, 8, (35, 15, 70), -1)
    (tmp_path / "points.csv").write_text("x,y,label\n{},{},mitosis\n".format(*DOT))
    return Sample(
        write_image(tmp_path / "field.png", rgb), "a", "made", "val", 0.5, points=tmp_path / "points.csv"
    )


@pytest.fixture
def detector(tmp_path):
    return load_model(tiny_mitosis_model(tmp_path / "detector", max_mpp=1))


@pytest.mark.parametrize(("cases", "bound"), [("abcd", None), ("abcde", 1)])
def test_a_model_whose_card_is_not_written_yet_gets_its_figures(detector, field, cases, bound):
    (detector.folder / "card.json").unlink()
    predictor = Predictor(Model(detector.folder, detector.card, ""), alone=True)
    rows = evaluate(predictor, [replace(field, case=case) for case in cases])
    (figure,) = card_figures(rows, ["f1", "accuracy"])
    assert dict(figure) == {
        "name": "f1",
        "cohort": "made",
        "split": "val",
        "value": 1,
        "low": bound,
        "high": bound,
    }


def test_figures_outside_the_tumor_bed_do_not_count(detector, field, tmp_path):
    segmenter = load_model(tiny_tissue_model(tmp_path / "segmenter"))
    only_other = replace(segmenter, card=segmenter.card.model_copy(update={"classes": ["other", "other"]}))
    assert evaluate(Predictor(detector, tissue=segmenter), [field])[0].values["recall"] == 1
    assert evaluate(Predictor(detector, tissue=only_other), [field])[0].values["recall"] == 0


@pytest.mark.parametrize(
    "perturb",
    [lambda rgb, mpp: (rgb, 0.9 * mpp), lambda rgb, mpp: (cv2.resize(rgb, (240, 180)), mpp / 0.6)],
    ids=["wrong scale", "coarser scan"],
)
def test_positions_come_back_in_the_pixels_of_the_stored_image(detector, field, perturb):
    prediction = Perturbed(detector, perturb, alone=True)(field)
    np.testing.assert_allclose(prediction.points_px[prediction.scores >= 0.5], [DOT], atol=3)


def test_the_perturbed_pixels_are_the_ones_that_are_analyzed(detector, field):
    paler = Perturbed(detector, lambda rgb, mpp: (np.maximum(rgb, np.uint8([110, 0, 0])), mpp), alone=True)
    assert evaluate(paler, [field])[0].values["recall"] == 0


def test_dice_of_outlines_and_their_gallery(detector, field, tmp_path):
    labelled = np.zeros((300, 400), np.uint8)
    labelled[240:260, 320:340] = 255
    cv2.imwrite(str(tmp_path / "outlines.png"), labelled)
    square = np.array([[0.0, 0], [20, 0], [20, 20], [0, 20]])
    corners = np.array([[325.0, 240], [0, 0], [100, 100]])  # three quarters on it, false, below the threshold
    prediction = Prediction(
        size_px=(400, 300),
        points_px=corners + 10,
        scores=np.float32([0.9, 0.8, 0.1]),
        outlines_px=list(corners[:, None] + square),
    )
    sample = replace(field, outlines=tmp_path / "outlines.png")
    tally, mistakes = score(detector.card, sample, prediction)
    assert measure_fields(tally)["dice"] == 2 * 300 / (400 + 800)
    (shown,) = (mistake for mistake in mistakes if mistake.gallery == "Outlines")
    assert shown.caption == "Dice 0.75"
    colors = draw(shown).reshape(-1, 3).astype(int)
    assert all(np.abs(colors - color).max(axis=1).min() < 30 for color in (FOUND_RGB, LABELLED_RGB))


def test_memory_does_not_grow_with_the_images(field, tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.ones((300, 400), np.uint8))
    sample = replace(field, mask=tmp_path / "mask.png")
    predictor = Predictor(load_model(tiny_tissue_model(tmp_path / "segmenter")))

    def peak_bytes(count):
        tracemalloc.start()
        try:
            assert evaluate(predictor, [sample] * count)[0].total.counts["images"] == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak_bytes(15)
    assert peak_bytes(45) < few + 1e6  # thirty more label maps alone would be 3.6 MB


def test_memory_does_not_grow_where_every_image_is_its_own_case(detector):
    evaluation = Evaluation(detector, "made", "test", "figures")
    for number in range(2000):
        tally = Tally()
        tally.count(tp=number < 1000, fn=number >= 1000)
        evaluation.add(f"tile-{number}", tally)
    assert (len(evaluation.cases), len(evaluation.case_numbers)) == (MOST_TALLIES, 2000)
    assert evaluation.confusion == {"tp": 1000, "fn": 1000, "fp": 0, "tn": 0}
