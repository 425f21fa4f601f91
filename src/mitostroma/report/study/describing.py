"""Everything that the study's page says, from the results in an output folder."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mitostroma.errors import UsageError
from mitostroma.inputs.tables import Spellings, name_key
from mitostroma.report.study.agreement import Comparison, Ratings, Subject, compare
from mitostroma.report.study.distributions import Distribution, Rows, distributions, grouped
from mitostroma.report.study.flow import Step, flow
from mitostroma.report.study.methods import Methods, describe_methods
from mitostroma.report.study.reference import Reference, read_reference
from mitostroma.report.study.scales import ENTERED, SCALES
from mitostroma.results.cases import COLUMNS as CASE_COLUMNS
from mitostroma.results.cases import by_case, case_rows, list_titles
from mitostroma.results.output import is_output_folder
from mitostroma.results.result import Result
from mitostroma.results.tables import load_results, readers

PROGRAM, FIRST_READER = "program", "first reader"
_OF_RESULTS = ("mpp", "models", "bed_source", "reviewer")


@dataclass(frozen=True)
class Study:
    name: str
    unit: str  # what a row is, in the plural
    rows: Rows
    steps: list[Step]
    by: str | None
    distributions: list[Distribution]
    readers: list[str]
    reference: Reference | None
    comparisons: list[Comparison]
    methods: Methods


def describe_study(out: Path, *, reference: Path | None = None, by: str | None = None) -> Study:
    if not is_output_folder(out) or not (results := load_results(out)):
        raise UsageError(f"{out} holds no results. Give the folder that `analyze -o` wrote.")
    has_cases = any(result.case for result in results)
    members = results if has_cases else _each_a_case(results)
    rows = _rows(members)
    groups = grouped(_labels(by, rows, members)) if by else []
    scores = read_reference(reference, rows) if reference else None

    others = scores.raters if scores else {}
    readers = _readers(out, results, rows, has_cases=has_cases, taken={PROGRAM, *others})
    automatic = _ratings(rows, {name: name for name in SCALES if name not in ENTERED})
    comparisons = compare({PROGRAM: automatic} | readers | others)

    cases = len({name_key(case) for case, _ in rows})
    unit = "results" if not has_cases else "cases" if cases == len(rows) else f"specimens of {cases:,} cases"
    return Study(
        name=out.resolve().name,
        unit=unit,
        rows=rows,
        steps=flow(results, rows, unit=unit, has_cases=has_cases),
        by=by,
        distributions=distributions(rows, groups),
        readers=list(readers),
        reference=scores,
        comparisons=comparisons,
        methods=describe_methods(results, comparisons, len(readers)),
    )


def _readers(
    out: Path, results: Sequence[Result], rows: Rows, *, has_cases: bool, taken: set[str]
) -> dict[str, Ratings]:
    """The first reader, whose figures are in `rows`, goes by the name that she signs with."""
    columns = {name: name if name in ENTERED else f"reviewed_{name}" for name in SCALES}
    named = {}
    for reader in readers(out):
        own = load_results(out, reader)
        cases = by_case(own if has_cases else _each_a_case(own))
        signed = (result for case in cases if any(each.reviewer for each in case) for result in case)
        named[f"{reader} (reader)" if reader in taken else reader] = _ratings(_rows(signed), columns)
    signatures = Spellings()
    names = {signatures.first(result.reviewer) for result in results if result.reviewer}
    first = names.pop() if len(names) == 1 else FIRST_READER
    if name_key(first) in map(name_key, [*taken, *named]):
        first += f" ({FIRST_READER})"
    return {name: ratings for name, ratings in ({first: _ratings(rows, columns)} | named).items() if ratings}


def _each_a_case(results: Sequence[Result]) -> list[Result]:
    """Slides of one name are told apart by their folders in OUT."""
    namesakes = defaultdict(list)
    for result in results:
        namesakes[name_key(result.slide)].append(result)
    return [
        result.model_copy(
            update={"case": result.slide, "specimen": result.folder.name if len(own) > 1 else None}
        )
        for own in namesakes.values()
        for result in own
    ]


def _rows(results: Iterable[Result]) -> Rows:
    return {(str(row["case"]), str(row["specimen"] or "")): row for row in case_rows(results)}


def _ratings(rows: Rows, columns: dict[str, str]) -> Ratings:
    ratings = {
        subject: {
            name: float(value)
            for name, column in columns.items()
            if isinstance(value := row.get(column), int | float)
        }
        for subject, row in rows.items()
    }
    return {subject: values for subject, values in ratings.items() if values}


def _labels(by: str, rows: Rows, results: Sequence[Result]) -> dict[Subject, str]:
    """Take a column of `cases.csv`, or else one of `summary.csv`. A case's results may differ in it."""
    listed = {title: name for name, title in list_titles(results, CASE_COLUMNS).items()}
    offered = [*listed, "specimen", *_OF_RESULTS]
    matches = [column for column in [*offered, *CASE_COLUMNS] if name_key(column) == name_key(by)]
    if not matches:
        raise UsageError(
            f"--by {by}: no such column. Give one of cases.csv, or of these: {', '.join(offered)}."
        )
    column = by if by in matches else matches[0]

    def label(result: Result) -> str:
        value = result.extra.get(listed[column]) if column in listed else getattr(result, column)
        return f"{value:.3g}" if isinstance(value, float) else value or ""

    if column in CASE_COLUMNS:
        return {subject: "" if row[column] is None else str(row[column]) for subject, row in rows.items()}
    labels = {}
    for subject, case in zip(rows, by_case(results), strict=True):
        found = {name_key(text): text for text in map(label, case) if text}
        labels[subject] = "(several)" if len(found) > 1 else next(iter(found.values()), "")
    return labels
