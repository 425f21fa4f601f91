"""How results leave: off the tables with their list's row, or off the disk with their case."""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from mitostroma.cohort.tables import rebuild_tables, tables_lock
from mitostroma.files import write_text
from mitostroma.store import Result, ResultFolder, StoreError, result_folders
from mitostroma.store.folder import FAILURE, RETIRED
from mitostroma.store.output import layer_store
from mitostroma.tables import name_key

LISTS = ".lists.json"  # for each list, the slides that it named when it was last run
STUDY_FILES = ("study.html", "agreement.csv")


def retire_unlisted(out: Path, lists: Mapping[Path, Collection[Path]], named: Collection[Path]) -> None:
    """Take the slides that a list named before, and the call names no more, off the tables."""
    if not lists:
        return
    with tables_lock(out):
        known: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            known = json.loads((out / LISTS).read_bytes())
        dropped, now = set(), dict(known)
        for path, slides in lists.items():
            # A list is also known by its place beside OUT, so that both can move together.
            beside = os.path.relpath(path, out) if path.anchor == out.anchor else path
            for key in map(_digest, (path, beside)):
                dropped |= set(known.get(key, ()))
                now[key] = sorted(map(_digest, slides))
        if dropped := dropped - set(map(_digest, named)):
            for record in _records(out):
                if _digest(record.path) in dropped:
                    ResultFolder(record.folder).retire(record.path)
        if now != known:
            write_text(out / LISTS, json.dumps(now))


def case_folders(out: Path, case: str) -> list[Result]:
    """Return all that is stored of a case: also what has left the tables, or was analyzed without a case."""
    records = _records(out)
    own = [record for record in records if name_key(record.case or "") == name_key(case)]
    slides = {record.fingerprint or record.path for record in own if not record.core}
    return own + [r for r in records if not r.case and not r.core and (r.fingerprint or r.path) in slides]


def remove_case(out: Path, case: str) -> None:
    """Delete its results and reviews, its slides' findings, and the pictures and pages that name it."""
    for record in case_folders(out, case):
        if record.fingerprint:
            layer_store(out, record.fingerprint).delete()
            for picture in out.glob(f"*-{record.fingerprint[:10]}-array.jpg"):
                picture.unlink()
        ResultFolder(record.folder).retire(record.path)
        # The record goes last, so that an interrupted removal can be finished.
        for path in sorted(record.folder.glob("*"), key=lambda path: path.name == RETIRED):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        shutil.rmtree(record.folder, ignore_errors=True)
    for name in STUDY_FILES:
        (out / name).unlink(missing_ok=True)
    rebuild_tables(out)


def _records(out: Path) -> list[Result]:
    """A folder's latest run says whose it is."""
    records = []
    for folder in result_folders(out):
        with suppress(StoreError):
            if record := folder.result() if folder.holds(FAILURE) else folder.record():
                records.append(record)
    return records


def _digest(path: Path | str) -> str:
    """A path may name a patient, and so is not kept."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
