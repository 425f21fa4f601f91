"""Lesion models against one label per image: how much of the epithelium stays in the tumor bed."""

from collections.abc import Iterator

import cv2
import numpy as np

from mitostroma.classes import Lesion, Tissue
from mitostroma.datasets import LESIONS_OF_LABEL, Sample, read_outlines
from mitostroma.evaluation.metrics import Values, measure_two_classes, ratio
from mitostroma.evaluation.mistakes import Mistake, shrunk
from mitostroma.evaluation.predictor import Prediction
from mitostroma.evaluation.tally import Tally


def score_lesion(tally: Tally, sample: Sample, prediction: Prediction) -> Iterator[Mistake]:
    """An image is called invasive if most of its epithelium is kept."""
    may_be = LESIONS_OF_LABEL[sample.label or ""]
    is_positive = Lesion.INVASIVE in may_be
    if prediction.tissue is None or prediction.lesion is None:
        tally.add_call(is_positive=is_positive, is_right=False, score=float(not is_positive))
        return
    is_scored = prediction.tissue == Tissue.EPITHELIUM
    if sample.outlines:
        is_scored &= cv2.resize(read_outlines(sample).astype(np.uint8), is_scored.shape[::-1]) > 0
    called = prediction.lesion[is_scored]
    kept = np.count_nonzero(called == Lesion.INVASIVE)
    tally.count(**{f"epithelium_{sample.label}": called.size, f"kept_{sample.label}": kept})
    if is_positive and len(may_be) > 1:  # in situ or invasive: neither answer is wrong
        return
    share = kept / max(called.size, 1)
    tally.add_call(is_positive=is_positive, is_right=(share >= 0.5) == is_positive, score=share)
    if wrong := abs(is_positive - share):
        gallery = "Carcinoma left out" if is_positive else "Kept as invasive"
        caption = f"{sample.label}, {100 * share:.0f} % of the epithelium kept"
        yield Mistake(gallery, wrong, sample, caption, called=shrunk(prediction.lesion), classes=Lesion)


def measure_lesions(tally: Tally) -> Values:
    counts = tally.counts
    return measure_two_classes(tally) | {
        f"kept_{label}": ratio(counts[f"kept_{label}"], counts[f"epithelium_{label}"])
        for label in LESIONS_OF_LABEL
    }
