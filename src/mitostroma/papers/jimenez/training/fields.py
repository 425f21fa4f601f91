"""Labelled fields, each color-normalized as a whole, with candidates and drawn or machine-derived masks."""

from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_fill_holes

from mitostroma.datasets import Sample, Split, read_image, read_outlines, read_points
from mitostroma.datasets.loading import resize_labels
from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.papers.jimenez.candidates import CandidateRule, blue_ratio
from mitostroma.papers.jimenez.color import ColorStatistics, reinhard_normalize, tissue_statistics
from mitostroma.papers.jimenez.unet import MITOSIS_RADIUS_UM, around
from mitostroma.training.run import Arrays, Run
from mitostroma.training.store import ImageStore, Stored

MITOSIS_BIT, LOOKALIKE_BIT = 1, 2
STATISTICS_STEP_PX = 5
PAPER_RULE = CandidateRule()
NEAR_UM = 3.5  # how far a point may lie from its chromatin
BLUR_UM = 0.6
LEAST_RADIUS_UM = 2.0  # of the disc that stands in where nothing is darker than its surroundings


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


def derive_masks(rgb: Rgb, points_px: Points, *, mpp: float) -> NDArray[np.bool_]:
    """Mark the chromatin at each point: where the blue ratio is nearer its peak than its surroundings'."""
    mask = np.zeros(rgb.shape[:2], bool)
    for point_px in points_px[PixelBox(0, 0, *rgb.shape[1::-1]).contains(points_px)]:
        box, distance_px = around(point_px, MITOSIS_RADIUS_UM / mpp, rgb)
        mask[box.slices] |= _chromatin(rgb[box.slices], mpp * distance_px, mpp)
    return mask


def _chromatin(rgb: Rgb, distance_um: NDArray[np.float64], mpp: float) -> NDArray[np.bool_]:
    # The ratio soars on the few darkest pixels; its logarithm follows the amount of stain.
    stain = cv2.GaussianBlur(np.log1p(blue_ratio(rgb)), (0, 0), BLUR_UM / mpp)
    surroundings = np.quantile(stain, 0.4)
    near, wider = distance_um <= NEAR_UM, distance_um <= 2 * NEAR_UM
    peak, wider_peak = np.quantile(stain[near], 0.9), np.quantile(stain[wider], 0.95)
    if peak - surroundings < (wider_peak - surroundings) / 3:  # as between the two halves of a late mitosis
        near, peak = wider, wider_peak
    if peak <= surroundings:
        return distance_um <= LEAST_RADIUS_UM
    dark = (stain >= (peak + surroundings) / 2) & (distance_um <= MITOSIS_RADIUS_UM)
    regions = cv2.connectedComponents(dark.astype(np.uint8), connectivity=4)[1]
    return np.asarray(binary_fill_holes(np.isin(regions, regions[near & dark])))
