"""The output folder: its results, and the two tables that are rebuilt from them."""

import re
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from mitostroma.errors import MitostromaError, UsageError
from mitostroma.results import cases
from mitostroma.results.folder import FOLDER_NAME, ResultFolder, remove_leftovers
from mitostroma.results.result import Figures, Result
from mitostroma.tables import write_csv

SUMMARY, CASES, MARKER, LOCK = "summary.csv", "cases.csv", ".mitostroma", ".tables.lock"
PATCH_COLUMNS = ["patch_class", "patch_score"]
COLUMNS = [
    *("slide", "path", "case", "status", "error", "notes", "folder", "mpp", "models"),
    *(name for name in Figures.model_fields if name not in PATCH_COLUMNS),
    *("reviewer", "reviewed_hotspot_count", "reviewed_mitotic_score", "reviewed_stroma_percent"),
    *("tubules", "pleomorphism", "grade"),
    *PATCH_COLUMNS,
    *("specimen", "roi"),
]


def is_output_folder(path: Path) -> bool:
    return (path / MARKER).is_file()


def claim_output_folder(out: Path) -> None:
    """Make `out` an output folder, unless that would cost the user a table of their own."""
    for path in (out / SUMMARY, out / CASES):
        if path.is_file():
            with path.open("rb") as table:
                header = table.readline(1 << 16).lower()
            is_ours = b"mitotic_score_low" in header or (is_output_folder(out) and b"image" not in header)
            if not is_ours:
                raise UsageError(f"{path} is yours and would be overwritten. Rename it or choose another -o.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()


def load_results(out: Path) -> list[Result]:
    """Return every result in `out`. One that cannot be read comes as a failure that says why."""
    folders = [ResultFolder(path) for path in out.absolute().iterdir() if FOLDER_NAME.fullmatch(path.name)]
    return sorted((_load(folder) for folder in folders if folder.has_outcome), key=_natural_order)


def rebuild_tables(out: Path, unsaved: Iterable[Result] = ()) -> list[Result]:
    """Write `summary.csv` and `cases.csv`. `unsaved` are failures that may not have reached their folders."""
    claim_output_folder(out)
    with FileLock(out / LOCK):
        remove_leftovers(out, [SUMMARY, CASES])
        by_folder = {result.folder.name: result for result in [*load_results(out), *unsaved]}
        results = sorted(by_folder.values(), key=_natural_order)
        copied = _copied_columns(results)
        write_csv(out / SUMMARY, [*COLUMNS, *copied.values()], (_row(result, copied) for result in results))
        write_csv(out / CASES, cases.COLUMNS, cases.case_rows(results))
    return results


def _load(folder: ResultFolder) -> Result:
    try:
        return folder.result()
    except MitostromaError as error:
        return Result(path=folder.path, folder=folder.path, status="failed", error=str(error))


def _natural_order(result: Result) -> list[str]:
    """Put slide2 before slide10."""
    keys = (str(result.path), result.region or "", result.folder.name)
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), key) for key in keys]


def _copied_columns(results: Iterable[Result]) -> dict[str, str]:
    """Name the lists' other columns. One called like ours, such as `grade`, becomes `list_grade`."""
    names = list(dict.fromkeys(name for result in results for name in result.extra))
    titles: dict[str, str] = {}
    for name in names:
        title = name
        while title.strip().lower() in COLUMNS or (title != name and title in [*names, *titles.values()]):
            title = f"list_{title}"
        titles[name] = title
    return titles


def _row(result: Result, copied: dict[str, str]) -> dict[str, object]:
    row = {name: getattr(result, name) for name in COLUMNS}
    row |= {"notes": " ".join([*result.notes, *result.review_notes]), "folder": result.folder.name}
    row["mpp"] = result.mpp and round(result.mpp, 6)
    return row | {copied[name]: value for name, value in result.extra.items()}
