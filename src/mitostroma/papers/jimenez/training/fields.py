"""Labelled fields, each color-normalized as a whole, with their candidates and masks."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mitostroma.datasets import Sample, Split, read_image, read_outlines, read_points
from mitostroma.datasets.loading import resize_labels
from mitostroma.errors import InputError
from mitostroma.geometry import Points, Rgb
from mitostroma.papers.jimenez.candidates import CandidateRule
from mitostroma.papers.jimenez.color import ColorStatistics, reinhard_normalize, tissue_statistics
from mitostroma.papers.jimenez.training.masks import derive_masks
from mitostroma.training.run import Arrays, Run
from mitostroma.training.store import ImageStore, Stored

MITOSIS_BIT, LOOKALIKE_BIT = 1, 2
STATISTICS_STEP_PX = 5
PAPER_RULE = CandidateRule()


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


@dataclass(frozen=True)
class Preparation:
    mpp: float
    with_masks: bool = False
    rule: CandidateRule = PAPER_RULE

    def field(self, sample: Sample, store: ImageStore, target: ColorStatistics) -> Field:
        mpp, rgb = self.mpp, read_image(sample, self.mpp)
        rgb = reinhard_normalize(rgb, target, source=_statistics(rgb) or target)
        mitoses_px, lookalikes_px = (points * sample.mpp / mpp for points in read_points(sample))
        candidates = self.rule.candidates(rgb, mpp)
        if self.with_masks:
            if sample.outlines:
                mitoses = resize_labels(read_outlines(sample), rgb.shape) > 0
            else:
                mitoses = derive_masks(rgb, mitoses_px, mpp=mpp)
            bits = np.where(mitoses, MITOSIS_BIT, LOOKALIKE_BIT * derive_masks(rgb, lookalikes_px, mpp=mpp))
            rgb = np.dstack([rgb, bits.astype(np.uint8)])
        return Field(sample, store, store.add(rgb), mpp, mitoses_px, lookalikes_px, *candidates)

    def read(self, run: Run, shares: dict[Split, float]) -> tuple[ColorStatistics, list[list[Field]]]:
        """Return the target colors, and as many fields of each split as its share of the time allows."""
        # Rows without points are dropped from the run, so that the card credits only what was used.
        if left_out := sum(not sample.points for sample in run.samples):
            run.say(f"{left_out} rows without points are left out: {run.method} normalizes whole fields.")
        run.samples = [sample for sample in run.samples if sample.points]
        firsts = {split: _first_with_mitosis(run, split) for split in shares}
        store, target, splits = ImageStore(run.scratch), color_target(run), []
        for split, first in firsts.items():
            others = [sample for sample in run.split(split) if sample is not first]
            samples = chain([first], run.each(f"reading {split}", others, share=shares[split]))
            splits.append([self.field(sample, store, target) for sample in samples])
        return target, splits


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


def _statistics(rgb: Rgb) -> ColorStatistics | None:
    return tissue_statistics([rgb[::STATISTICS_STEP_PX, ::STATISTICS_STEP_PX]])


def _first_with_mitosis(run: Run, split: Split) -> Sample:
    for sample in run.split(split):
        if len(read_points(sample)[0]):
            return sample
    raise InputError(
        f"The manifest marks no mitosis in a points file of split {split}. {run.method} needs fields with "
        "points in train, and in val to choose its epoch and threshold: put some cases in each."
    )
