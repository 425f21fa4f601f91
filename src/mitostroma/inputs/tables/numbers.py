"""Lines of numbers without a header, as the public mitosis sets have them."""

from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.tables.records import MAX_TABLE_MB, csv_records
from mitostroma.inputs.tables.row import parse_number
from mitostroma.inputs.tables.text import read_text


def read_numbers(path: Path) -> list[tuple[int, list[float]]]:
    """Return the numbers of each line that has any, with the line's number."""
    text = read_text(path, max_mb=MAX_TABLE_MB)
    delimiter = next((mark for mark in ";\t" if mark in text), ",")
    lines = []
    for line, cells in csv_records(path, text, delimiter):
        while cells and not cells[-1]:
            cells.pop()
        try:
            numbers = [parse_number(cell, "," if delimiter == ";" else ".") for cell in cells]
        except ValueError as error:
            raise InputError(
                f"{path}, line {line}: only numbers belong here, but a cell is {error}"
            ) from error
        if numbers:
            lines.append((line, numbers))
    return lines
