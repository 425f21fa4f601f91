"""Who belongs to whom: a row for each result, apart from its analysis and its reviews."""

import hashlib
import json
import os
import re
import threading
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import StringConstraints

from mitostroma.files import remove_leftovers, write_bytes
from mitostroma.inputs.tables import name_key
from mitostroma.measure.columns import Reason
from mitostroma.results.locks import locked
from mitostroma.results.records import FORMAT_VERSION, reading
from mitostroma.results.result import InputPart, Result
from mitostroma.strict import Strict

ROSTER = "roster.jsonl"
FOLDER_NAME = re.compile(r"[^/\\]+-[0-9a-f]{10}")
REGION_OPTIONS = {"roi_classes", "exclude_classes", "per_region"}  # the fields of a row that pick regions
_PENDING = "Not analyzed yet: a run is still going on, or was stopped. Run the list again."
_REMEDY = "Restore it from a copy, or move it away and run your lists again: no result or review is lost."


class Listing(Strict):
    """A list that names a result."""

    name: str
    keys: tuple[str, ...]  # its path, and its place beside OUT, so that both can move together
    slide: str = ""  # the file's name in it
    gives_case: bool = False

    @classmethod
    def of(cls, path: Path, out: Path, **fields: Any) -> Self:
        beside = os.path.relpath(path, out) if path.anchor == out.anchor else path
        return cls(name=path.name, keys=(path_key(path), path_key(beside)), **fields)

    def is_among(self, others: Iterable["Listing"]) -> bool:
        return any(key in other.keys for other in others for key in self.keys)


class Outcome(Strict):
    """Why the latest run gave no measurements."""

    status: Literal["failed", "skipped"]
    reason: Reason | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, result: Result) -> Self | None:
        return None if result.status == "ok" else cls(**result.model_dump(include=set(cls.model_fields)))


class RosterRow(InputPart):
    """A result's place in the study. As a request, it is an input that is yet to be divided."""

    folder: Annotated[str, StringConstraints(pattern=f"^{FOLDER_NAME.pattern}$")]
    lists: tuple[Listing, ...] = ()
    # With the source, all that it takes to run the input again without its list:
    list_mpp: float | None = None
    exclude: str | None = None
    exclude_classes: tuple[str, ...] = ()
    per_region: bool = False
    # The hash of its shapes, empty if it has none. None in a row that only stands in for results.
    shapes: str | None = None
    outcome: Outcome | None = None
    in_tables: bool = True

    @property
    def is_vouched_for(self) -> bool:
        """Whether a list or a map has named it. Only another can then replace it."""
        return bool(self.lists or self.case or self.tma_map)

    @property
    def has_result(self) -> bool:
        return self.in_tables and self.shapes is not None

    @property
    def case_key(self) -> str:
        return name_key(self.case or "")

    @property
    def owner(self) -> str:
        return self.tma_map.name.casefold() if self.tma_map else self.case_key

    def is_in(self, lists: Sequence[Listing]) -> bool:
        return any(listing.is_among(lists) for listing in self.lists)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def with_lists(self, others: Iterable["RosterRow | None"]) -> Self:
        """Add the lists that name any of the others in the tables."""
        lists = list(self.lists)
        for listing in (listing for other in others if other and other.in_tables for listing in other.lists):
            if not listing.is_among(lists):
                lists.append(listing)
        return self.but(lists=tuple(sorted(lists, key=lambda listing: (listing.name, listing.keys))))

    def without_lists(self, lists: Sequence[Listing]) -> Self:
        rest = tuple(listing for listing in self.lists if not listing.is_among(lists))
        return self.but(lists=rest, in_tables=bool(rest))

    def without_analysis(self, folder: Path) -> Result:
        outcome = dict(self.outcome) if self.outcome else {"status": "pending", "notes": (_PENDING,)}
        return Result(**dict(self.source), **outcome, folder=folder)


class Roster:
    """A file with a line for each change, so that a change is whole or absent and costs only its own rows."""

    def __init__(self, out: Path) -> None:
        self.out, self._path = out, out / ROSTER
        self._turn, self._editing = threading.RLock(), threading.Lock()
        self._start_anew(b"")

    def row(self, folder: str) -> RosterRow | None:
        return next(iter(self.rows(folder)), None)

    def rows(self, key: Path | str | None = None) -> list[RosterRow]:
        """Return all, or those with a folder's name, a path, a fingerprint or a hash of pixels."""
        with self._turn:
            self._catch_up()
            return list(self._index[key].values())

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Hold it from reading the rows to saving what follows from them."""
        with self._editing, locked(self.out / ".roster.lock"):  # threads need not poll for the file
            yield

    def save(self, rows: Iterable[RosterRow]) -> None:
        with self._turn:
            self._catch_up()
            latest = {row.folder: row for row in rows}
            if not (changed := [row for row in latest.values() if row != self._index[None].get(row.folder)]):
                return
            if not self._header:
                self.rewrite()
            with self._path.open("r+b") as file:
                file.truncate(file.seek(self._read_bytes))  # half a line that a kill left
                file.write(_line(changed))
                file.flush()
                os.fsync(file.fileno())

    def rewrite(self, *, without: Collection[str] = ()) -> None:
        """Write the rows as they are now, so that nothing is left of earlier or deleted ones."""
        with self._turn:
            lines = [
                _line([row]) for row in self.rows() if not (row.folder in without or self._is_spent(row))
            ]
            header = json.dumps({"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex})
            remove_leftovers(self.out, ROSTER)
            write_bytes(self._path, b"".join([f"{header}\n".encode(), *lines]))
            self._catch_up()

    def _is_spent(self, row: RosterRow) -> bool:
        """It only stood in for a while."""
        return not (row.in_tables or row.fingerprint or (self.out / row.folder).exists())

    def _start_anew(self, header: bytes) -> None:
        self._header, self._last_line, self._read_bytes = header, header, len(header)
        self._index: dict[object, dict[str, RosterRow]] = defaultdict(dict)

    def _catch_up(self) -> None:
        """Read what any process has added."""
        with suppress(FileNotFoundError, NotADirectoryError), self._path.open("rb") as file:
            header = file.readline()
            file.seek(self._read_bytes - len(self._last_line))
            if not header or header != self._header or file.readline() != self._last_line:
                with reading(self._path, header, remedy=_REMEDY):
                    self._start_anew(header)
                file.seek(len(header))
            for line in takewhile(lambda line: line.endswith(b"\n"), file):
                with reading(self._path, line, remedy=_REMEDY) as (_, fields):
                    for row in [RosterRow.model_validate(row) for row in fields["rows"]]:
                        self._apply(row)
                self._last_line, self._read_bytes = line, self._read_bytes + len(line)
            return
        self._start_anew(b"")

    def _apply(self, row: RosterRow) -> None:
        if earlier := self._index[None].get(row.folder):
            for key in (earlier.path, earlier.fingerprint, earlier.pixels):
                self._index[key].pop(row.folder, None)
        for key in (None, row.folder, row.path, row.fingerprint, row.pixels):
            self._index[key][row.folder] = row


roster_of = lru_cache(maxsize=8)(Roster)


def path_key(path: Path | str) -> str:
    """A path may name a patient, and so is not kept where it need not be."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def _line(rows: list[RosterRow]) -> bytes:
    dumped = [row.model_dump(exclude_defaults=True) for row in rows]
    return (json.dumps({"format_version": FORMAT_VERSION, "rows": dumped}, default=str) + "\n").encode()
