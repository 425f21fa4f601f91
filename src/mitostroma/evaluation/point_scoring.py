"""Detections against marks: mitoses in fields and at the centre of patches, and nuclei of each class."""

import math
from collections.abc import Iterator

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Cell
from mitostroma.datasets import MITOSIS, Sample, read_cells, read_outlines, read_points
from mitostroma.evaluation.metrics import Values, average_precision, ratio
from mitostroma.evaluation.mistakes import Mistake
from mitostroma.evaluation.predictor import Prediction
from mitostroma.evaluation.tally import MATCH_UM, Tally, match
from mitostroma.geometry import PixelBox, Points
from mitostroma.models.interfaces import Detections

FALSE, MISSED, OUTLINES = "False mitoses", "Missed mitoses", "Outlines"
FORM_OF_ATYPICAL = {
    **dict.fromkeys(("true", "yes", "1"), "atypical"),
    **dict.fromkeys(("false", "no", "0"), "normal"),
}
CELL_MATCH_UM = 3.0  # the rule of Abousamra et al., ICCV 2021
MOMENTS = ("found", "marked", "found2", "marked2", "product")  # of the fields' counts, for their correlation


def score_field(tally: Tally, sample: Sample, prediction: Prediction) -> Iterator[Mistake]:
    truth, _ = read_points(sample)
    found, scores = prediction.points_px, prediction.scores
    partners = tally.add_detections(found, scores, truth, MATCH_UM / sample.mpp)
    counted, paired = scores >= prediction.threshold, partners >= 0
    hits = (counted & paired).sum()
    tally.count(tp=hits, fp=counted.sum() - hits, fn=len(truth) - hits, counted_mm2=prediction.counted_mm2)
    truth_scores = np.zeros(len(truth))
    truth_scores[partners[paired]] = scores[paired]
    for at in np.flatnonzero(counted & ~paired):
        yield Mistake(FALSE, scores[at], sample, f"score {scores[at]:.2f}", tuple(found[at]))
    for at in np.delete(np.arange(len(truth)), partners[counted & paired]):
        yield _missed(sample, truth[at], truth_scores[at])
    if sample.outlines:
        yield from _score_outlines(tally, sample, prediction, paired)


def measure_fields(tally: Tally) -> Values:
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


def score_candidate(tally: Tally, sample: Sample, prediction: Prediction) -> Iterator[Mistake]:
    centre = np.array(prediction.size_px) / 2
    near = np.hypot(*(prediction.points_px - centre).T) <= MATCH_UM / sample.mpp
    is_positive = sample.label == MITOSIS
    score = prediction.scores[near].max(initial=0)
    if prediction.refusal and not is_positive:
        score = np.float32(1)
    is_right = bool(score >= prediction.threshold) == is_positive
    tally.add_call(is_positive=is_positive, is_right=is_right, score=float(score))
    atypical = {name.lower(): value.lower() for name, value in sample.extra.items()}.get("atypical", "")
    if is_positive and (form := FORM_OF_ATYPICAL.get(atypical)):
        tally.add_ratio(f"recall_{form}", is_right)
    if not is_right:
        false = Mistake(FALSE, float(score), sample, f"look-alike, score {score:.2f}", tuple(centre))
        yield _missed(sample, centre, float(score)) if is_positive else false


def _missed(sample: Sample, point_px: Points, score: float) -> Mistake:
    caption = f"score {score:.2f}" if score else "no candidate"
    return Mistake(MISSED, 1 - score, sample, caption, (point_px[0], point_px[1]))


def _score_outlines(
    tally: Tally, sample: Sample, prediction: Prediction, paired: NDArray[np.bool_]
) -> Iterator[Mistake]:
    """Dice is over the whole field, so false and missed mitoses lower it."""
    truth = read_outlines(sample)
    detected = np.zeros_like(truth)
    for index, outline in enumerate(prediction.outlines_px or ()):
        if prediction.scores[index] < prediction.threshold or len(outline) < 3:
            continue
        shape = shapely.Polygon(outline)
        box = PixelBox.covering(shape.bounds, 1).grown(round(MATCH_UM / sample.mpp))
        box = box.intersection(PixelBox(0, 0, *prediction.size_px))
        rows, columns = np.mgrid[box.slices]
        inside, labelled = shapely.contains_xy(shape, columns + 0.5, rows + 0.5), truth[box.slices]
        detected[box.slices] |= inside
        if paired[index]:
            dice = ratio(2 * (inside & labelled).sum(), inside.sum() + labelled.sum()) or 0
            x, y = prediction.points_px[index]
            yield Mistake(OUTLINES, 1 - dice, sample, f"Dice {dice:.2f}", (x, y), outline)
    tally.count(
        outlined_images=prediction.outlines_px is not None,
        outline_overlap=(detected & truth).sum(),
        outline_pixels=detected.sum() + truth.sum(),
    )


def score_cells(tally: Tally, sample: Sample, prediction: Prediction) -> tuple[()]:
    count_cells(tally, sample, prediction.nuclei)
    return ()


def count_cells(tally: Tally, sample: Sample, nuclei: Detections | None) -> None:
    """Add one field, in which a hit has the right class. Without `nuclei`, all its marks are missed."""
    tally.count(fields=1)
    for row, marks_px in read_cells(sample).items():
        found_px = nuclei.points_px[nuclei.classes == row] if nuclei else np.zeros((0, 2))
        partners = match(found_px, np.ones(len(found_px)), marks_px, CELL_MATCH_UM / sample.mpp)
        found, marked = len(found_px), len(marks_px)
        tally.add_ratio(f"{row.key}_f1", 2 * (partners >= 0).sum(), found + marked)
        tally.add_ratio(f"{row.key}_count_bias_percent", 100 * (found - marked), marked)
        moments = found, marked, found**2, marked**2, found * marked
        tally.count(**{f"{row.key}_{name}": value for name, value in zip(MOMENTS, moments, strict=True)})


def measure_cells(tally: Tally) -> Values:
    ratios, fields = tally.ratios(), tally.counts["fields"]
    scores = [score for name, score in ratios.items() if name.endswith("_f1")]
    values: Values = {"mean_f1": ratio(sum(scores), len(scores)), **ratios}
    for row in Cell.rows():
        found, marked, found2, marked2, product = (tally.counts[f"{row.key}_{name}"] for name in MOMENTS)
        spreads = (fields * found2 - found**2) * (fields * marked2 - marked**2)
        values[f"{row.key}_count_r"] = ratio(fields * product - found * marked, math.sqrt(max(spreads, 0)))
    return values
