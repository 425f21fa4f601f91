"""The results of an output folder, and the two tables that are rebuilt from them."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mitostroma.errors import MitostromaError
from mitostroma.files import remove_leftovers
from mitostroma.inputs.tables import Spellings, name_key, write_csv
from mitostroma.measure.columns import MEASUREMENTS
from mitostroma.results import cases
from mitostroma.results.folder import ResultFolder
from mitostroma.results.locks import locked
from mitostroma.results.output import CASES, SUMMARY, claim_output_folder, result_folders
from mitostroma.results.records import StoreError
from mitostroma.results.result import Result
from mitostroma.results.roster import Outcome, RosterRow
from mitostroma.results.upgrade.step import all_rows

COLUMNS = [
    *("slide", "path", "case", "core", "status", "reason", "error", "notes", "folder", "mpp", "models"),
    *MEASUREMENTS,
    *("review_state", "reviewer", *cases.SIGNED, "specimen", "roi"),
]
COPIES_NAMED = 3


def load_results(out: str | os.PathLike[str], reader: str | None = None) -> list[Result]:
    """Return every result in `out`, with the review of the first reader or of the one named.

    A result that cannot be read comes as a failure that says why.
    """
    root = Path(out).absolute()
    results = [_load(ResultFolder(root / row.folder), row, reader) for row in all_rows(root) if row.in_tables]
    # What is yet to be analyzed is shown only where a case would pass as whole without it.
    begun = {name_key(result.case) for result in results if result.case and result.status != "pending"}
    shown = (r for r in results if r.status != "pending" or name_key(r.case or "") in begun)
    return sorted(shown, key=_natural_order)


def readers(out: Path) -> list[str]:
    """Return the names of the readers besides the first."""
    names = Spellings()
    for folder in result_folders(out):
        with suppress(StoreError):
            for review in folder.reviews():
                if review.reader:
                    names.first(review.reader)
    return sorted(names.values())


def rebuild_tables(out: Path) -> list[Result]:
    """Write `summary.csv` and `cases.csv`. A spreadsheet that holds one does not keep the other old."""
    claim_output_folder(out)
    with locked(out / ".tables.lock"):
        remove_leftovers(out, SUMMARY, CASES)
        results = load_results(out)
        try:
            titles, copies = cases.list_titles(results, COLUMNS), _copies(results)
            rows = (_row(result, titles, copies[result.content]) for result in results)
            write_csv(out / SUMMARY, [*COLUMNS, *titles.values()], rows)
        finally:
            titles = cases.list_titles(results, cases.COLUMNS)
            write_csv(out / CASES, [*cases.COLUMNS, *titles.values()], cases.case_rows(results))
    return results


def _load(folder: ResultFolder, row: RosterRow, reader: str | None) -> Result:
    try:
        return folder.result(reader, row)
    except MitostromaError as error:
        outcome = Outcome(status="failed", reason="failed", error=str(error))
        return row.but(outcome=outcome).without_analysis(folder.path)


def _natural_order(result: Result) -> list[str]:
    """Put slide2 before slide10."""
    keys = (str(result.path), result.scene or "", result.region or "", result.folder.name)
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), key) for key in keys]


def _copies(results: Sequence[Result]) -> defaultdict[object, dict[Path, Result]]:
    copies = defaultdict[object, dict[Path, Result]](dict)
    for result in results:
        if result.status == "ok" and len(copies[result.content]) <= COPIES_NAMED:
            copies[result.content][result.path] = result
    return copies


def _row(result: Result, titles: dict[str, str], copies: dict[Path, Result]) -> dict[str, object]:
    notes = list(result.reviewed_notes)
    for other in (copy for path, copy in copies.items() if path != result.path):
        is_other_case = other.case and other.case != result.case and not other.core
        whose = f" of case {other.case}" if is_other_case else ""
        notes.append(f"The same slide as {other.path.name}{whose}.")
    row = {name: getattr(result, name) for name in COLUMNS}
    row |= {
        "notes": " ".join(notes),
        "folder": result.folder.name if result.status == "ok" or result.folder.is_dir() else None,
        "mpp": result.mpp and round(result.mpp, 6),
        "reason": result.reviewed_reason,
    }
    return row | {titles[name]: value for name, value in result.extra.items()}
