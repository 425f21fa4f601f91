"""Labelled sub-images, cut from a manifest's images just as the segmenter will cut them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from mitostroma.classes import Tissue
from mitostroma.datasets import TISSUE_OF_LABEL, Sample, Split, read_image, read_mask
from mitostroma.datasets.loading import resize_labels
from mitostroma.errors import InputError
from mitostroma.papers.xu.design import Design
from mitostroma.papers.xu.features import Images, without_color
from mitostroma.papers.xu.regions import find_regions, sub_images
from mitostroma.papers.xu.segmenter import CLASSES
from mitostroma.training.run import Arrays, Run

TISSUES = [Tissue[name.upper()] for name in CLASSES]
MIN_LABELLED_SHARE = 0.5
VAL_REGIONS = 3000

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class SubImages:
    """In random order, so that the first few stand for all."""

    images: Images
    classes: NDArray[np.int64]  # indices into CLASSES
    cases: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: Rows | slice) -> "SubImages":
        return SubImages(self.images[rows], self.classes[rows], self.cases[rows])

    @property
    def are_grey(self) -> bool:
        return bool((self.images[:1000] == self.images[:1000, ..., :1]).all())

    def greyed(self, *, every: int) -> "SubImages":
        images = self.images.copy()
        images[::every] = without_color(images[::every])
        return SubImages(images, self.classes, self.cases)

    def check_classes(self, *, min_cases: int) -> None:
        remedy = "at least two cases, so that one can be held out" if min_cases > 1 else "the train rows"
        for index, name in enumerate(CLASSES):
            if (found := len(set(self.cases[self.classes == index]))) < min_cases:
                raise InputError(
                    f"Regions labelled {name} were found in {found} of the training cases. "
                    f"Label both epithelium and stroma (1 and 2 in a mask) in {remedy}."
                )

    def folds_by_case(self, count: int) -> list[tuple[Rows, Rows]]:
        """Return the rows to fit and the rows to hold out in each fold. No case is ever on both sides."""
        self.check_classes(min_cases=2)
        count = min(count, len(set(self.cases)), np.bincount(self.classes).min())
        folds = StratifiedGroupKFold(count).split(self.classes, self.classes, self.cases)
        return [(fit, held) for fit, held in folds if len(held) and len(set(self.classes[fit])) == 2]


def usable_samples(run: Run, *, takes_labels: bool) -> list[Sample]:
    """Return the rows with a mask or, if no training row has one, those labelled epithelium or stroma."""
    masked = [sample for sample in run.samples if sample.mask]
    labelled = [sample for sample in run.samples if TISSUE_OF_LABEL.get(sample.label or "") in TISSUES]
    choices = {"a mask": masked} | ({"the label epithelium or stroma": labelled} if takes_labels else {})
    for needed, samples in choices.items():
        if any(sample.split == "train" for sample in samples):
            if left_out := len(run.samples) - len(samples):
                run.say(f"{left_out} of {len(run.samples)} rows are left out: they lack {needed}.")
            return samples
    remedy = (
        "or a `label` column that says epithelium or stroma for each image"
        if takes_labels
        else "or, for images with one `label` each, choose a sliding-window method such as dcnn-sw-svm"
    )
    raise InputError(
        f"{run.method} needs epithelium and stroma labels, and no training row has a mask. "
        f"Add a `mask` column of PNGs (1 epithelium, 2 stroma), {remedy}."
    )


def collect(run: Run, split: Split, design: Design, mpp: float, *, limit: int, share: float) -> SubImages:
    """Draw about `limit` examples at most, evenly from the images that there is time for."""
    samples = run.split(split)
    per_image = -(-limit // len(samples))
    at_least = 4 if samples[0].mask else 40  # enough to find both classes in several cases

    def cut_all() -> Arrays:
        random = run.random(split)
        chosen = run.each(f"Cutting {split} images", samples, share=share, at_least=at_least)
        parts = [vars(_cut(sample, design, mpp, per_image, random)) for sample in chosen]
        order = random.permutation(sum(len(part["classes"]) for part in parts))
        return {key: np.concatenate([part[key] for part in parts])[order] for key in parts[0]}

    return SubImages(**run.remember(f"{split}-regions", cut_all))


def _cut(sample: Sample, design: Design, mpp: float, limit: int, random: np.random.Generator) -> SubImages:
    rgb = read_image(sample, mpp)
    if sample.mask:
        mask = resize_labels(read_mask(sample), rgb.shape)
    else:
        mask = np.full(rgb.shape[:2], TISSUE_OF_LABEL[str(sample.label)], np.uint8)
    regions = find_regions(rgb, design)
    # A region that is at least half epithelium or stroma trains as the commoner of the two.
    counts = regions.count(mask, len(Tissue))
    kept = np.flatnonzero(counts[:, TISSUES].sum(axis=1) >= MIN_LABELLED_SHARE * counts.sum(axis=1))
    kept = kept[random.permutation(len(kept))[:limit]]
    images = sub_images(rgb, regions.boxes_px[kept], design.sub_image_px)
    return SubImages(images, counts[kept][:, TISSUES].argmax(axis=1), np.full(len(kept), sample.case))
