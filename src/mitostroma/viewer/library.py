"""The output folder, as far as this reader is offered it. A name from a request leads to nothing else."""

import hashlib
import math
import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cachetools import LRUCache
from starlette.exceptions import HTTPException

from mitostroma.errors import MitostromaError, UsageError
from mitostroma.files import digest_of, write_text
from mitostroma.inputs.tables import name_key
from mitostroma.report.exports import refresh
from mitostroma.results.folder import REVIEW, ResultFolder
from mitostroma.results.records import reading, to_json
from mitostroma.results.result import Result
from mitostroma.results.roster import FOLDER_NAME
from mitostroma.results.tables import load_results, readers
from mitostroma.viewer.opened import OpenResult, why_outdated

MAX_OPEN = 4
SAMPLES = "samples.json"


@dataclass(frozen=True)
class Reading:
    reader: str | None = None  # None is the first reader, whose measurements are in the tables and the files
    is_blind: bool = False
    sample: float | None = None  # the share of the cases


class Library:
    def __init__(self, out: Path, reading: Reading, results: Sequence[Result]) -> None:
        self.out, self.reading = out, reading
        # The same at every start, so that a tab knows its own viewer again.
        self.identity = digest_of((out.resolve(), name_key(reading.reader or ""), reading.is_blind))
        self.is_new_reader = reading.reader is not None and is_new_reader(reading.reader, readers(out))
        self._sample = draw_sample(out, results, reading.sample) if reading.sample else None
        self._open = LRUCache[str, OpenResult](MAX_OPEN)
        self._turn = threading.Lock()

    def results(self) -> list[Result]:
        return [r for r in load_results(self.out, self.reading.reader) if self._offers(r.folder.name)]

    def folder(self, name: str) -> ResultFolder:
        folder = ResultFolder(self.out / name)
        with suppress(OSError):  # such as a name that is too long
            is_offered = self._offers(name) and folder.path.parent == self.out
            if is_offered and folder.is_in_tables and folder.has_analysis:
                return folder
        raise HTTPException(404, "There is no such result. It may have been removed, or be in analysis.")

    def open(self, name: str) -> OpenResult:
        folder = self.folder(name)
        with self._turn:
            if name not in self._open:
                self._open[name] = OpenResult(folder, self.reading.reader)
            return self._open[name]

    def catch_up(self) -> str | None:
        """Write the exports that a killed viewer still owed, and return why the tables may lack one."""
        problem = None
        for path in sorted(self.out.iterdir()):
            try:
                if (folder := self.folder(path.name)).holds(REVIEW):
                    refresh(folder)
            except (HTTPException, MitostromaError, FileNotFoundError):
                continue  # the result's own page says what is wrong
            except OSError as error:
                problem = why_outdated(error)
        return problem if os.access(self.out, os.W_OK) else None  # a read-only folder is taken as it is

    def finish(self) -> str | None:
        """Try again each export that has failed, and return why one still does."""
        with self._turn:
            owed = [opened for opened in self._open.values() if opened.export_problem]
        return next(filter(None, [opened.export() for opened in owed]), None)

    def _offers(self, name: str) -> bool:
        return bool(FOLDER_NAME.fullmatch(name)) and (self._sample is None or name in self._sample)


def is_new_reader(name: str, known: Sequence[str]) -> bool:
    """Refuse a name that differs from a known one only in its spaces and punctuation."""
    if name_key(name) in map(name_key, known):
        return False
    for other in known:
        if re.sub(r"\W", "", name_key(other)) == re.sub(r"\W", "", name_key(name)):
            raise UsageError(f"“{name}” would start an empty review. To go on, give --reader “{other}”.")
    return True


def draw_sample(out: Path, results: Sequence[Result], share: float) -> frozenset[str]:
    """Return the folders of the cases whose names hash under a cut-off.

    The first draw sets the cut-off so that it gives the share. It is kept, so that no case enters or leaves
    the sample because another has.
    """
    lots, cutoffs = {}, dict[str, float]()
    for result in results:  # one without a case is a case of its own
        case = name_key(result.case or result.folder.name).encode(errors="replace")
        lots[result.folder.name] = int.from_bytes(hashlib.sha256(case).digest()) / 2**256  # from 0 to 1
    if (path := out / SAMPLES).exists():
        with reading(path, remedy="Delete it to draw the samples again.") as (_, fields):
            cutoffs = {known: float(cutoff) for known, cutoff in dict(fields["cutoffs"]).items()}
    if str(share) not in cutoffs:
        cases = sorted({lots[result.folder.name] for result in results if result.status == "ok"})
        last, first_out = [0, *cases, 1][math.ceil(round(share * len(cases), 6)) :][:2]
        cutoffs[str(share)] = share if last < share <= first_out else (last + first_out) / 2
        with suppress(OSError):  # a folder that is read-only can still be looked at
            write_text(path, to_json({"cutoffs": cutoffs}))
    return frozenset(name for name, lot in lots.items() if lot < cutoffs[str(share)])
