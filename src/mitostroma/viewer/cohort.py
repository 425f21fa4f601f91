"""The cohort page's rows and plots, from the stored results alone: no slide is opened or measured."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from mitostroma.cohort import load_results
from mitostroma.figures import Part
from mitostroma.store import Result
from mitostroma.store.folder import RESULT

DENSITY_BINS = 10

Stage = Literal["failed", "lapsed", "started", "unreviewed", "reviewed"]
STAGES: tuple[Stage, ...] = ("lapsed", "started", "unreviewed", "reviewed", "failed")  # the most urgent first


@dataclass(frozen=True)
class Row:
    result: Result
    stage: Stage
    unsigned: tuple[Part, ...] = ()
    can_open: bool = True  # also after a failure, if an earlier result is there

    @property
    def needs_review(self) -> bool:
        return bool(self.unsigned)

    def is_signed(self, part: Part) -> bool:
        return part in self.result.review.figures

    @property
    def hotspot_count(self) -> int | None:
        return self.result.reviewed_hotspot_count if self.is_signed("mitoses") else self.result.hotspot_count

    @property
    def score(self) -> int | None:
        return self.result.reviewed_mitotic_score if self.is_signed("mitoses") else self.result.mitotic_score

    @property
    def stroma_percent(self) -> float | None:
        return self.result.reviewed_stroma_percent if self.is_signed("bed") else self.result.stroma_percent


@dataclass(frozen=True)
class Bar:
    label: str
    signed: int
    automatic: int


@dataclass(frozen=True)
class Histogram:
    title: str
    bars: list[Bar]
    edges: list[str]  # empty where the bars are classes and carry their own labels

    @property
    def tallest(self) -> int:
        return max(bar.signed + bar.automatic for bar in self.bars)


def read_rows(out: Path) -> list[Row]:
    return [_row(result) for result in load_results(out)]


def repeated_names(rows: Sequence[Row]) -> set[str]:
    return {name for name, count in Counter(row.result.slide for row in rows).items() if count > 1}


def next_to_review(rows: Sequence[Row], *, after: str) -> Row | None:
    names = [row.result.folder.name for row in rows]
    at = names.index(after) if after in names else len(rows)
    return next((row for row in (*rows[at + 1 :], *rows[:at]) if row.needs_review), None)


def histograms(rows: Sequence[Row]) -> list[Histogram]:
    scores = [(row.score, row.is_signed("mitoses")) for row in rows]
    densities = [(row.result.mitoses_per_mm2, False) for row in rows]
    stroma = [(row.stroma_percent, row.is_signed("bed")) for row in rows]
    step = _round_step(max((value or 0 for value, _ in densities), default=0) / DENSITY_BINS)
    plots = [
        Histogram("Mitotic score", _bars(scores, [0.5, 1.5, 2.5, 3.5], ["1", "2", "3"]), []),
        _histogram("Mitoses per mm², automatic", densities, np.arange(DENSITY_BINS + 1) * step),
        _histogram("Stroma, %", stroma, np.arange(11) * 10.0),
    ]
    return [plot for plot in plots if plot.tallest]


Values = Sequence[tuple[float | None, bool]]  # each with whether it is signed


def _histogram(title: str, values: Values, edges: np.ndarray) -> Histogram:
    names = [f"{edge:g}" for edge in edges]
    return Histogram(title, _bars(values, edges.tolist(), map("{} to {}".format, names, names[1:])), names)


def _bars(values: Values, edges: list[float], labels: Iterable[str]) -> list[Bar]:
    signed, automatic = (
        np.histogram([value for value, flag in values if value is not None and flag == wanted], edges)[0]
        for wanted in (True, False)
    )
    return [Bar(*bar) for bar in zip(labels, signed.tolist(), automatic.tolist(), strict=True)]


def _round_step(at_least: float) -> float:
    return next(
        step * 10.0**power for power in range(9) for step in (1, 2, 5) if step * 10**power >= at_least
    )


def _row(result: Result) -> Row:
    if result.status != "ok":
        return Row(result, "failed", can_open=(result.folder / RESULT).is_file())
    return Row(result, result.review.stage, result.review.unsigned)
