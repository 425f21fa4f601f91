"""One row of a table, and the names, numbers and files that people type into its cells."""

import math
import os
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path, PureWindowsPath

from mitostroma.errors import InputError

PLAIN_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
GROUPED_NUMBER = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<group>[.,'’\s])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?"
)
AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or over a thousand?


def name_key(name: str) -> str:
    """Return what is the same for names that differ only in letter case, or in no way that one can see."""
    return unicodedata.normalize("NFKC", name).casefold()


class Spellings(dict[str, str]):
    """Gives each name as it was first spelled, so that P1 and p1 are one case."""

    def first(self, name: str) -> str:
        return self.setdefault(name_key(name), name)


def parse_number(cell: str, decimal_mark: str) -> float:
    """Take either mark for decimals where there is no doubt, and else only the table's own."""
    digits = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if AMBIGUOUS_NUMBER.fullmatch(digits) and decimal_mark not in digits:
        raise ValueError(
            f"'{cell}', where '{digits[-4]}' may mark decimals or thousands. "
            f"Use '{decimal_mark}' for decimals and nothing for thousands."
        )
    if not PLAIN_NUMBER.fullmatch(digits) and (grouped := GROUPED_NUMBER.fullmatch(digits)):
        digits = digits.replace(grouped["group"], "")
    if PLAIN_NUMBER.fullmatch(digits) and math.isfinite(value := float(digits.replace(",", "."))):
        return value
    raise ValueError(f"'{cell}', which is not a number. Give a plain number such as 0.25.")


@dataclass(frozen=True, slots=True)
class TableRow:
    table: Path
    line: int
    cells: dict[str, str]  # the columns that were asked for; empty where absent
    extra: dict[str, str]  # the others, as the header spells them
    decimal_mark: str
    fault: str | None = None  # why the cells cannot be trusted

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.table}, line {self.line}: {cause}")

    def text(self, column: str) -> str:
        if self.fault:
            raise self.error(self.fault)
        return self.cells[column]

    def number(self, column: str) -> float | None:
        """Return the cell as a finite number, or None if it is empty."""
        if not (cell := self.text(column)):
            return None
        try:
            return parse_number(cell, self.decimal_mark)
        except ValueError as error:
            raise self.error(f"{column} is {error}") from error

    def path(self, column: str) -> Path | None:
        """Return the path in the cell, which is relative to the table, or None if it is empty.

        It was often typed on another system, and need not exist.
        """
        if not (cell := self.text(column)):
            return None
        if os.path.lexists(literal := self.table.parent / cell):
            return literal
        # Windows' "Copy as path" adds the quotes.
        typed = os.path.expanduser(cell.strip('"').replace("\\", "/"))  # noqa: PTH111 (never raises)
        return reduce(_child, (self.table.parent / typed).parts, Path())

    def existing_path(self, column: str) -> Path | None:
        path = self.path(column)
        if path is None or os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
            return path
        cell = self.cells[column]
        typed = cell.strip('"')
        if os.name != "nt" and PureWindowsPath(typed).drive and not typed.startswith("/"):
            raise self.error(
                f"the {column} '{cell}' was not found: it is a Windows path, and this computer has no "
                "such drive. Give the path relative to the table."
            )
        raise self.error(f"the {column} '{cell}' was not found at {path}. Paths are relative to the table.")


def _child(folder: Path, name: str) -> Path:
    """Match the name in another letter case, but only where that leaves no doubt."""
    if os.path.lexists(folder / name):
        return folder / name
    try:
        matches = _listing(folder, folder.stat().st_mtime_ns).get(name_key(name), [])
    except OSError:
        matches = []
    return folder / (matches[0] if len(matches) == 1 else name)


@lru_cache(maxsize=32)  # or each of a table's rows would list the folder again
def _listing(folder: Path, _modified_ns: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for child in folder.iterdir():
        names.setdefault(name_key(child.name), []).append(child.name)
    return names
