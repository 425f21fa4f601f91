"""CSV files in which no cell opens as a formula."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mitostroma.files import atomic_path
from mitostroma.inputs.tables.row import PLAIN_NUMBER

# Spreadsheets in many locales split a line at semicolons, so a cell can start after one too.
FORMULA_START = re.compile(r"^(?=\s*[=+\-@]|[\t\r])|(?<=[;\t\r\n])(?=[=+\-@])")
GUARD = re.compile(r"^'(?=\s*[=+\-@]|[\t\r])|(?<=[;\t\r\n])'(?=[=+\-@])")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write the named columns of each row. None, NaN and absent values are left empty."""
    with (
        atomic_path(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def unguard(cell: str) -> str:
    """Take off the apostrophes that `write_csv` adds."""
    return GUARD.sub("", cell) if "'" in cell else cell


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(value)
    return text if PLAIN_NUMBER.fullmatch(text) else FORMULA_START.sub("'", text)
