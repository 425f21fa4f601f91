"""The distributions on the first page. Each case is in them once, however many slides it has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mitostroma.measure.columns import MEASUREMENTS
from mitostroma.viewer.cohort import Cell, Row

BINS = 10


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


def histograms(rows: Sequence[Row]) -> list[Histogram]:
    scores, densities, stroma = (
        [row.cells[name] for row in rows if name in row.cells]
        for name in ("mitotic_score", "mitoses_per_mm2", "stroma_percent")
    )
    step = _round_step(max((cell.value or 0 for cell in densities), default=0) / BINS)
    plots = [
        Histogram(MEASUREMENTS["mitotic_score"].title, _bars(scores, [0.5, 1.5, 2.5, 3.5], "123"), []),
        _histogram(MEASUREMENTS["mitoses_per_mm2"].title, densities, step),
        _histogram(f"{MEASUREMENTS['stroma_percent'].title}, %", stroma, 100 / BINS),
    ]
    return [plot for plot in plots if plot.tallest]


def _histogram(title: str, cells: Sequence[Cell], step: float) -> Histogram:
    edges = [step * at for at in range(BINS + 1)]
    names = [f"{edge:g}" for edge in edges]
    return Histogram(title, _bars(cells, edges, map("{} to {}".format, names, names[1:])), names)


def _bars(cells: Sequence[Cell], edges: list[float], labels: Iterable[str]) -> list[Bar]:
    signed, automatic = (
        np.histogram([c.value for c in cells if c.value is not None and c.is_signed == wanted], edges)[0]
        for wanted in (True, False)
    )
    return [Bar(*bar) for bar in zip(labels, signed.tolist(), automatic.tolist(), strict=True)]


def _round_step(at_least: float) -> float:
    return next(
        step * 10.0**power for power in range(9) for step in (1, 2, 5) if step * 10**power >= at_least
    )
