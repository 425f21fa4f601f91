"""Maps against masks and whole-image classes. Epithelium is positive, or invasive carcinoma for lesions."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Lesion, Tissue
from mitostroma.datasets import LESIONS_OF_LABEL, TISSUE_OF_LABEL, Sample, read_mask, read_outlines
from mitostroma.evaluation.metrics import Values, area_under_roc, ratio
from mitostroma.evaluation.mistakes import Mistake, shrunk
from mitostroma.evaluation.predictor import Prediction
from mitostroma.evaluation.tally import Tally

NONE, EPITHELIUM, STROMA, OTHER, *_ = Tissue  # any further class is scored as other


def score_mask(tally: Tally, sample: Sample, prediction: Prediction) -> Iterator[Mistake]:
    mask = read_mask(sample)
    called = np.zeros_like(mask) if prediction.tissue is None else prediction.tissue
    pixels = np.bincount((4 * mask.clip(max=OTHER) + called.clip(max=OTHER)).ravel(), minlength=16)
    _, epithelium, stroma, other = pixels.reshape(4, 4)  # by label, each with its pixels by call
    both = epithelium + stroma
    tally.count(
        tp=epithelium[EPITHELIUM],
        fn=epithelium.sum() - epithelium[EPITHELIUM],
        fp=stroma.sum() - stroma[STROMA],
        tn=stroma[STROMA],
        called_epithelium=both[EPITHELIUM],
        called_stroma=both[STROMA],
    )
    tally.add_ratio("epithelium_dice", 2 * epithelium[EPITHELIUM], epithelium.sum() + both[EPITHELIUM])
    tally.add_ratio("stroma_dice", 2 * stroma[STROMA], stroma.sum() + both[STROMA])
    tally.add_ratio("called_neither", both[NONE] + both[OTHER], both.sum())
    tally.add_ratio("right_other", 0 if _is_missed(prediction) else other[NONE] + other[OTHER], other.sum())
    if called_either := both[EPITHELIUM] + both[STROMA]:
        error = 100 * (both[STROMA] / called_either - stroma.sum() / both.sum())
        tally.add_ratio("stroma_percent_bias", error)
        tally.add_ratio("stroma_percent_error", abs(error))
    _add_pixel_scores(tally, prediction, positive=mask == EPITHELIUM, negative=mask == STROMA)
    if wrong := ratio(tally.counts["fn"] + tally.counts["fp"], float(both.sum())):
        yield _wrong_map(sample, called, wrong, "labelled pixels")


def score_tile(tally: Tally, sample: Sample, prediction: Prediction) -> Iterator[Mistake]:
    """Every tile weighs the same, whatever its size."""
    truth = min(TISSUE_OF_LABEL[sample.label or ""], OTHER)
    called = np.zeros((1, 1), np.uint8) if prediction.tissue is None else prediction.tissue
    pixels = np.bincount(called.clip(max=OTHER).ravel(), minlength=4)
    shares, is_epithelium = pixels / called.size * (not _is_missed(prediction)), truth == EPITHELIUM
    # Fat may as well be left out as glass: either way it enters no measurement.
    shares[OTHER] += shares[NONE]
    tally.add_ratio("accuracy", shares[truth])
    tally.add_ratio(f"right_{sample.label}", shares[truth])
    tally.add_ratio("tile_accuracy", shares[truth] > 0 and shares[1:].argmax() + 1 == truth)
    tally.add_ratio("f1", 2 * is_epithelium * shares[EPITHELIUM], is_epithelium + shares[EPITHELIUM])
    if sample.label == "lymphocytes":
        tally.add_ratio("lymphocytes_not_epithelium", shares[STROMA] + shares[OTHER])
    is_positive = np.full(called.shape, is_epithelium)
    _add_pixel_scores(tally, prediction, positive=is_positive, negative=~is_positive)
    if wrong := 1 - shares[truth]:
        yield _wrong_map(sample, called, wrong, f"{sample.label},")


def measure_tiles(tally: Tally) -> Values:
    values: Values = {**tally.ratios(), "auc": area_under_roc(tally)}
    return values if "right_epithelium" in values else values | {"f1": None}


def score_patch(tally: Tally, sample: Sample, prediction: Prediction) -> Iterator[Mistake]:
    truth = TISSUE_OF_LABEL[sample.label or ""]
    is_positive, is_right = truth == EPITHELIUM, prediction.patch_class == truth.name.lower()
    score = float(not is_positive) if prediction.patch_epithelium is None else prediction.patch_epithelium
    tally.add_call(is_positive=is_positive, is_right=is_right, score=score)
    if not is_right:
        caption = f"{sample.label}, but the probability of epithelium is {score:.2f}"
        yield Mistake("Wrong classes", abs(is_positive - score), sample, caption)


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


def _wrong_map(sample: Sample, called: NDArray[np.uint8], wrong: float, what: str) -> Mistake:
    return Mistake("Worst maps", wrong, sample, f"{what} {100 * wrong:.0f} % wrong", called=shrunk(called))


def score_lesion(tally: Tally, sample: Sample, prediction: Prediction) -> Iterator[Mistake]:
    """An image is called invasive if most of its epithelium stays in the tumor bed."""
    may_be = LESIONS_OF_LABEL[sample.label or ""]
    is_positive = Lesion.INVASIVE in may_be
    if prediction.tissue is None or prediction.lesion is None:
        tally.add_call(is_positive=is_positive, is_right=False, score=float(not is_positive))
        return
    is_scored = prediction.tissue == Tissue.EPITHELIUM
    if sample.outlines:
        is_scored &= cv2.resize(read_outlines(sample).astype(np.uint8), is_scored.shape[::-1]) > 0
    called = prediction.lesion[is_scored]
    kept = int(np.sum(called == Lesion.INVASIVE))
    tally.add_ratio(f"kept_{sample.label}", kept, called.size)
    if is_positive and len(may_be) > 1:  # in situ or invasive: neither answer is wrong
        return
    share = kept / max(called.size, 1)
    tally.add_call(is_positive=is_positive, is_right=(share >= 0.5) == is_positive, score=share)
    if wrong := abs(is_positive - share):
        gallery = "Carcinoma left out" if is_positive else "Kept as invasive"
        caption = f"{sample.label}, {100 * share:.0f} % of the epithelium kept"
        yield Mistake(gallery, wrong, sample, caption, called=shrunk(prediction.lesion), classes=Lesion)
