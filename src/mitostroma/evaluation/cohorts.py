"""One model over many labelled images, cohort by cohort."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from mitostroma.datasets import Sample
from mitostroma.evaluation import cell_scoring, lesion_scoring, mitosis_scoring, tissue_scoring
from mitostroma.evaluation.metrics import Estimate, Values, estimate, ratio
from mitostroma.evaluation.mistakes import Mistake, worst
from mitostroma.evaluation.prediction import Kind, Prediction, kind_of
from mitostroma.evaluation.predictor import Predictor
from mitostroma.evaluation.tally import Tally
from mitostroma.inputs.tables import name_key
from mitostroma.models.card import Card, Figure
from mitostroma.models.folder import Model

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MOST_TALLIES = 500
FEWEST_FOR_CARD_INTERVAL = 5  # cases: a card has no room to say that an interval from fewer is far too narrow
CONFUSION = ("tp", "fn", "fp", "tn")
FIGURES: dict[Kind, Callable[[Tally], Values]] = {
    "masks": tissue_scoring.mask_figures,
    "cells": cell_scoring.cell_figures,
    "tiles": tissue_scoring.tile_figures,
    "patches": tissue_scoring.two_class_figures,
    "points": mitosis_scoring.field_figures,
    "figures": mitosis_scoring.figure_figures,
    "lesions": lesion_scoring.lesion_figures,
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
        total = Tally()
        for case in self.cases.values():
            total += case
        return total

    @property
    def values(self) -> Values:
        """The figures without their intervals, which take a moment."""
        return FIGURES[self.kind](self.total)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return estimate([self.cases[name] for name in sorted(self.cases)], FIGURES[self.kind])

    def difference_from(self, other: "Evaluation", names: Sequence[str]) -> dict[str, Estimate]:
        """Return those of the named figures that both have, less another model's on the same images."""
        own, others = ([row.cases[name] for name in sorted(self.cases)] for row in (self, other))
        differences = estimate(own, FIGURES[self.kind], others)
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


def evaluate(
    predictor: Predictor,
    samples: Iterable[Sample],
    *,
    workers: int = 1,
    on_image: Callable[[], object] = lambda: None,
) -> list[Evaluation]:
    """Score the samples that have labels for the model's task. They are drawn as the work proceeds."""
    card = predictor.model.card
    # A row with both a mask and cells is scored on each.
    rows = (
        row
        for sample in samples
        for row in (sample, *([replace(sample, mask=None)] if _has_both(card, sample) else []))
    )
    labelled = ((sample, kind) for sample in rows if (kind := kind_of(card.task, sample)))

    def work(item: tuple[Sample, Kind]) -> tuple[Sample, Kind, str | None, Tally, list[Mistake]]:
        prediction = predictor(item[0])
        tally, mistakes = score(card, item[0], prediction)
        refusal = prediction.refusal if tally.counts["refused"] else None
        return *item, refusal, tally, mistakes

    evaluations: dict[tuple[str, str, Kind], Evaluation] = {}
    case_names: dict[str, str] = {}  # one patient is one case, however it is spelt
    for sample, kind, refusal, tally, mistakes in _map_bounded(work, labelled, workers):
        key = (sample.cohort, sample.split, kind)
        evaluation = evaluations.setdefault(key, Evaluation(predictor.model, *key))
        evaluation.add(case_names.setdefault(name_key(sample.case), sample.case), tally)
        kept = [mistake for gallery in evaluation.galleries.values() for mistake in gallery]
        evaluation.galleries = worst(kept + mistakes)
        evaluation.first_refusal = evaluation.first_refusal or refusal
        on_image()
    return [evaluations[key] for key in sorted(evaluations)]


def _has_both(card: Card, sample: Sample) -> bool:
    return bool(card.cells and sample.mask and sample.cells)


def score(card: Card, sample: Sample, prediction: Prediction) -> tuple[Tally, list[Mistake]]:
    """Hold one prediction against its labels."""
    kind = kind_of(card.task, sample)
    if card.task == "mitosis":
        assert card.threshold is not None
        score_detector = mitosis_scoring.score_field if kind == "points" else mitosis_scoring.score_figure
        tally, mistakes = score_detector(sample, prediction, card.threshold)
    elif kind == "lesions":
        tally, mistakes = lesion_scoring.score_lesion(sample, prediction)
    elif kind == "masks":
        tally, mistakes = tissue_scoring.score_mask(sample, prediction)
    elif kind == "cells":
        tally, mistakes = Tally(), []
        cell_scoring.count_cells(tally, sample, prediction.nuclei)
    elif kind == "tiles":
        tally, mistakes = tissue_scoring.score_tile(sample, prediction)
    else:
        tally, mistakes = tissue_scoring.score_patch(sample, prediction)
    rightly_empty = kind == "tiles" and tally.counts["right"] > 0  # "no tissue found" on glass or fat
    tally.count(images=1, refused=prediction.refusal is not None and not rightly_empty)
    tally.count(seconds=prediction.seconds, area_mm2=prediction.area_mm2)
    return tally, [] if prediction.refusal else mistakes


def card_figures(evaluations: Iterable[Evaluation], names: Sequence[str]) -> list[Figure]:
    """Return those of the named figures that are defined, as a card states them."""
    return [
        Figure(
            name=name,
            cohort=evaluation.cohort,
            split=evaluation.split,
            **{
                key: round(number, 4)
                for key, number in vars(found).items()
                if number is not None
                and (key == "value" or len(evaluation.cases) >= FEWEST_FOR_CARD_INTERVAL)
            },
        )
        for evaluation in evaluations
        for name in names
        if (found := evaluation.estimates.get(name))
    ]


def _map_bounded(work: Callable[[Item], Outcome], items: Iterable[Item], workers: int) -> Iterator[Outcome]:
    """Map in order with few items in hand, so that memory is flat and a deadline can end `items`."""
    if workers == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Outcome]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
