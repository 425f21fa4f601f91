"""The geometry of the page's plots. The template draws them as SVG, and escapes their text."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mitostroma.report.study.agreement import Comparison
from mitostroma.report.study.statistics import Values


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    start_px: float
    end_px: float

    @classmethod
    def covering(cls, low: float, high: float, start_px: float, end_px: float) -> Self:
        """Return an axis of up to six round steps."""
        span = high - low if high - low > 1e-6 else 1
        power = 10 ** math.floor(math.log10(span / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 5)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        return cls([round(count * step, 9) for count in range(first, last + 1)], start_px, end_px)

    def px(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start_px + share * (self.end_px - self.start_px), 1)


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    dots: str  # an SVG path


def histogram_path(values: Values, axis: Axis, *, base_px: float, height_px: float) -> str:
    """Return an SVG path whose highest bar is `height_px`."""
    span = axis.ticks[-1] - axis.ticks[0]
    bins = 5 * (len(axis.ticks) - 1)
    if span >= 1 and (values == values.round()).all():  # each bar holds as many whole numbers
        bins = max(count for count in range(1, bins + 1) if round(span) % count == 0)
    counts, edges = np.histogram(values, bins, (axis.ticks[0], axis.ticks[-1]))
    tops = base_px - height_px * counts / counts.max()
    bars = zip(edges, edges[1:], tops, counts, strict=False)
    return "".join(
        f"M{axis.px(a)} {base_px}V{top:.1f}H{axis.px(b) - 1:.1f}V{base_px}z"
        for a, b, top, count in bars
        if count
    )


def bland_altman_plot(comparison: Comparison) -> Scatter:
    means, differences = comparison.values.mean(axis=1), comparison.differences
    limits = comparison.bland_altman
    heights = [
        0,
        differences.min(),
        differences.max(),
        limits.lower_limit.value or 0,
        limits.upper_limit.value or 0,
    ]
    x, y = (
        Axis.covering(means.min(), means.max(), 52, 390),
        Axis.covering(min(heights), max(heights), 200, 10),
    )
    # Dots on one pixel are drawn once, which bounds the page's size.
    dots = {(round(x.px(mean)), round(y.px(gap))) for mean, gap in zip(means, differences, strict=True)}
    return Scatter(x, y, "".join(f"M{left} {top}h0" for left, top in sorted(dots)))
