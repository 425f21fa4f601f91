"""`study.html` and `agreement.csv`, from the results in an output folder."""

from collections import Counter
from pathlib import Path
from statistics import mode

from mitostroma.errors import UsageError
from mitostroma.inputs.tables import name_key, write_csv
from mitostroma.measure.layout import Settings
from mitostroma.measure.score import CUTOFFS_PER_MM2
from mitostroma.measure.stroma_field import FIELD_MM2
from mitostroma.report.study.agreement import COLUMNS, compare
from mitostroma.report.study.cases import INVASIVE, Cases, cases_of
from mitostroma.report.study.distributions import distributions, grouped, labels_by
from mitostroma.report.study.flow import flow
from mitostroma.report.study.reference import Reference
from mitostroma.report.study.scales import PROGRAM_COLUMNS, READER_COLUMNS
from mitostroma.report.templating import refuse_to_overwrite, write_page
from mitostroma.results.cases import by_case
from mitostroma.results.output import is_output_folder
from mitostroma.results.result import Result
from mitostroma.results.tables import load_results, readers

PAGE, AGREEMENT = "study.html", "agreement.csv"
PROGRAM, FIRST_READER = "program", "first reader"


class ReaderWork:
    """What is signed under one `--reader`, or without one. Several people may have shared it."""

    def __init__(self, cases: Cases, hotspot_mm2: float) -> None:
        self.results = [result for case in cases.values() for result in case.signed]
        self.ratings = {
            subject: case.rating(READER_COLUMNS, case.readers_finding, hotspot_mm2)
            for subject, case in cases.items()
            if case.signed
        }
        names = (name for result in self.results for name in result.reviewer.split("; "))
        self.signers = list({name_key(name): name for name in names}.values())
        self.beds = Counter(_how_signed(result) for result in self.results if "bed" in result.review.signed)


class Study:
    def __init__(self, out: Path, *, reference: Path | None = None, by: str | None = None) -> None:
        if not is_output_folder(out) or not (results := load_results(out)):
            raise UsageError(f"{out} holds no results. Give the folder that `analyze -o` wrote.")
        self.out, self.by, self.has_cases = out.resolve(), by, any(map(_case_of, results))
        self.cases = cases_of(results := self._with_cases(results))
        self.analyzed = {subject: case for subject, case in self.cases.items() if case.analyzed}
        self.results = [result for case in self.analyzed.values() for result in case.analyzed]
        is_one_each = len({name_key(case) for case, _ in self.cases}) == len(self.cases)
        # What a row of `cases.csv` is, in the plural.
        self.unit = "results" if not self.has_cases else "cases" if is_one_each else "specimens"
        self.steps = flow(results, list(self.analyzed.values()), self.unit)

        settings = [result.run.settings for result in self.results] or [Settings()]
        self.hotspot_mm2 = mode(each.hotspot_area_mm2 for each in settings)
        automatic = {
            subject: case.rating(PROGRAM_COLUMNS, case.programs_finding, self.hotspot_mm2)
            for subject, case in self.analyzed.items()
        }
        self.reference = Reference(reference, self.cases, self.hotspot_mm2) if reference else None
        others = self.reference.raters if self.reference else {}
        first = ReaderWork(self.analyzed, self.hotspot_mm2)
        self.readers = self._readers(first, taken=[PROGRAM, *others])
        reviewed = {name: work.ratings for name, work in self.readers.items()}
        self.comparisons = compare({PROGRAM: automatic, **reviewed, **others})

        tumors = [subject for subject, case in self.analyzed.items() if case.finding == INVASIVE]
        labels = labels_by(by, self.cases) if by else {}
        groups = [("All", tumors), *grouped({subject: labels[subject] for subject in tumors if labels})]
        self.distributions = distributions(automatic, first.ratings, groups)

    def _with_cases(self, results: list[Result]) -> list[Result]:
        """Without any, each result is a case, and a core is no part of another's."""
        if self.has_cases:
            return [result.model_copy(update={"case": _case_of(result)}) for result in results]
        namesakes, alone = Counter(name_key(result.slide) for result in results), []
        for result in results:  # slides of one name are told apart by their folders
            specimen = result.folder.name if namesakes[name_key(result.slide)] > 1 else None
            names = {"case": result.slide, "specimen": specimen}
            alone.append(result.model_copy(update=names | {"is_microarray_core": False}))
        return alone

    def _readers(self, first: ReaderWork, taken: list[str]) -> dict[str, ReaderWork]:
        """The first reader, whose measurements are in the tables, goes by the name that she signs with."""
        works = {}
        for reader in readers(self.out):
            cases = by_case(self._with_cases(load_results(self.out, reader)))
            # She often reads a sample, and pooling the rest would take long.
            seen = cases_of([each for case in cases if any(own.reviewer for own in case) for each in case])
            works[f"{reader} (reader)" if reader in taken else reader] = ReaderWork(seen, self.hotspot_mm2)
        name = first.signers[0] if len(first.signers) == 1 else FIRST_READER
        if name_key(name) in map(name_key, [*taken, *works]):
            name += f" ({FIRST_READER})"
        return {name: work for name, work in ({name: first} | works).items() if work.results}


def _case_of(result: Result) -> str | None:
    """Without the array's map, a core may be any patient's."""
    return None if result.core and not result.tma_map else result.case


def _how_signed(result: Result) -> str:
    bed = result.review.signed["bed"]
    if bed.bed_source == "drawn":
        return "drawn by the reader"
    if result.review.is_of_earlier_analysis:
        return "on an earlier analysis"
    return "unchanged" if bed.tumor_bed_mm2 == result.tumor_bed_mm2 else "corrected"


def write_study(out: Path, study: Study) -> None:
    refuse_to_overwrite(out, {PAGE: b'name="generator" content="mitostroma', AGREEMENT: b"statistic"})
    rules = {"cutoffs_per_mm2": CUTOFFS_PER_MM2, "field_mm2": FIELD_MM2}
    write_page(out / PAGE, "report/study/templates/study.html", study=study, **rules)
    write_csv(out / AGREEMENT, COLUMNS, (row for each in study.comparisons for row in each.rows()))
