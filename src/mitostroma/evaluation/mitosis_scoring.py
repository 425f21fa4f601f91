"""Detectors against fields with every mitosis marked, and against patches with one figure at the centre."""

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.datasets import MITOSIS, Sample, read_outlines, read_points
from mitostroma.evaluation.matching import MATCH_UM
from mitostroma.evaluation.metrics import Values, average_precision, ratio
from mitostroma.evaluation.mistakes import Mistake
from mitostroma.evaluation.prediction import Prediction
from mitostroma.evaluation.tally import Tally
from mitostroma.evaluation.tissue_scoring import count_call, two_class_figures
from mitostroma.geometry import PixelBox, Points

FALSE, MISSED, OUTLINES = "False figures", "Missed mitoses", "Outlines"
FORM_OF_ATYPICAL = {
    **dict.fromkeys(("true", "yes", "1"), "atypical"),
    **dict.fromkeys(("false", "no", "0"), "normal"),
}


def score_field(sample: Sample, prediction: Prediction, threshold: float) -> tuple[Tally, list[Mistake]]:
    truth, _ = read_points(sample)
    found, scores = prediction.points_px, prediction.scores
    tally = Tally()
    partners = tally.add_detections(found, scores, truth, MATCH_UM / sample.mpp)
    counted, paired = scores >= threshold, partners >= 0
    hits = (counted & paired).sum()
    tally.count(tp=hits, fp=counted.sum() - hits, fn=len(truth) - hits, counted_mm2=prediction.counted_mm2)
    truth_scores = np.zeros(len(truth))
    truth_scores[partners[paired]] = scores[paired]
    false = counted & ~paired
    mistakes = [
        Mistake(FALSE, score, sample, f"score {score:.2f}", (x, y))
        for (x, y), score in zip(found[false].tolist(), scores[false].tolist(), strict=True)
    ]
    missed = np.delete(np.arange(len(truth)), partners[counted & paired])
    mistakes += [_missed(sample, truth[index], truth_scores[index]) for index in missed]
    if sample.outlines:
        mistakes += _score_outlines(tally, sample, prediction, counted, paired)
    return tally, mistakes


def field_figures(tally: Tally) -> Values:
    counts = tally.counts
    tp, fn, fp = counts["tp"], counts["fn"], counts["fp"]
    dice = ratio(2 * counts["outline_overlap"], counts["outline_pixels"])
    return {
        "f1": ratio(2 * tp, 2 * tp + fp + fn) if tp + fn else None,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "average_precision": average_precision(tally),
        "count_bias_percent": ratio(100 * (fp - fn), tp + fn),
        "false_per_mm2": ratio(fp, counts["counted_mm2"]),
        "dice": dice if counts["outlined_images"] else None,
    }


def score_figure(sample: Sample, prediction: Prediction, threshold: float) -> tuple[Tally, list[Mistake]]:
    centre = np.array(prediction.size_px) / 2
    near = np.hypot(*(prediction.points_px - centre).T) <= MATCH_UM / sample.mpp
    is_positive = sample.label == MITOSIS
    score = prediction.scores[near].max(initial=0)
    if prediction.refusal and not is_positive:
        score = np.float32(1)
    is_right = bool(score >= threshold) == is_positive
    tally = Tally()
    count_call(tally, is_positive=is_positive, is_right=is_right, score=float(score))
    atypical = {name.lower(): value.lower() for name, value in sample.extra.items()}.get("atypical", "")
    if is_positive and (form := FORM_OF_ATYPICAL.get(atypical)):
        tally.count(**{form: 1, f"{form}_found": is_right})
    if is_right:
        return tally, []
    if is_positive:
        return tally, [_missed(sample, centre, float(score))]
    caption = f"look-alike, score {score:.2f}"
    return tally, [Mistake(FALSE, float(score), sample, caption, (centre[0], centre[1]))]


def figure_figures(tally: Tally) -> Values:
    return two_class_figures(tally) | {
        f"recall_{form}": ratio(tally.counts[f"{form}_found"], tally.counts[form])
        for form in ("normal", "atypical")
    }


def _missed(sample: Sample, point_px: Points, score: float) -> Mistake:
    caption = f"score {score:.2f}" if score else "no candidate"
    return Mistake(MISSED, 1 - score, sample, caption, (point_px[0], point_px[1]))


def _score_outlines(
    tally: Tally,
    sample: Sample,
    prediction: Prediction,
    counted: NDArray[np.bool_],
    paired: NDArray[np.bool_],
) -> list[Mistake]:
    """Dice is over the whole field, so false and missed figures lower it."""
    truth = read_outlines(sample)
    drawn = np.zeros_like(truth)
    gallery = []
    for index, outline in enumerate(prediction.outlines_px or ()):
        if not counted[index] or len(outline) < 3:
            continue
        shape = shapely.Polygon(outline)
        box = PixelBox.covering(shape.bounds, 1).grown(round(MATCH_UM / sample.mpp))
        box = box.intersection(PixelBox(0, 0, *prediction.size_px))
        rows, columns = np.mgrid[box.slices]
        inside, labelled = shapely.contains_xy(shape, columns + 0.5, rows + 0.5), truth[box.slices]
        drawn[box.slices] |= inside
        if paired[index]:
            dice = ratio(2 * (inside & labelled).sum(), inside.sum() + labelled.sum()) or 0
            x, y = prediction.points_px[index]
            gallery.append(Mistake(OUTLINES, 1 - dice, sample, f"Dice {dice:.2f}", (x, y), outline))
    tally.count(
        outlined_images=prediction.outlines_px is not None,
        outline_overlap=(drawn & truth).sum(),
        outline_pixels=drawn.sum() + truth.sum(),
    )
    return gallery
