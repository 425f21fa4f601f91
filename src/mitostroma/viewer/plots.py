"""The distributions on the first page. Each case is in them once, however many slides it has."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mitostroma.measure.columns import MEASUREMENTS, POINTS
from mitostroma.report.plots import SCORE_EDGES, Plot, bin_edges, histogram
from mitostroma.viewer.cohort import CohortRow


def histograms(rows: Sequence[CohortRow]) -> list[tuple[Plot, str]]:
    """Return each with its bars in words."""
    plots = []
    for name in ("mitotic_score", "mitoses_per_mm2", "stroma_percent"):
        column, cells = MEASUREMENTS[name], [row.cells[name] for row in rows if name in row.cells]
        if not (values := [cell.value for cell in cells if cell.value is not None]):
            continue
        signed = [cell.value for cell in cells if cell.value is not None and cell.is_signed]
        is_score, is_percent = column.unit == POINTS, column.unit == "%"
        edges = SCORE_EDGES if is_score else bin_edges(values, is_percent=is_percent)
        bars = [histogram(values, edges, "var(--automatic)"), histogram(signed, edges, "var(--signed)")]
        labels = "123" if is_score else [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
        counts = zip(labels, np.histogram(values, edges)[0], np.histogram(signed, edges)[0], strict=True)
        words = "\n".join(
            f"{bar}: {done} signed off, {total - done} automatic" for bar, total, done in counts
        )
        plots.append((Plot(bars, column.title + ", %" * is_percent, "Cases", tall_px=70), words))
    return plots
