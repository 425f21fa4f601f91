"""Segmenters and patch classifiers against masks and whole-image classes. Epithelium is positive."""

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.datasets import TISSUE_OF_LABEL, Sample, read_mask
from mitostroma.evaluation.metrics import Values, area_under_roc, binary_metrics, ratio
from mitostroma.evaluation.mistakes import Mistake, shrunk
from mitostroma.evaluation.prediction import Prediction
from mitostroma.evaluation.tally import Tally

NONE, EPITHELIUM, STROMA, OTHER, *_ = Tissue  # any further class is scored as other


def score_mask(sample: Sample, prediction: Prediction) -> tuple[Tally, list[Mistake]]:
    mask = read_mask(sample)
    called = np.zeros_like(mask) if prediction.tissue is None else prediction.tissue
    pixels = np.bincount((4 * mask.clip(max=OTHER) + called.clip(max=OTHER)).ravel(), minlength=16)
    _, epithelium, stroma, other = pixels.reshape(4, 4)  # by label, each with its pixels by call
    both = epithelium + stroma
    tally = Tally()
    tally.count(
        tp=epithelium[EPITHELIUM],
        fn=epithelium.sum() - epithelium[EPITHELIUM],
        fp=stroma.sum() - stroma[STROMA],
        tn=stroma[STROMA],
        called_epithelium=both[EPITHELIUM],
        called_stroma=both[STROMA],
        other=other.sum(),
        other_right=0 if _is_missed(prediction) else other[NONE] + other[OTHER],
    )
    if called_either := both[EPITHELIUM] + both[STROMA]:
        error = 100 * (both[STROMA] / called_either - stroma.sum() / both.sum())
        tally.count(ratios=1, ratio_error=error, ratio_error_size=abs(error))
    _add_pixel_scores(tally, prediction, positive=mask == EPITHELIUM, negative=mask == STROMA)
    wrong = ratio(tally.counts["fn"] + tally.counts["fp"], float(both.sum()))
    return tally, _wrong_map(sample, called, wrong, "labelled pixels")


def mask_figures(tally: Tally) -> Values:
    counts = tally.counts
    epithelium, stroma = counts["tp"] + counts["fn"], counts["fp"] + counts["tn"]
    called = counts["called_epithelium"] + counts["called_stroma"]
    return two_class_figures(tally) | {
        "epithelium_dice": ratio(2 * counts["tp"], epithelium + counts["called_epithelium"]),
        "stroma_dice": ratio(2 * counts["tn"], stroma + counts["called_stroma"]),
        "called_neither": ratio(epithelium + stroma - called, epithelium + stroma),
        "stroma_percent_bias": ratio(counts["ratio_error"], counts["ratios"]),
        "stroma_percent_error": ratio(counts["ratio_error_size"], counts["ratios"]),
        "right_other": ratio(counts["other_right"], counts["other"]),
    }


def score_tile(sample: Sample, prediction: Prediction) -> tuple[Tally, list[Mistake]]:
    """Every tile weighs the same, whatever its size."""
    truth = min(TISSUE_OF_LABEL[sample.label or ""], OTHER)
    called = np.zeros((1, 1), np.uint8) if prediction.tissue is None else prediction.tissue
    shares = (
        np.bincount(called.clip(max=OTHER).ravel(), minlength=4) / called.size * (not _is_missed(prediction))
    )
    # Fat may as well be left out as glass: either way it enters no figure.
    shares[OTHER] += shares[NONE]
    tally = Tally()
    tally.count(tiles=1, right=shares[truth], called_epithelium=shares[EPITHELIUM])
    tally.count(tiles_right=shares[truth] > 0 and shares[1:].argmax() + 1 == truth)
    tally.count(**{f"tiles_{sample.label}": 1, f"right_{sample.label}": shares[truth]})
    if sample.label == "lymphocytes":
        tally.count(lymphocytes_not_epithelium=shares[STROMA] + shares[OTHER])
    is_positive = np.full(called.shape, truth == EPITHELIUM)
    _add_pixel_scores(tally, prediction, positive=is_positive, negative=~is_positive)
    return tally, _wrong_map(sample, called, 1 - shares[truth], f"{sample.label},")


def tile_figures(tally: Tally) -> Values:
    counts = tally.counts
    epithelium = counts["tiles_epithelium"]
    f1 = ratio(2 * counts["right_epithelium"], epithelium + counts["called_epithelium"])
    return {
        "accuracy": ratio(counts["right"], counts["tiles"]),
        "f1": f1 if epithelium else None,
        "auc": area_under_roc(tally),
        "tile_accuracy": ratio(counts["tiles_right"], counts["tiles"]),
        **{
            f"right_{name}": ratio(counts[f"right_{name}"], counts[f"tiles_{name}"])
            for name in TISSUE_OF_LABEL
        },
        "lymphocytes_not_epithelium": ratio(
            counts["lymphocytes_not_epithelium"], counts["tiles_lymphocytes"]
        ),
    }


def score_patch(sample: Sample, prediction: Prediction) -> tuple[Tally, list[Mistake]]:
    truth = TISSUE_OF_LABEL[sample.label or ""]
    is_positive, is_right = truth == EPITHELIUM, prediction.patch_class == truth.name.lower()
    score = float(not is_positive) if prediction.patch_epithelium is None else prediction.patch_epithelium
    tally = Tally()
    count_call(tally, is_positive=is_positive, is_right=is_right, score=score)
    if is_right:
        return tally, []
    caption = f"{sample.label}, but the probability of epithelium is {score:.2f}"
    return tally, [Mistake("Wrong classes", abs(is_positive - score), sample, caption)]


def count_call(tally: Tally, *, is_positive: bool, is_right: bool, score: float) -> None:
    if is_positive:
        tally.count(tp=is_right, fn=not is_right)
        tally.add_scores(positives=score)
    else:
        tally.count(tn=is_right, fp=not is_right)
        tally.add_scores(negatives=score)


def two_class_figures(tally: Tally) -> Values:
    tp, fn, fp, tn = (tally.counts[name] for name in ("tp", "fn", "fp", "tn"))
    values = binary_metrics(tp=tp, fn=fn, fp=fp, tn=tn)
    if not (tp + fn and fp + tn):
        # With one class in the labels these are 0 or 1 whatever the model does, or flatter it.
        values |= dict.fromkeys(("f1", "ppv", "npv", "fdr"))
    return values | {"precision": values["ppv"], "recall": values["tpr"], "auc": area_under_roc(tally)}


def _is_missed(prediction: Prediction) -> bool:
    return prediction.refusal is not None and not prediction.no_tissue


def _add_pixel_scores(
    tally: Tally, prediction: Prediction, *, positive: NDArray[np.bool_], negative: NDArray[np.bool_]
) -> None:
    """Every fourth pixel each way is plenty, since the maps are coarser than that."""
    positive, negative = positive[::4, ::4], negative[::4, ::4]
    missing = prediction.epithelium is None
    scores = np.full(positive.shape, np.nan) if missing else np.asarray(prediction.epithelium)[::4, ::4]
    # What was not analyzed is never epithelium, but a refused image is wrong at every threshold.
    tally.add_scores(
        positives=np.nan_to_num(scores[positive]),
        negatives=np.nan_to_num(scores[negative], nan=float(_is_missed(prediction))),
    )


def _wrong_map(sample: Sample, called: NDArray[np.uint8], wrong: float | None, what: str) -> list[Mistake]:
    if not wrong:
        return []
    return [Mistake("Worst maps", wrong, sample, f"{what} {100 * wrong:.0f} % wrong", called=shrunk(called))]
