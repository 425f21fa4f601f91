"""Every plot: as SVG inside a page, which then needs no script and no other file, or as a picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from PIL import Image, ImageDraw

from mitostroma.geometry import Points

COLORS = ("#2f6690", "#d9730d", "#2b8a5a", "#c23b3b", "#8560b5", "#8a5a44", "#d063a6", "#1a9fb0", "#8c8c1c")
INK, GRID = "#5a6570", "#d9dee3"
WIDTH_PX, LEFT_PX, RIGHT_PX, LINE_PX, FONT_PX = 360, 44, 344, 16, 11
MOST_BINS, MOST_TICKS = 12, 6
SCORE_EDGES = [0.5, 1.5, 2.5, 3.5]

Style = Literal["line", "dashes", "dots", "bars"]
_PAINT: dict[Style, str] = {
    "line": 'fill="none" stroke="{}" stroke-width="1.3"',
    "dashes": 'fill="none" stroke="{}" stroke-dasharray="5 4"',
    "dots": 'stroke="{}" stroke-width="6" stroke-linecap="round" opacity=".75"',
    "bars": 'fill="{}"',
}


@dataclass(frozen=True)
class Series:
    style: Style
    points: Any  # pairs of x and y; one with a NaN or None is left out
    color: str = COLORS[0]
    name: str = ""  # for the legend


def bin_edges(values: Sequence[float], *, is_percent: bool) -> list[float]:
    """Return round edges from 0, between which each bar holds as many whole numbers."""
    if is_percent:
        return list(range(0, 101, 10))
    highest = max(values, default=0)
    step = _round_step(highest / MOST_BINS, values)
    return [round(step * at, 9) for at in range(int(highest / step) + 2)]


def histogram(values: Sequence[float], edges: Sequence[float], color: str = COLORS[0]) -> Series:
    corners = []
    for (left, right), count in zip(pairwise(edges), np.histogram(values, edges)[0], strict=True):
        gap = (right - left) / 25
        corners += [(left + gap, 0), (left + gap, count), (right - gap, count), (right - gap, 0)]
    return Series("bars", [(edges[0], 0), *corners, (edges[-1], 0)], color)


class Plot:
    """The axes cover all the series, and the points in `covering`."""

    def __init__(
        self, series: Sequence[Series], x_title: str, y_title: str, *, covering: Any = (), tall_px: int = 180
    ) -> None:
        everything = np.concatenate([_finite(covering), *(_finite(each.points) for each in series)])
        everything = everything if len(everything) else np.zeros((1, 2))
        top, bottom = 1.6 * LINE_PX, 1.6 * LINE_PX + tall_px
        low, high = everything.min(axis=0), everything.max(axis=0)
        high = np.where(high - low > 1e-9, high, low + 1)

        def px(points: Any) -> Points:
            shares = (_finite(points) - low) / (high - low)
            return (shares * (RIGHT_PX - LEFT_PX, top - bottom) + (LEFT_PX, bottom)).round(1)

        self._title, self._labels = f"{y_title} by {x_title}", [(2.0, FONT_PX + 1.0, y_title, "start", INK)]
        self._shapes = [Series("line", [(LEFT_PX, bottom), (RIGHT_PX, bottom)], GRID)]
        for tick in _ticks(low[1], high[1], everything[:, 1]):
            ((_, y),) = px((low[0], tick))
            self._shapes.append(Series("line", [(LEFT_PX, y), (RIGHT_PX, y)], GRID))
            self._labels.append((LEFT_PX - 6, y + 4, f"{tick:,.10g}", "end", INK))
        for tick in _ticks(low[0], high[0], everything[:, 0]):
            ((x, _),) = px((tick, low[1]))
            self._shapes.append(Series("line", [(x, bottom), (x, bottom + 4)], GRID))
            self._labels.append((x, bottom + LINE_PX, f"{tick:,.10g}", "middle", INK))
        for each in series:  # points that coincide are written once, which bounds a page's size
            points = [(x, y) for x, y in px(each.points).round(0 if each.style == "dots" else 1).tolist()]
            once = points if each.style == "bars" else list(dict.fromkeys(points))
            self._shapes.append(Series(each.style, once, each.color))
        below = [
            (x_title, INK),
            *dict.fromkeys((each.name[-55:], each.color) for each in series if each.name),
        ]
        for line, (text, color) in enumerate(below, 2):
            self._labels.append(((LEFT_PX + RIGHT_PX) / 2, bottom + line * LINE_PX, text, "middle", color))
        self._height_px = round(bottom + (len(below) + 1.4) * LINE_PX)

    def __html__(self) -> Markup:
        """Templates call this. Markup escapes what is formatted into it."""
        parts = []
        for shape in (shape for shape in self._shapes if shape.points):
            corners = [f"{x:g} {y:g}" for x, y in shape.points]
            path = "".join(f"M{at}h0" for at in corners) if shape.style == "dots" else f"M{' '.join(corners)}"
            parts.append(Markup(f'<path d="{path}" {_PAINT[shape.style]}/>').format(shape.color))
        text = Markup('<text x="{0:g}" y="{1:g}" text-anchor="{3}" fill="{4}">{2}</text>')
        parts += [text.format(*label) for label in self._labels]
        svg = Markup('<svg viewBox="0 0 {} {}" font-size="{}" role="img" aria-label="{}">{}</svg>')
        return svg.format(WIDTH_PX, self._height_px, FONT_PX, self._title, Markup().join(parts))

    def picture(self, zoom: int = 3) -> Image.Image:
        """Bars come out as outlines, and dashes as lines."""
        picture = Image.new("RGB", (zoom * WIDTH_PX, zoom * self._height_px), "white")
        pen = ImageDraw.Draw(picture)
        for shape in self._shapes:
            points = [(zoom * x, zoom * y) for x, y in shape.points]
            if shape.style == "dots":
                for point in points:
                    pen.circle(point, 2 * zoom, shape.color)
            else:
                pen.line(points, shape.color, zoom)
        for x, y, text, align, color in self._labels:
            anchor = {"start": "ls", "middle": "ms", "end": "rs"}[align]
            pen.text((zoom * x, zoom * y), text, color, anchor=anchor, font_size=zoom * FONT_PX)
        return picture


def _finite(points: Any) -> Points:
    pairs = np.array(points, float).reshape(-1, 2)
    return pairs[np.isfinite(pairs).all(axis=1)]


def _round_step(at_least: float, values: Any) -> float:
    """Return 1, 2 or 5 times a power of ten, and no fraction if the values are all whole numbers."""
    at_least = max(at_least, 1 if np.all(np.mod(values, 1) == 0) else 1e-9)
    power = 10.0 ** math.floor(math.log10(at_least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= at_least)


def _ticks(low: float, high: float, values: Any) -> list[float]:
    step = _round_step((high - low) / (MOST_TICKS - 1), values)
    return [at * step for at in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
