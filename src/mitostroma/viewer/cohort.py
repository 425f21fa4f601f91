"""The first page's cases and slides, from the stored results alone: no slide is opened or measured."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mitostroma.measure.columns import MEASUREMENTS, REVIEWED, Measurements
from mitostroma.results.cases import by_case, case_rows
from mitostroma.results.result import Result
from mitostroma.viewer.blind import MOSTLY_AUTOMATIC

STAGES = {  # the most urgent first
    "lapsed": "Sign-off lapsed",
    "started": "In progress",
    "unreviewed": "Unreviewed",
    "failed": "Failed",
    "pending": "Not analyzed yet",
    "reviewed": "Reviewed",
    "skipped": "Skipped",
}


@dataclass(frozen=True)
class Cell:
    value: float | None
    text: str
    is_signed: bool = False
    automatic: str = ""  # where the review has put that aside


@dataclass(frozen=True)
class Row:
    """A slide, or a case with its first slide as `result`."""

    result: Result
    stage: str
    cells: dict[str, Cell]
    grade: int | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Group:
    case: Row | None  # None for a slide that belongs to no case
    slides: list[Row]

    @property
    def head(self) -> Row:
        return self.case or self.slides[0]


def columns(*, is_blind: bool) -> list[str]:
    hidden = (
        "til_per_mm2",
        "hotspot_mm2",
        *(MOSTLY_AUTOMATIC if is_blind else ()),
    )  # `til_percent` says the same
    return [name for name in REVIEWED.values() if name not in hidden]


def in_order(results: Sequence[Result]) -> list[Result]:
    """As the page lists them at first."""
    return [result for members in by_case(results) for result in members] + [r for r in results if not r.case]


def groups(results: Sequence[Result], *, is_blind: bool) -> Iterator[Group]:
    for members, pooled in zip(by_case(results), case_rows(results), strict=True):
        yield Group(_case(members, pooled, is_blind), [_slide(result, is_blind) for result in members])
    yield from (Group(None, [_slide(result, is_blind)]) for result in results if not result.case)


def repeated_names(results: Sequence[Result]) -> set[str]:
    return {name for name, count in Counter(result.slide for result in results).items() if count > 1}


def _slide(result: Result, is_blind: bool) -> Row:
    review = result.review
    signed = {
        name: getattr(review.figures[figure.part], name)
        for name, figure in MEASUREMENTS.items()
        if figure.part in review.figures
    }
    cells = _cells(result, signed, is_put_aside=_has_other_bed(result), is_blind=is_blind)
    return Row(result, _stage(result), cells, review.grade, review.notes + (() if is_blind else result.notes))


def _case(members: Sequence[Result], pooled: Mapping[str, Any], is_blind: bool) -> Row:
    signed = {name: pooled[column] for column, name in REVIEWED.items() if pooled[column] is not None}
    automatic = Measurements.model_construct(**{name: pooled.get(name) for name in MEASUREMENTS})
    cells = _cells(automatic, signed, is_put_aside=any(map(_has_other_bed, members)), is_blind=is_blind)
    stages = [stage for stage in STAGES if stage in set(map(_stage, members))]
    stage = "started" if stages[0] == "unreviewed" and "reviewed" in stages else stages[0]
    notes = (pooled["notes"],) if pooled["notes"] and not is_blind else ()
    return Row(members[0], stage, cells, pooled["grade"], notes)


def _stage(result: Result) -> str:
    return result.review.stage if result.status == "ok" else result.status


def _has_other_bed(result: Result) -> bool:
    signed = result.review.figures.values()
    return bool(result.review.verdict) or any(bed.tumor_bed_mm2 != result.tumor_bed_mm2 for bed in signed)


def _cells(
    automatic: Measurements, signed: Mapping[str, Any], *, is_put_aside: bool, is_blind: bool
) -> dict[str, Cell]:
    """A row's figures come from one bed: once another is signed, the automatic ones stand aside."""
    automatic, cells = Measurements() if is_blind else automatic, {}
    for name in columns(is_blind=is_blind):
        found = _text(name, getattr(automatic, name))
        if name == "mitotic_score":
            found = automatic.score_range or ("uncertain" if automatic.mitotic_score_low else "")
        if name in signed or is_put_aside:
            text = _text(name, signed.get(name))
            cells[name] = Cell(signed.get(name), text, name in signed, "" if found == text else found)
        else:
            cells[name] = Cell(getattr(automatic, name), found)
    return cells


def _text(name: str, value: float | None) -> str:
    return "" if value is None else f"{value:.{MEASUREMENTS[name].decimals}f}"
