"""From the listed slides to the cases that have a figure, with the reason for each that fell away."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mitostroma.report.study.distributions import Rows
from mitostroma.results.result import Result

REASONS = {
    "excluded": "excluded by the list",
    "lost_core": "core lost",
    "no_tissue": "no tissue",
    "not_he": "not H&E",
    "failed": "could not be read or analyzed",
    "not_assessable": "not assessable, by the reader",
    "unfamiliar": "could not be read by the models",
    "no_invasive": "no invasive tumor",
    "too_coarse": "scanned too coarsely",
    "faded": "stain faded",
    "out_of_focus": "out of focus",
    "not_searched": "not asked for",
    "too_small": "too little tumor",
    "uncertain": "left open until a review",
    "no_field": "no stroma field",
}


@dataclass(frozen=True)
class Loss:
    reason: str
    meaning: str
    count: int


@dataclass(frozen=True)
class Step:
    before: str
    before_count: int
    after: str
    losses: list[Loss]

    @property
    def after_count(self) -> int:
        return self.before_count - sum(loss.count for loss in self.losses)


def flow(results: Sequence[Result], rows: Rows, *, unit: str, has_cases: bool) -> list[Step]:
    """`unit` is what the rows are, in the plural."""
    by_slide = defaultdict(list)
    for result in results:
        by_slide[result.path].append(result)
    unanalyzed = [own for own in by_slide.values() if not any(result.status == "ok" for result in own)]
    steps = [Step("slides listed", len(by_slide), "slides analyzed", _losses(map(_first_cause, unanalyzed)))]
    parts = [
        result for own in by_slide.values() if any(each.status == "ok" for each in own) for result in own
    ]
    if len(parts) > steps[0].after_count or (has_cases and not all(result.case for result in parts)):
        causes = (
            _cause(result) for result in parts if result.status != "ok" or (has_cases and not result.case)
        )
        steps.append(Step("results", len(parts), "results used", _losses(causes)))
    for figure, outcome in (
        ("stroma_percent", "a stroma share"),
        ("mitotic_score", "an automatic mitotic score"),
    ):
        missing = (str(row.get("reason") or "") for row in rows.values() if row.get(figure) is None)
        losses = _losses((reason, REASONS.get(reason, "see the notes in cases.csv")) for reason in missing)
        steps.append(Step(unit, len(rows), f"with {outcome}", losses))
    unsigned = [row for row in rows.values() if row["reviewed_mitotic_score"] is None]
    if len(unsigned) < len(rows):
        losses = _losses(map(_why_unsigned, unsigned))
        steps.append(Step(unit, len(rows), "with a reviewed mitotic score", losses))
    return steps


def _why_unsigned(row: Mapping[str, object]) -> tuple[str, str]:
    reason = str(row["reason"] or "")
    if reason in ("not_assessable", "no_invasive") or (reason and row["hotspot_count"] is None):
        return reason, REASONS.get(reason, reason)
    return "", "not signed off" if row["reviewed_mitoses"] is None else "too little tumor after the review"


def _first_cause(results: list[Result]) -> tuple[str, str]:
    return Counter(map(_cause, results)).most_common(1)[0][0]


def _cause(result: Result) -> tuple[str, str]:
    if result.status == "ok":
        return "", "no case"
    reason = result.reason or "failed"
    if reason == "excluded" and result.notes:
        return reason, result.notes[0][0].lower() + result.notes[0][1:].removesuffix(".")
    return reason, REASONS.get(reason, reason)


def _losses(causes: Iterable[tuple[str, str]]) -> list[Loss]:
    return [Loss(*cause, count) for cause, count in Counter(causes).most_common()]
