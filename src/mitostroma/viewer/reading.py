"""Who reads, and which cases she is offered."""

import hashlib
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mitostroma.errors import UsageError
from mitostroma.files import write_text
from mitostroma.inputs.tables import name_key
from mitostroma.results.records import reading, to_json
from mitostroma.results.result import Result

SAMPLES = "samples.json"


@dataclass(frozen=True)
class Reading:
    reader: str | None = None  # None is the first reader, whose measurements are in the tables and the files
    is_blind: bool = False
    sample: float | None = None  # the share of the cases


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
    lots, cutoffs = {result.folder.name: _lot_of_case(result) for result in results}, dict[str, float]()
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


def _lot_of_case(result: Result) -> float:
    """From 0 to 1. A result without a case is a case of its own."""
    name = name_key(result.case or result.folder.name).encode(errors="replace")
    return int.from_bytes(hashlib.sha256(name).digest()) / 2**256
