"""Lines of numbers without a header, as the public mitosis sets have them."""

import math
import re
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.tables.records import MAX_TABLE_MB
from mitostroma.tables.text import read_text


def read_numbers(path: Path) -> list[tuple[int, list[float]]]:
    """Return the numbers of each line that has any, with the line's number."""
    text = read_text(path, max_mb=MAX_TABLE_MB).replace('"', "")
    if ";" in text or "\t" in text:  # saved by a spreadsheet, where a comma marks decimals
        text = re.sub("[;\t]", ",", text.replace(",", "."))
    lines = []
    for line, content in enumerate(text.splitlines(), 1):
        if cells := content.rstrip(", "):
            try:
                numbers = [float(cell) for cell in cells.split(",")]
            except ValueError:
                numbers = [math.nan]
            if not all(map(math.isfinite, numbers)):
                raise InputError(
                    f"{path}, line {line}: '{content[:40]}' is not a list of numbers. "
                    "Use the set's own file, which has no header."
                )
            lines.append((line, numbers))
    return lines
