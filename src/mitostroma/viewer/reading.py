"""Who reads, and which cases she is offered."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from mitostroma.inputs.tables import name_key
from mitostroma.results.result import Result


@dataclass(frozen=True)
class Reading:
    reader: str | None = None  # None is the first reader, whose figures are in the tables and the files
    is_blind: bool = False
    sample: float | None = None  # the share of the cases


def draw_sample(results: Sequence[Result], share: float) -> frozenset[str]:
    """Return the folders of the cases whose names hash lowest: the same for every reader and machine."""
    hashes = {result.folder.name: _hash_of_case(result) for result in results}
    cases = sorted({hashes[result.folder.name] for result in results if result.status == "ok"})
    drawn = set(cases[: math.ceil(round(share * len(cases), 6))])
    return frozenset(name for name, case in hashes.items() if case in drawn)


def _hash_of_case(result: Result) -> bytes:
    """A result without a case is a case of its own."""
    return hashlib.sha256(name_key(result.case or result.folder.name).encode(errors="replace")).digest()
