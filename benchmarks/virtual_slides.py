"""Print how often the mitotic score is right on virtual slides, whose true mitoses are known.

python benchmarks/virtual_slides.py mitosis --data DATA/mitosis/fields.csv

Each slide takes after one held-out patient. Its true mitoses get the scores that the detector gave to that
patient's marked mitoses, misses included. Its look-alikes have the scores and the density of that patient's
other candidates, whatever the true rate. The true score is that of the true mitoses' own hot spot.

Marked fields are rich in mitoses, and many of their false ones are only unmarked. With --steady below 1, only
that share of the look-alikes stays, and the rest follow the true rate.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import shapely

from mitostroma import load_model
from mitostroma.classes import Tissue
from mitostroma.datasets import Sample, read_manifests, read_points
from mitostroma.evaluation import Predictor
from mitostroma.evaluation.tally import MATCH_UM, match
from mitostroma.geometry import PixelBox, Points
from mitostroma.measure.bed import Bed, cut_bed
from mitostroma.measure.hotspot import SpotFinder
from mitostroma.measure.mitoses import choose_near_misses
from mitostroma.measure.score import estimated, mitotic_score
from mitostroma.models.card import Card
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.raster import LABEL_MPP, SparseMap

RATES_PER_MM2 = (0.2, 0.4, 0.7, 1, 1.5, 2.5, 4, 7, 15)  # about half of these slides score 1, as in a clinic
AREAS_MM2 = (3, 10, 30, 100, 300)
PATTERNS = ("even", "clustered")
HOTSPOT_MM2 = 2
FEWEST_MITOSES = 8  # a patient with fewer says too little about how true mitoses score
# A clustered rate is log-normal, with this deviation of its logarithm and features of this size.
CLUSTER_SPREAD, CLUSTER_UM, CELL_UM = 0.7, 1000, 100


@dataclass
class Patient:
    true_scores: list[float] = field(default_factory=list)  # 0 for a mitosis that was never a candidate
    false_scores: list[float] = field(default_factory=list)
    area_mm2: float = 0


@dataclass(frozen=True)
class Outcome:
    groups: tuple[str, ...]
    true_score: int
    counted_score: int
    estimate: dict[str, int]
    true_in_spot: int
    offered_in_spot: int  # of those, as a mitosis or a near miss
    pictures: int

    @property
    def is_in_interval(self) -> bool:
        return self.estimate["mitotic_score_low"] <= self.true_score <= self.estimate["mitotic_score_high"]


def detect(predictor: Predictor, samples: Iterable[Sample]) -> dict[str, list[Patient]]:
    cohorts: dict[str, dict[str, Patient]] = defaultdict(lambda: defaultdict(Patient))
    for sample in samples:
        found, marks = predictor(sample), read_points(sample)[0]
        hit = match(found.points_px, found.scores, marks, MATCH_UM / sample.mpp) >= 0
        patient = cohorts[sample.cohort][sample.case]
        patient.true_scores += [*found.scores[hit], *[0] * (len(marks) - hit.sum())]
        patient.false_scores += list(found.scores[~hit])
        patient.area_mm2 += found.counted_mm2
    return {
        cohort: [patient for patient in cases.values() if len(patient.true_scores) >= FEWEST_MITOSES]
        for cohort, cases in cohorts.items()
    }


def square_bed(side_um: int) -> Bed:
    extent = PixelBox.covering((0, 0, side_um, side_um), LABEL_MPP)
    labels = SparseMap(LABEL_MPP, extent)
    labels.write(extent, np.full((extent.height, extent.width), Tissue.EPITHELIUM, np.uint8))
    return cut_bed(labels, shapely.box(0, 0, side_um, side_um))


def scatter(per_mm2: float, side_um: int, pattern: str, random: np.random.Generator) -> Points:
    cells = side_um // CELL_UM
    noise = random.standard_normal((math.ceil(side_um / CLUSTER_UM) + 1,) * 2)
    noise = cv2.resize(noise, (cells, cells), interpolation=cv2.INTER_CUBIC)
    rates = np.exp(CLUSTER_SPREAD * noise * (pattern == "clustered")).ravel()
    chosen = random.choice(len(rates), random.poisson(per_mm2 * (side_um / 1000) ** 2), p=rates / rates.sum())
    return (np.column_stack(np.divmod(chosen, cells)) + random.random((len(chosen), 2))) * CELL_UM


def simulate(card: Card, cohorts: dict[str, list[Patient]], repeats: int, steady: float) -> Iterator[Outcome]:
    random, threshold = np.random.default_rng(0), card.threshold
    errors = DetectorErrors.stated(card.false_positives_per_mm2, card.recall)
    for area_mm2 in AREAS_MM2:
        side_um = round(1000 * math.sqrt(area_mm2) / CELL_UM) * CELL_UM
        bed = square_bed(side_um)
        for rate, pattern, cohort, _ in product(RATES_PER_MM2, PATTERNS, cohorts, range(repeats)):
            patient = cohorts[cohort][random.integers(len(cohorts[cohort]))]
            true_um = scatter(rate, side_um, pattern, random)
            share = steady + (1 - steady) * rate * patient.area_mm2 / len(patient.true_scores)
            false_um = scatter(share * len(patient.false_scores) / patient.area_mm2, side_um, pattern, random)
            points_um = np.vstack([true_um, false_um])
            scores = np.append(
                random.choice(patient.true_scores, len(true_um)),
                random.choice(patient.false_scores, len(false_um)),
            ).astype(np.float32)
            is_true, is_detected = np.arange(len(scores)) < len(true_um), scores >= threshold
            true_spot, spot = (
                SpotFinder(bed, HOTSPOT_MM2).busiest(points_um[kept])[0].holds(points_um)
                for kept in (is_true, is_detected)
            )
            count = int((spot & is_detected).sum())
            inside = np.flatnonzero(spot & (scores > 0))
            near = inside[choose_near_misses(scores[inside], is_detected[inside], HOTSPOT_MM2)]
            yield Outcome(
                groups=("All", f"{area_mm2} mm²", f"{rate} per mm²", pattern.capitalize(), cohort),
                true_score=mitotic_score(int((true_spot & is_true).sum()), HOTSPOT_MM2),
                counted_score=mitotic_score(count, HOTSPOT_MM2),
                estimate=estimated(count, HOTSPOT_MM2, errors, area_mm2),
                true_in_spot=(spot & is_true).sum(),
                offered_in_spot=(spot & is_true & is_detected).sum() + is_true[near].sum(),
                pictures=count + len(near),
            )


def cells_of(outcomes: Sequence[Outcome]) -> list[str]:
    shares = [
        np.mean([item.estimate["mitotic_score"] == item.true_score for item in outcomes]),
        np.mean([item.is_in_interval for item in outcomes]),
        np.mean([item.true_score == 1 for item in outcomes]),
        np.mean([item.counted_score == item.true_score for item in outcomes]),
        sum(item.offered_in_spot for item in outcomes) / sum(item.true_in_spot for item in outcomes),
    ]
    bias = np.mean([item.estimate["mitotic_score"] - item.true_score for item in outcomes])
    pictures = np.median([item.pictures for item in outcomes])
    return [
        str(len(outcomes)),
        *(f"{100 * share:.0f} %" for share in shares),
        f"{pictures:.0f}",
        f"{bias:+.2f}",
    ]


def print_table(outcomes: Sequence[Outcome]) -> None:
    heads = [
        "Slides",
        "Number",
        "Score right",
        "Interval holds it",
        "True score is 1",
        "Plain count's score right",
    ]
    heads += ["Recall with near misses", "Pictures", "Score minus true score"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for kind in zip(*(item.groups for item in outcomes), strict=True):
        for group in dict.fromkeys(kind):
            cells = cells_of([item for item in outcomes if group in item.groups])
            print(f"| {group} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--data", type=Path, action="append", required=True, metavar="MANIFEST")
    parser.add_argument("--repeats", type=int, default=2, help="slides of each kind and cohort")
    parser.add_argument("--steady", type=float, default=1, help="look-alikes that do not follow the rate")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    trained = {case for item in model.card.training_data for case in item.cases}
    samples = [row for row in read_manifests(arguments.data) if row.points and row.case not in trained]
    cohorts = {name: patients for name, patients in detect(Predictor(model), samples).items() if patients}
    if not cohorts:
        parser.error(f"no held-out patient has {FEWEST_MITOSES} marked mitoses")
    print_table(list(simulate(model.card, cohorts, arguments.repeats, arguments.steady)))


if __name__ == "__main__":
    main()
