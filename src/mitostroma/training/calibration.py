"""Choosing a detector's threshold, and measuring its false figures, on val."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.stats import chi2

from mitostroma.datasets import read_points
from mitostroma.errors import InputError
from mitostroma.evaluation import Evaluation, Predictor, Tally, card_figures, score
from mitostroma.models.card import Card
from mitostroma.models.folder import Model
from mitostroma.models.interfaces import CANDIDATE_FLOOR
from mitostroma.training.run import Run

COUNT_TOLERANCE = 0.2
SMOOTHING_LOGITS = 0.3  # F1 on a few dozen mitoses is jagged, and its highest spike is mostly luck
FEWEST_TO_REPLACE = 10  # val mitoses needed to overrule the threshold of the model that was fine-tuned
CASE_AREA_MM2 = 1.0  # smaller cases give no rate of their own


def choose_threshold(tally: Tally, f1_slack: float = 0) -> float:
    """Return the threshold of best smoothed F1 among those that count within 20 % of the truth.

    With `f1_slack`, return the highest of them that loses no more F1 than that.
    """
    curve = tally.curve()
    thresholds = curve.thresholds
    step = np.median(np.diff(np.log(thresholds / (1 - thresholds))))
    f1 = gaussian_filter1d(np.nan_to_num(curve.f1), SMOOTHING_LOGITS / abs(step), mode="nearest")
    f1[thresholds < CANDIDATE_FLOOR] = -1
    fair = np.abs(curve.hits + curve.false - curve.positives) <= COUNT_TOLERANCE * curve.positives
    # A weak detector may count right only where it finds nothing right.
    if 0 < 0.8 * f1.max() <= f1[fair].max(initial=0):
        f1[~fair] = -1
    return float(thresholds[f1 >= f1.max() - f1_slack].max() if f1_slack else thresholds[np.argmax(f1)])


def cautious_false_rate(cases: Iterable[Tally]) -> float:
    """Return false figures per mm²: the worst case's, or the pooled upper 95 % bound if that is higher."""
    false, areas_mm2 = np.array([(case.counts["fp"], case.counts["counted_mm2"]) for case in cases]).T
    pooled = chi2.ppf(0.95, 2 * false.sum() + 2) / 2 / areas_mm2.sum()
    large = areas_mm2 >= CASE_AREA_MM2
    return round(float(np.max(false[large] / areas_mm2[large], initial=pooled)), 2)


def require_val_fields(run: Run) -> None:
    """Refuse before training what could not be given a threshold after it."""
    if not (run.init or any(sample.points and len(read_points(sample)[0]) for sample in run.split("val"))):
        raise InputError(
            f"train {run.method} chooses its threshold on val, but no val row has a points file with a "
            "mitosis. Give some cases with marked fields the split val."
        )


def calibrate_detector(run: Run, card: Card, *, f1_slack: float = 0) -> Card:
    """Return the card with a threshold, a false-positive rate and figures from val, in the time left."""
    predictor = Predictor(Model(run.out, card, ""), alone=True)
    fields = [sample for sample in run.split("val") if sample.points]
    predictions = {
        sample: predictor(sample) for sample in run.each("Threshold", fields, share=0.9, at_least=2)
    }
    total = Tally()
    for sample, prediction in predictions.items():
        total += score(card, sample, prediction)[0]
    if total.curve().positives < (FEWEST_TO_REPLACE if run.init else 1):
        return _uncalibrated(run, card)
    card = card.model_copy(update={"threshold": round(choose_threshold(total, f1_slack), 4)})
    model = Model(run.out, card, "")
    cohorts = {sample.cohort: Evaluation(model, sample.cohort, "val", "points") for sample in predictions}
    for sample, prediction in predictions.items():
        cohorts[sample.cohort].add(sample.case, score(card, sample, prediction)[0])
    rate = cautious_false_rate(case for cohort in cohorts.values() for case in cohort.cases.values())
    figures = card_figures(cohorts.values(), ["f1", "precision", "recall"])
    return card.model_copy(update={"false_positives_per_mm2": rate, "figures": figures})


def _uncalibrated(run: Run, card: Card) -> Card:
    limit = "Too few val mitoses were seen to choose a threshold on"
    if run.init:
        start = run.init.card
        limit += ": it and the false-positive rate are those of the model that was fine-tuned"
        card = card.model_copy(update=start.model_dump(include={"threshold", "false_positives_per_mm2"}))
    run.say(f"{limit}.")
    return card.model_copy(update={"limits": [*card.limits, f"{limit}."]})
