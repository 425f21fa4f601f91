"""The one step from an output folder of format 1 or 2 to today's, and the same seen without taking it."""

import csv
import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mitostroma.files import write_bytes, write_text
from mitostroma.inputs.tables import name_key
from mitostroma.inputs.tables.writing import unguard
from mitostroma.results.folder import RESULT, ResultFolder, read_result
from mitostroma.results.output import MARKER, SUMMARY, result_folders, stand_in
from mitostroma.results.records import FORMAT_VERSION, StoreError, reading
from mitostroma.results.result import Result
from mitostroma.results.roster import Listing, Outcome, RosterRow, path_key, roster_of

FAILURE, RETIRED, LISTS = "failure.json", "retired.json", ".lists.json"
OLD_REVIEWS = "before-upgrade"


def all_rows(out: Path) -> list[RosterRow]:
    """Return the roster, with rows for the folders that it lacks: an earlier release's, or copied ones."""
    folders = result_folders(out)  # first, since a run enters a folder in the roster before it makes it
    rows = roster_of(out).rows()
    known = {row.folder for row in rows}
    strays = [folder for folder in folders if folder.path.name not in known]
    lists = _lists_by_slide(out) if strays else {}
    return rows + [row for folder in strays for row in _rows_of(folder, lists)]


def upgrade(out: Path) -> None:
    """Each file is replaced whole, and the marker last, so a step that is killed is taken again."""
    roster = roster_of(out)
    (out / MARKER).touch()  # a copy may have left out the hidden files
    with roster.editing():
        rows, is_old = all_rows(out), (out / MARKER).read_text() != str(FORMAT_VERSION)
        old = [out / row.folder for row in rows if is_old or not roster.row(row.folder)]
        roster.save(rows)
        for path in filter(Path.is_dir, old):
            _upgrade_folder(ResultFolder(path))
        if is_old:
            (out / LISTS).unlink(missing_ok=True)
            write_text(out / MARKER, str(FORMAT_VERSION))


def _upgrade_folder(folder: ResultFolder) -> None:
    """What cannot be read is left as it is, and says so wherever it is needed."""
    if folder.holds(RETIRED) and not folder.holds(RESULT):
        (folder.path / RETIRED).replace(folder.path / RESULT)
    with folder.lock(), folder.review_lock():
        for path in folder.path.glob("review*.json"):
            with suppress(StoreError):
                with reading(path, remedy="") as (version, fields):
                    is_old, reader = version < FORMAT_VERSION and "actions" in fields, fields.get("reader")
                if is_old:
                    (folder.path / OLD_REVIEWS).mkdir(exist_ok=True)
                    write_bytes(folder.path / OLD_REVIEWS / path.name, path.read_bytes())
                    folder.save_review(folder.review(reader))
        for path in folder.records():
            with suppress(StoreError):  # without its case, which is now the roster's to say
                ResultFolder(path.parent).save_result(read_result(path))
        for name in (FAILURE, RETIRED):
            (folder.path / name).unlink(missing_ok=True)
    if all(path.name.endswith(".lock") for path in folder.path.iterdir()):
        shutil.rmtree(folder.path, ignore_errors=True)  # it held only a failure


def _rows_of(folder: ResultFolder, lists: dict[str, list[Listing]]) -> Iterator[RosterRow]:
    """A failure could take over another patient's folder, and then gets a row of its own."""
    try:
        analysis, failure = (
            next((read_result(folder.path / name) for name in names if folder.holds(name)), None)
            for names in ((RESULT, RETIRED), (FAILURE,))
        )
    except StoreError as error:
        yield _from_summary(folder.path, Outcome(status="failed", reason="failed", error=str(error)))
        return
    outcome = failure and Outcome.of(failure)
    if analysis:
        is_same = failure and failure.status == "failed" and _owner(failure) == _owner(analysis)
        in_tables = folder.holds(RESULT) and not (failure and failure.status == "skipped")
        yield _row(analysis, lists).but(in_tables=in_tables, outcome=outcome if is_same else None)
        if failure and not is_same:
            yield stand_in(_row(failure, lists)).but(outcome=outcome)
    elif failure:
        yield _row(failure, lists).but(outcome=outcome)


def _owner(result: Result) -> tuple[object, ...]:
    return result.path, name_key(result.case or "")


def _row(result: Result, lists: dict[str, list[Listing]]) -> RosterRow:
    run, named = result.provenance, {"gives_case": bool(result.case or result.tma_map)}
    return RosterRow(
        **dict(result.source),
        folder=result.folder.name,
        lists=tuple(listing.model_copy(update=named) for listing in lists.get(path_key(result.path), ())),
        list_mpp=run.mpp if run and run.mpp_source == "list" else None,
        per_region=bool(result.region and not result.core),
        shapes=run and (run.shapes_sha256 or ""),
    )


def _from_summary(folder: Path, outcome: Outcome) -> RosterRow:
    """The last table that was written may still tell whose a folder with a damaged record is."""
    with suppress(OSError, ValueError, KeyError, csv.Error):
        with (folder.parent / SUMMARY).open(encoding="utf-8-sig", newline="") as table:
            rows = [row for row in csv.DictReader(table) if unguard(row["folder"]) == folder.name]
        for row in rows:
            path, case = Path(unguard(row["path"])), unguard(row["case"]) or None
            return RosterRow(path=path, case=case, folder=folder.name, outcome=outcome)
    return RosterRow(path=folder, folder=folder.name, outcome=outcome)


def _lists_by_slide(out: Path) -> dict[str, list[Listing]]:
    """Format 2 kept each list's slides under both of its keys."""
    keys, lists = defaultdict(list), defaultdict(list)
    with suppress(OSError, ValueError, AttributeError, TypeError):
        for key, slides in json.loads((out / LISTS).read_bytes()).items():
            keys[tuple(slides)].append(key)
    for slides, same in keys.items():
        for slide in slides:
            lists[slide].append(Listing(name="an earlier list", keys=tuple(same)))
    return lists
