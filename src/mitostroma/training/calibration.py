"""Turning a detector's scores into probabilities, choosing its threshold and measuring its errors, on val."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from mitostroma.datasets import Sample, read_points
from mitostroma.errors import InputError
from mitostroma.evaluation.cohorts import Evaluation, card_figures, score
from mitostroma.evaluation.predictor import Prediction, Predictor
from mitostroma.evaluation.tally import THRESHOLDS, Tally
from mitostroma.models.card import Card
from mitostroma.models.folder import Model
from mitostroma.models.interfaces import CANDIDATE_FLOOR
from mitostroma.training.run import Run

F1_PER_COUNT_ERROR = 0.25  # a count that is off by a fifth weighs as 0.05 of F1
SMOOTHING_LOGITS = 0.3  # F1 on a few dozen mitoses is jagged, and its highest spike is mostly luck
FEWEST_TO_REPLACE = 10  # val mitoses needed to overrule the threshold of the model that was fine-tuned
START_WORTH_MITOSES = 300  # against so many of val's, that model's strictness weighs half
LEAST_RECALL = 0.3  # or a weak detector's few finds would be multiplied into a high score
MOST_FOLDS = 10

Predictions = Mapping[Sample, Prediction]


def choose_threshold(tally: Tally) -> float:
    """Return the threshold of best smoothed F1, less a penalty for a count that is off."""
    curve = tally.curve()
    miscount = np.abs(curve.hits + curve.false - curve.positives) / curve.positives
    f1 = np.nan_to_num(curve.f1)
    # Scaled by the best F1, since a weak detector may count right only where it finds nothing right.
    merit = f1 - F1_PER_COUNT_ERROR * f1.max() * np.minimum(miscount, 1)
    step = np.median(np.diff(logit(curve.thresholds)))
    merit = gaussian_filter1d(merit, SMOOTHING_LOGITS / step, mode="nearest")
    return float(curve.thresholds[np.argmax(np.where(curve.thresholds < CANDIDATE_FLOOR, -np.inf, merit))])


def weigh_equally(cohorts: Iterable[Tally]) -> Tally:
    """Pool cohorts as if each held the same number of mitoses."""
    marked = [cohort for cohort in cohorts if cohort.positives.sum()]
    pooled = Tally()
    for cohort in marked:
        weight = np.mean([other.positives.sum() for other in marked]) / cohort.positives.sum()
        pooled += Tally(positives=weight * cohort.positives, negatives=weight * cohort.negatives)
    return pooled


def fit_probabilities(tally: Tally) -> tuple[float, float]:
    """Return the slope and the intercept that turn a score's logit into a probability's (Platt 1999)."""
    hits, false = tally.positives[1:], tally.negatives[1:]
    if min(hits.sum(), false.sum()) < FEWEST_TO_REPLACE:
        return 1, 0
    logits, is_hit = np.tile(logit(THRESHOLDS), 2)[:, None], np.repeat([1, 0], len(THRESHOLDS))
    line = LogisticRegression().fit(logits, is_hit, np.append(hits, false))
    slope, intercept = round(float(line.coef_[0, 0]), 3), round(float(line.intercept_[0]), 3)
    return (slope, intercept) if slope > 0 else (1, 0)


def measure_errors(fields: Sequence[Tally]) -> dict[str, float]:
    """Return the card's recall and its rate of false mitoses."""
    found, missed, false, area_mm2 = (
        sum(field.counts[name] for field in fields) for name in ("tp", "fn", "fp", "counted_mm2")
    )
    recall = max(found / (found + missed), LEAST_RECALL)
    return {"recall": round(recall, 2), "false_positives_per_mm2": round(false / area_mm2, 2)}


def require_val_fields(run: Run) -> None:
    """Refuse before training what could not be given a threshold after it."""
    if not (run.init or any(sample.points and len(read_points(sample)[0]) for sample in run.split("val"))):
        raise InputError(
            f"train {run.method} chooses its threshold on val, but no val row has a points file with a "
            "mitosis. Give some cases with marked fields the split val."
        )


def calibrate_detector(run: Run, card: Card, *, to_probabilities: bool = False) -> Card:
    """Return the card with a threshold, its errors and measurements from val, in the time left.

    With `to_probabilities` its runner takes the parameter `calibration`, which is set too.
    """
    predictor = Predictor(Model(run.out, card, ""), alone=True)
    marked = [row for row in run.split("val") if row.points]
    share = 0.4 if run.init else 0.8  # the starting model then runs on the same fields
    fields = {row: predictor(row) for row in run.each("Threshold", marked, share=share, at_least=2)}
    pooled = _pooled(card, fields)
    if pooled.positives.sum() < (FEWEST_TO_REPLACE if run.init else 1):
        return _uncalibrated(run, card)
    if to_probabilities:
        slope, intercept = fit_probabilities(pooled)
        for sample, found in fields.items():
            fields[sample] = replace(found, scores=expit(slope * logit(found.scores) + intercept))
        card = card.model_copy(update={"parameters": card.parameters | {"calibration": [slope, intercept]}})
    threshold = choose_threshold(_pooled(card, fields))
    if run.init:  # the best threshold of a few patients suits others badly
        weights = pooled.positives.sum(), START_WORTH_MITOSES
        logits = logit([threshold, _as_strict(run.init, fields)])
        threshold = float(expit(np.average(logits, weights=weights)))
    threshold = round(threshold, 4)
    card = card.model_copy(update={"threshold": threshold})
    cohorts = _cross_validate(Model(run.out, card, ""), fields)
    figures = card_figures(cohorts, ["f1", "precision", "recall", "count_bias_percent"])
    errors = measure_errors([score(card, sample, found)[0] for sample, found in fields.items()])
    return card.model_copy(update=errors | {"figures": figures})


def _as_strict(start: Model, fields: Predictions) -> float:
    """Return the threshold at which these scores count as many as the starting model does."""
    predictor, threshold = Predictor(start, alone=True), start.card.threshold or 1
    count = sum(int(np.sum(predictor(sample).scores >= threshold)) for sample in fields)
    scores = np.sort(np.concatenate([[1 - CANDIDATE_FLOOR], *(found.scores for found in fields.values())]))
    return float(scores[-1 - count :][0].clip(CANDIDATE_FLOOR, 1 - CANDIDATE_FLOOR))


def _pooled(card: Card, predictions: Predictions) -> Tally:
    cohorts: dict[str, Tally] = defaultdict(Tally)
    for sample, prediction in predictions.items():
        cohorts[sample.cohort] += score(card, sample, prediction)[0]
    return weigh_equally(cohorts.values())


def _cross_validate(model: Model, fields: Predictions) -> list[Evaluation]:
    """Score each case at a threshold that was chosen without it, where other cases have mitoses."""
    cohorts = {sample.cohort: Evaluation(model, sample.cohort, "val", "points") for sample in fields}
    cases = sorted({sample.case for sample in fields})
    for fold in range(min(len(cases), MOST_FOLDS)):
        left_out, card = set(cases[fold::MOST_FOLDS]), model.card
        others = _pooled(card, {item: found for item, found in fields.items() if item.case not in left_out})
        if others.positives.sum():
            card = card.model_copy(update={"threshold": choose_threshold(others)})
        for sample in (item for item in fields if item.case in left_out):
            cohorts[sample.cohort].add(sample.case, score(card, sample, fields[sample])[0])
    return list(cohorts.values())


def _uncalibrated(run: Run, card: Card) -> Card:
    limit = "Too few val mitoses were seen to choose a threshold on"
    if run.init:
        start = run.init.card
        limit += ": it and the errors are those of the model that was fine-tuned"
        kept = {name: getattr(start, name) for name in ("threshold", "false_positives_per_mm2", "recall")}
        card = card.model_copy(update=kept | {"parameters": start.parameters | card.parameters})
    run.say(f"{limit}.")
    return card.model_copy(update={"limits": [*card.limits, f"{limit}."]})
