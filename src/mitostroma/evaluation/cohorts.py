"""One model over many labelled images, cohort by cohort."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain, product
from operator import iadd

from mitostroma.datasets import Sample
from mitostroma.evaluation import map_scoring, point_scoring
from mitostroma.evaluation.metrics import Estimate, Values, estimate, measure_two_classes, ratio
from mitostroma.evaluation.mistakes import Mistake, worst
from mitostroma.evaluation.predictor import Kind, Prediction, Predictor, kind_of
from mitostroma.evaluation.tally import Tally
from mitostroma.inputs.tables import Spellings, name_key
from mitostroma.models.card import Card, Figure
from mitostroma.models.folder import Model

Scorer = Callable[[Tally, Sample, Prediction], Iterable[Mistake]]

MOST_TALLIES = 500
FEWEST_FOR_CARD_INTERVAL = 5  # cases: a card has no room to say that an interval from fewer is far too narrow
CONFUSION = ("tp", "fn", "fp", "tn")
# For each kind of label, what adds one image to a tally and yields its mistakes, and what measures a tally.
SCORING: dict[Kind, tuple[Scorer, Callable[[Tally], Values]]] = {
    "masks": (map_scoring.score_mask, measure_two_classes),
    "cells": (point_scoring.score_cells, point_scoring.measure_cells),
    "tiles": (map_scoring.score_tile, map_scoring.measure_tiles),
    "patches": (map_scoring.score_patch, measure_two_classes),
    "points": (point_scoring.score_field, point_scoring.measure_fields),
    "figures": (point_scoring.score_candidate, measure_two_classes),
    "lesions": (map_scoring.score_lesion, measure_two_classes),
}


@dataclass
class Evaluation:
    """One model on the images of one cohort that have one kind of label."""

    model: Model
    cohort: str
    split: str
    kind: Kind
    cases: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))  # see `add`
    case_numbers: dict[str, int] = field(default_factory=dict)
    galleries: dict[str, list[Mistake]] = field(default_factory=dict)
    first_refusal: str | None = None

    def add(self, case: str, tally: Tally) -> None:
        """Where cases are very many, as when each tile is one, they are kept and resampled in groups."""
        number = self.case_numbers.setdefault(case, len(self.case_numbers))
        self.cases[case if number < MOST_TALLIES else list(self.cases)[number % MOST_TALLIES]] += tally

    @property
    def total(self) -> Tally:
        return reduce(iadd, self.cases.values(), Tally())

    @property
    def values(self) -> Values:
        """The measurements without their intervals, which take a moment."""
        return SCORING[self.kind][1](self.total)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return estimate([self.cases[name] for name in sorted(self.cases)], SCORING[self.kind][1])

    def difference_from(self, other: "Evaluation", names: Sequence[str]) -> dict[str, Estimate]:
        """Return those of the named measurements that both have, less another model's on the same images."""
        own, others = ([row.cases[name] for name in sorted(self.cases)] for row in (self, other))
        differences = estimate(own, SCORING[self.kind][1], others)
        return {name: differences[name] for name in names if name in differences}

    @property
    def confusion(self) -> dict[str, int]:
        """A field has no true negatives to count, and tiles have more than two classes."""
        counts = self.total.counts
        names = {"points": CONFUSION[:3], "tiles": (), "cells": ()}.get(self.kind, CONFUSION)
        return {name: round(counts[name]) for name in names}

    @property
    def positive_class(self) -> str:
        return {"mitosis": "mitosis", "lesion": "invasive"}.get(self.model.card.task, "epithelium")

    @property
    def seconds_per_mm2(self) -> float | None:
        counts = self.total.counts
        return ratio(counts["seconds"], counts["area_mm2"])

    @property
    def cases_trained_on(self) -> list[str]:
        """By name in any cohort, since a manifest may file the same patient under another one."""
        trained = {name_key(case) for data in self.model.card.training_data for case in data.cases}
        return sorted(case for case in self.case_numbers if name_key(case) in trained)


def evaluate(predictor: Predictor, samples: Iterable[Sample], *, workers: int = 1) -> list[Evaluation]:
    """Score the samples that have labels for the model's task. They are taken as the work proceeds."""
    card = predictor.model.card
    evaluations: dict[tuple[str, str, Kind], Evaluation] = {}
    case_names = Spellings()  # one patient is one case, however it is spelt
    pending: deque[tuple[Sample, Kind, Future[tuple[Tally, list[Mistake], str | None]]]] = deque()

    def work(sample: Sample) -> tuple[Tally, list[Mistake], str | None]:
        prediction = predictor(sample)
        return *score(card, sample, prediction), prediction.refusal

    def add_oldest() -> None:
        sample, kind, future = pending.popleft()
        tally, mistakes, refusal = future.result()
        key = (sample.cohort, sample.split, kind)
        evaluation = evaluations.setdefault(key, Evaluation(predictor.model, *key))
        evaluation.add(case_names.first(sample.case), tally)
        evaluation.galleries = worst([*chain(*evaluation.galleries.values()), *mistakes])
        if tally.counts["refused"]:
            evaluation.first_refusal = evaluation.first_refusal or refusal

    with ThreadPoolExecutor(workers) as pool:
        for sample in samples:
            has_both = card.cells and sample.mask and sample.cells  # then it is scored on each
            for row in (sample, replace(sample, mask=None)) if has_both else (sample,):
                if kind := kind_of(card.task, row):
                    pending.append((row, kind, pool.submit(work, row)))
            # Few images are in hand, so that memory is flat and a deadline can end `samples`.
            while len(pending) >= 2 * workers - 1:
                add_oldest()
        while pending:
            add_oldest()
    return [evaluations[key] for key in sorted(evaluations)]


def score(card: Card, sample: Sample, prediction: Prediction) -> tuple[Tally, list[Mistake]]:
    """Hold one prediction against its labels."""
    kind = kind_of(card.task, sample)
    assert kind, "the sample has no label for this model"
    tally, prediction = Tally(), replace(prediction, threshold=card.threshold or 0)
    mistakes = list(SCORING[kind][0](tally, sample, prediction))
    rightly_empty = kind == "tiles" and tally.counts["accuracy"] > 0  # "no tissue found" on glass or fat
    tally.count(images=1, refused=prediction.refusal is not None and not rightly_empty)
    tally.count(seconds=prediction.seconds, area_mm2=prediction.area_mm2)
    return tally, [] if prediction.refusal else mistakes


def card_figures(evaluations: Iterable[Evaluation], names: Sequence[str]) -> list[Figure]:
    """Return those of the named measurements that are defined, as a card states them."""
    stated = []
    for row, name in product(evaluations, names):
        if found := row.estimates.get(name):
            found = found if len(row.cases) >= FEWEST_FOR_CARD_INTERVAL else Estimate(found.value)
            numbers = {key: round(number, 4) for key, number in vars(found).items() if number is not None}
            stated.append(Figure(name=name, cohort=row.cohort, split=row.split, **numbers))
    return stated
