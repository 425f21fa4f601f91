"""The first page's cases and slides, from the stored results alone: no slide is opened or measured."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mitostroma.measure.columns import MEASUREMENTS, POINTS, REVIEWED, Measurements
from mitostroma.report.plots import SCORE_EDGES, Plot, bin_edges, histogram
from mitostroma.results.cases import by_case, case_rows
from mitostroma.results.result import Result

STAGES = {  # the most urgent first
    "lapsed": "Sign-off lapsed",
    "started": "In progress",
    "unreviewed": "Unreviewed",
    "failed": "Failed",
    "pending": "Not analyzed yet",
    "reviewed": "Reviewed",
    "skipped": "Skipped",
}
OF_WHOLE_BED = ("mitoses", "mitoses_per_mm2")  # mostly the detector's, also once the hot spot is signed


@dataclass(frozen=True)
class CohortCell:
    value: float | None
    text: str
    is_signed: bool = False
    small_print: tuple[str, ...] = ()


@dataclass(frozen=True)
class CohortRow:
    """A slide, or a case of several with its first slide as `result`."""

    result: Result
    stage: str
    cells: dict[str, CohortCell]
    notes: tuple[str, ...]
    slides: Sequence["CohortRow"] = ()  # of a case


def columns(*, is_blind: bool) -> list[str]:
    hidden = {"til_per_mm2", "hotspot_mm2", *(OF_WHOLE_BED if is_blind else ())}  # others say the first two
    return [name for name in REVIEWED.values() if name not in hidden]


def groups(results: Sequence[Result], *, is_blind: bool) -> Iterator[CohortRow]:
    for members, pooled in zip(by_case(results), case_rows(results), strict=True):
        yield _case(members, pooled, is_blind) if members[1:] else _slide(members[0], is_blind)
    yield from (_slide(result, is_blind) for result in results if not result.case)


def _slide(result: Result, is_blind: bool) -> CohortRow:
    notes = result.review.notes if is_blind else result.reviewed_notes
    row = {name: result[name] for name in (*MEASUREMENTS, *REVIEWED, "grade")}
    stage = result.review.stage if result.status == "ok" else result.status
    return CohortRow(result, stage, _cells(row, [result], is_blind), notes)


def _case(members: Sequence[Result], pooled: Mapping[str, Any], is_blind: bool) -> CohortRow:
    slides = [_slide(result, is_blind) for result in members]
    stages = [stage for stage in STAGES if any(slide.stage == stage for slide in slides)]
    stage = "started" if stages[0] == "unreviewed" and "reviewed" in stages else stages[0]
    notes = (pooled["notes"],) if pooled["notes"] and not is_blind else ()
    return CohortRow(members[0], stage, _cells(pooled, members, is_blind), notes, slides)


def _has_other_bed(result: Result) -> bool:
    signed = result.review.signed.values()
    return bool(result.review.verdict) or any(bed.tumor_bed_mm2 != result.tumor_bed_mm2 for bed in signed)


def _cells(row: Mapping[str, Any], results: Sequence[Result], is_blind: bool) -> dict[str, CohortCell]:
    """A row's measurements come from one bed: once another is signed, the automatic ones stand aside."""
    automatic = Measurements.model_construct(**{name: row.get(name) for name in MEASUREMENTS if not is_blind})
    signed = Measurements.model_construct(**{name: row[column] for column, name in REVIEWED.items()})
    is_put_aside, cells = any(map(_has_other_bed, results)), {}
    for name in columns(is_blind=is_blind):
        is_signed = getattr(signed, name) is not None
        shown = signed if is_signed or is_put_aside else automatic
        text, found = _text(name, shown), _text(name, automatic)
        is_partly_seen = is_signed and name in OF_WHOLE_BED and not signed.is_all_in_spot
        small_print = (
            f"in {shown.hotspot_mm2:.3g} mm²" if name == "hotspot_count" and shown.hotspot_mm2 else "",
            "partly checked" if is_partly_seen else "",
            f"automatic {found}" if found and found != text else "",
        )
        cells[name] = CohortCell(
            getattr(shown, name), text, is_signed and not is_partly_seen, tuple(filter(None, small_print))
        )
    return cells | {"grade": CohortCell(row["grade"], str(row["grade"] or ""), is_signed=True)}


def _text(name: str, measurements: Measurements) -> str:
    if name == "mitotic_score":
        return measurements.score_range or ("uncertain" if measurements.mitotic_score_low else "")
    value = getattr(measurements, name)
    return "" if value is None else f"{value:.{MEASUREMENTS[name].decimals}f}"


def histograms(rows: Sequence[CohortRow]) -> list[tuple[Plot, str]]:
    """Return each with its bars in words. A case is in them once, however many slides it has."""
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
