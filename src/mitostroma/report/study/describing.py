"""Everything that the study's page says, from the results in an output folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

from mitostroma.errors import UsageError
from mitostroma.inputs.tables import name_key
from mitostroma.measure.layout import Settings
from mitostroma.report.study.agreement import Comparison, compare
from mitostroma.report.study.cases import INVASIVE, Cases, cases_of, each_a_case
from mitostroma.report.study.distributions import Distribution, distributions, grouped, labels_by
from mitostroma.report.study.flow import FlowStep, flow
from mitostroma.report.study.reference import Reference, read_reference
from mitostroma.report.study.scales import PROGRAM_COLUMNS, READER_COLUMNS, Ratings
from mitostroma.results.cases import by_case
from mitostroma.results.output import is_output_folder
from mitostroma.results.result import Result
from mitostroma.results.tables import load_results, readers

PROGRAM, FIRST_READER = "program", "first reader"


@dataclass(frozen=True)
class ReaderWork:
    """What is signed under one `--reader`, or without one. Several people may have shared it."""

    results: list[Result]
    ratings: Ratings

    @property
    def signers(self) -> list[str]:
        names = (name for result in self.results for name in result.reviewer.split("; "))
        return list({name_key(name): name for name in names}.values())

    @property
    def beds(self) -> Counter[str]:
        """How the signed beds came about."""
        return Counter(_how_signed(result) for result in self.results if "bed" in result.review.figures)


@dataclass(frozen=True)
class Study:
    name: str
    unit: str  # what a row of `cases.csv` is, in the plural
    cases: Cases
    results: list[Result]  # those that were analyzed and have a case
    hotspot_mm2: float
    steps: list[FlowStep]
    distributions: list[Distribution]
    readers: dict[str, ReaderWork]
    reference: Reference | None
    comparisons: list[Comparison]


def describe_study(out: Path, *, reference: Path | None = None, by: str | None = None) -> Study:
    if not is_output_folder(out) or not (results := load_results(out)):
        raise UsageError(f"{out} holds no results. Give the folder that `analyze -o` wrote.")
    has_cases = any(result.case for result in results)
    cases = cases_of(results := results if has_cases else each_a_case(results))
    analyzed = {subject: case for subject, case in cases.items() if case.analyzed}
    used = [result for case in analyzed.values() for result in case.analyzed]
    hotspot_mm2 = mode(
        [result.run.settings.hotspot_area_mm2 for result in used] or [Settings().hotspot_area_mm2]
    )
    automatic = {
        subject: case.rating(PROGRAM_COLUMNS, case.programs_finding, hotspot_mm2)
        for subject, case in analyzed.items()
    }
    scores = read_reference(reference, cases, hotspot_mm2) if reference else None
    others = scores.raters if scores else {}

    works = {}
    for reader in readers(out):
        own = load_results(out, reader) if has_cases else each_a_case(load_results(out, reader))
        name = f"{reader} (reader)" if reader in (PROGRAM, *others) else reader
        works[name] = _work(cases_of(_of_signed_cases(own)), hotspot_mm2)
    # The first reader, whose measurements are in the tables, goes by the name that she signs with.
    first = _work(analyzed, hotspot_mm2)
    name = first.signers[0] if len(first.signers) == 1 else FIRST_READER
    if name_key(name) in map(name_key, [PROGRAM, *others, *works]):
        name += f" ({FIRST_READER})"
    works = {name: work for name, work in ({name: first} | works).items() if work.results}

    tumors = [subject for subject, case in analyzed.items() if case.finding == INVASIVE]
    labels = labels_by(by, cases) if by else {}
    groups = [("All", tumors), *grouped({subject: labels[subject] for subject in tumors if labels})]
    patients = len({name_key(case) for case, _ in cases})
    unit = "results" if not has_cases else "cases" if patients == len(cases) else "specimens"
    return Study(
        name=out.resolve().name,
        unit=unit,
        cases=cases,
        results=used,
        hotspot_mm2=hotspot_mm2,
        steps=flow(results, list(analyzed.values()), unit),
        distributions=distributions(automatic, first.ratings, groups),
        readers=works,
        reference=scores,
        comparisons=compare(
            {PROGRAM: automatic} | {name: work.ratings for name, work in works.items()} | others
        ),
    )


def _of_signed_cases(results: Sequence[Result]) -> list[Result]:
    """A further reader often reads a sample, and pooling the rest would take long."""
    return [result for case in by_case(results) if any(each.reviewer for each in case) for result in case]


def _how_signed(result: Result) -> str:
    bed = result.review.figures["bed"]
    if bed.bed_source == "drawn":
        return "drawn by the reader"
    if result.review.is_of_earlier_analysis:
        return "on an earlier analysis"
    return "unchanged" if bed.tumor_bed_mm2 == result.tumor_bed_mm2 else "corrected"


def _work(cases: Cases, hotspot_mm2: float) -> ReaderWork:
    seen = {subject: case for subject, case in cases.items() if case.signed}
    return ReaderWork(
        [result for case in seen.values() for result in case.signed],
        {
            subject: case.rating(READER_COLUMNS, case.readers_finding, hotspot_mm2)
            for subject, case in seen.items()
        },
    )
