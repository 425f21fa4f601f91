"""Each row of `cases.csv` with its results, as the program and one reader judged it."""

from collections.abc import Mapping, Sequence
from typing import Any

from mitostroma.report.study.scales import TUMOR, Subject, per_hot_spot
from mitostroma.results.cases import by_case, case_rows
from mitostroma.results.pooling import Member
from mitostroma.results.result import Result

INVASIVE = "invasive"  # any other finding is a `reason`
_ON_TUMOR_SCALE = {"no_invasive": 1, INVASIVE: 2}


class Case:
    def __init__(self, results: list[Result], row: Mapping[str, Any]) -> None:
        self.results, self.row = results, row
        self.analyzed = [result for result in results if result.status == "ok"]
        self.signed = [result for result in self.analyzed if result.reviewer]
        self.programs_finding, self.readers_finding = self._programs_finding(), self._readers_finding()
        self.finding = self.readers_finding or self.programs_finding

    def _programs_finding(self) -> str:
        if self.row["tumor_bed_mm2"]:
            return INVASIVE
        reasons = [result.reason for result in self.analyzed]
        return next((each for each in ("unfamiliar", "no_invasive") if each in reasons), self.row["reason"])

    def _readers_finding(self) -> str | None:
        """One signed bed settles that there is tumor. To rule it out, she must close all that may hold it."""
        if any(result.review.has_tumor for result in self.signed):
            return INVASIVE
        unsigned = (Member.automatic(result) for result in self.analyzed if not result.reviewer)
        if not self.signed or any(member.has_tumor or member.is_unfamiliar for member in unsigned):
            return None
        verdicts = [result.review.verdict for result in self.signed]
        return "not_assessable" if "not_assessable" in verdicts else "no_invasive"

    def rating(self, columns: Mapping[str, str], finding: str | None, hotspot_mm2: float) -> dict[str, float]:
        given = {name: self.row.get(column) for name, column in columns.items()}
        given[TUMOR] = _ON_TUMOR_SCALE.get(finding or "")
        return per_hot_spot({name: value for name, value in given.items() if value is not None}, hotspot_mm2)


Cases = Mapping[Subject, Case]


def cases_of(results: Sequence[Result]) -> Cases:
    pairs = zip(by_case(results), case_rows(results), strict=True)
    return {(str(row["case"]), str(row["specimen"] or "")): Case(own, row) for own, row in pairs}
