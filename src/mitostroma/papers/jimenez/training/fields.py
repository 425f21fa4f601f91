"""Labelled fields, each color-normalized as a whole, with their candidates and masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.datasets import Sample, Split, read_image, read_outlines, read_points
from mitostroma.errors import InputError
from mitostroma.geometry import Points, Rgb
from mitostroma.papers.jimenez import ColorStatistics, find_candidates, reinhard_normalize
from mitostroma.papers.jimenez.candidates import OPENING_RADIUS_PX, THRESHOLD
from mitostroma.papers.jimenez.color import tissue_statistics
from mitostroma.papers.jimenez.training.masks import derive_masks
from mitostroma.training.run import Arrays, Run
from mitostroma.training.store import ImageStore, Stored

MITOSIS_BIT, LOOKALIKE_BIT = 1, 2
STATISTICS_STEP_PX = 5


@dataclass(frozen=True)
class Field:
    """Positions are in the pixels of `image`, whose fourth channel, if any, has a bit per mask."""

    sample: Sample
    store: ImageStore
    image: Stored
    mpp: float
    mitoses_px: Points
    lookalikes_px: Points
    candidates_px: Points
    candidate_ratios: NDArray[np.float32]


@dataclass(frozen=True, kw_only=True)
class Preparation:
    store: ImageStore
    target: ColorStatistics
    mpp: float
    with_masks: bool = False
    threshold: float = THRESHOLD
    radius_px: int = OPENING_RADIUS_PX

    def field(self, sample: Sample) -> Field:
        rgb = read_image(sample, self.mpp)
        rgb = reinhard_normalize(rgb, self.target, source=_statistics(rgb) or self.target)
        mitoses_px, lookalikes_px = (points * sample.mpp / self.mpp for points in read_points(sample))
        candidates = find_candidates(rgb, mpp=self.mpp, threshold=self.threshold, radius_px=self.radius_px)
        if self.with_masks:
            mitoses = self._mitosis_mask(sample, rgb, mitoses_px)
            lookalikes = derive_masks(rgb, lookalikes_px, mpp=self.mpp) & ~mitoses
            bits = mitoses * np.uint8(MITOSIS_BIT) | lookalikes * np.uint8(LOOKALIKE_BIT)
            rgb = np.asarray(cv2.merge([rgb, bits]))
        return Field(
            sample, self.store, self.store.add(rgb), self.mpp, mitoses_px, lookalikes_px, *candidates
        )

    def _mitosis_mask(self, sample: Sample, rgb: Rgb, mitoses_px: Points) -> NDArray[np.bool_]:
        if sample.outlines is None:
            return derive_masks(rgb, mitoses_px, mpp=self.mpp)
        drawn = read_outlines(sample).astype(np.uint8)
        return np.asarray(cv2.resize(drawn, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT), bool)


def keep_fields(run: Run) -> None:
    """Drop the rows without points, so that the card credits only what was used, and check the rest."""
    fields = [sample for sample in run.samples if sample.points]
    for split in ("train", "val"):
        _first_with_mitosis(run.method, [sample for sample in fields if sample.split == split], split)
    if left_out := len(run.samples) - len(fields):
        run.say(f"{left_out} rows without points are left out: {run.method} normalizes whole fields.")
    run.samples = fields


def color_target(run: Run) -> ColorStatistics:
    """Return the statistics of the mean training field."""

    def measure() -> Arrays:
        samples = run.each("color statistics", run.split("train"), share=0.04, at_least=8)
        each = [found for sample in samples if (found := _statistics(read_image(sample)))]
        if not each:
            raise InputError(f"{run.split('train')[0].image} and the other fields hold no stained tissue.")
        return {name: np.mean([getattr(one, name) for one in each], axis=0) for name in ("mean", "std")}

    arrays = run.remember("color", measure)
    return ColorStatistics.model_validate({name: values.round(3).tolist() for name, values in arrays.items()})


def read_fields(run: Run, preparation: Preparation, split: Split, *, share: float) -> list[Field]:
    """Prepare as many of a split's fields as the time allows, and always one with a mitosis."""
    first = _first_with_mitosis(run.method, run.split(split), split)
    others = [sample for sample in run.split(split) if sample is not first]
    samples = chain([first], run.each(f"reading {split}", others, share=share))
    return [preparation.field(sample) for sample in samples]


def _statistics(rgb: Rgb) -> ColorStatistics | None:
    return tissue_statistics([rgb[::STATISTICS_STEP_PX, ::STATISTICS_STEP_PX]])


def _first_with_mitosis(method: str, samples: Sequence[Sample], split: str) -> Sample:
    for sample in samples:
        if len(read_points(sample)[0]):
            return sample
    raise InputError(
        f"The manifest marks no mitosis in a points file of split {split}. {method} needs fields with points "
        "in train, and in val to choose its epoch and threshold: put some cases in each."
    )
