"""From the listed slides to the cases that have a measurement. Each loss is counted where it happens."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mitostroma.report.study.cases import INVASIVE, Case
from mitostroma.results.result import Result

REASONS = {
    "lost_core": "core lost",
    "no_tissue": "no tissue",
    "not_he": "not H&E",
    "failed": "could not be read or analyzed",
    "not_assessable": "not assessable",
    "unfamiliar": "could not be read by the models",
    "no_invasive": "no invasive tumor",
    "too_coarse": "scanned too coarsely",
    "faded": "stain faded",
    "out_of_focus": "out of focus",
    "not_searched": "not asked for",
    "too_small": "too little tumor",
    "uncertain": "left open until a review",
}


@dataclass(frozen=True)
class FlowStep:
    before: str
    after: str
    causes: Counter[str | None]  # why each fell away; None for those that remain

    @property
    def losses(self) -> list[str]:
        return [f"{count:,} {cause}" for cause, count in self.causes.most_common() if cause]


def flow(results: Sequence[Result], cases: Sequence[Case], unit: str) -> list[FlowStep]:
    """`cases` are those with an analyzed result, and `unit` is what they are called."""
    by_slide = defaultdict(list)
    for result in results:
        by_slide[result.path].append(result)
    analyzed = [result for own in by_slide.values() if not _why_unanalyzed(own) for result in own]
    steps = [FlowStep("slides listed", "analyzed", Counter(map(_why_unanalyzed, by_slide.values())))]
    causes = Counter(
        _why_unanalyzed([each]) or (None if each.case else "without a case") for each in analyzed
    )
    if causes != {None: steps[0].causes[None]}:
        steps.append(FlowStep("cores, regions or whole slides among those", "used", causes))
    causes = Counter(map(_why_none, cases))
    steps.append(FlowStep(f"{unit} that those make up", "with invasive tumor", causes))
    tumors = [case for case in cases if case.finding == INVASIVE]

    def having(column: str, words: str, why: Callable[[Case], str]) -> None:
        causes = Counter(why(case) if case.row[column] is None else None for case in tumors)
        steps.append(FlowStep(f"{unit} with invasive tumor", f"with {words}", causes))

    # A row's `reason` is that of its score. A bed lacks a stroma share only with `--only mitosis`.
    having("stroma_percent", "an automatic stroma share", lambda case: _why_missing(case, "not_searched"))
    having("mitotic_score", "an automatic mitotic score", lambda case: _why_missing(case, case.row["reason"]))
    if any(case.signed for case in tumors):
        having("reviewed_mitotic_score", "a reviewed mitotic score", _why_unsigned)
    return steps


def _why_unanalyzed(results: Iterable[Result]) -> str | None:
    causes = Counter[str]()
    for result in results:
        if result.status == "ok":
            return None
        if result.reason == "excluded":  # its note has the list's own words
            causes[next(iter(result.notes), "excluded").replace("Excl", "excl", 1).removesuffix(".")] += 1
        elif result.status == "pending":
            causes["not analyzed yet"] += 1
        else:
            causes[_worded(result.reason or "failed")] += 1
    return causes.most_common(1)[0][0]


def _why_none(case: Case) -> str | None:
    by_whom = " (by the reader)" if case.readers_finding else ""
    return None if case.finding == INVASIVE else _worded(case.finding) + by_whom


def _why_missing(case: Case, reason: str | None) -> str:
    return _worded(reason) if case.programs_finding == INVASIVE else "tumor found by the reader only"


def _why_unsigned(case: Case) -> str:
    if case.row["review_state"] != "reviewed":
        return "not signed off in full"
    return _worded(case.row["reason"] if case.row["reviewed_mitoses"] is None else "too_small")


def _worded(reason: str | None) -> str:
    return REASONS.get(reason or "", "explained in the notes of cases.csv")
