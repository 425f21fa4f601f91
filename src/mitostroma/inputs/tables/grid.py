"""Tables without a header: a grid in which a cell's place is what matters, and lines of numbers."""

from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.tables.row import parse_number
from mitostroma.inputs.tables.sheets import NO_VALUE, SPREADSHEET_ERROR, Fit, read_sheet

Cell = tuple[int, int]  # row and column, from 0
Grid = dict[Cell, str]  # the cells that hold anything; a dash or NA is ""


def letters(index: int) -> str:
    """A to Z, then AA."""
    return (letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def cell_error(path: Path, cell: Cell, cause: str) -> InputError:
    row, column = cell
    place = f"{letters(column)}{row + 1} (row {row + 1}, column {column + 1})"
    return InputError(f"{path}, cell {place}: {cause}")


def read_grid(path: Path, *, max_cells: int) -> Grid:
    grid: Grid = {}
    for row, (_, cells) in enumerate(read_sheet(path, _fit, "a grid")[0]):
        grid |= {(row, column): text for column, text in enumerate(cells) if text}
        if len(grid) > max_cells:
            raise InputError(
                f"{path}: too many cells; the limit is {max_cells:,}. Check that it is the right file."
            )
    for cell, text in grid.items():
        if SPREADSHEET_ERROR.fullmatch(text):
            cause = f"it is {text}: its formula gave no value. Correct it and save again."
            raise cell_error(path, cell, cause)
    return {cell: "" if text.lower() in NO_VALUE else text for cell, text in grid.items()}


def read_numbers(path: Path) -> list[tuple[int, list[float]]]:
    """Return the numbers of each line that has any, with its number, as the public mitosis sets have them."""
    records, decimal_mark = read_sheet(path, _fit, "numbers")
    lines = []
    for line, cells in records:
        while cells and not cells[-1]:
            cells.pop()
        try:
            lines.append((line, [parse_number(cell, decimal_mark) for cell in cells]))
        except ValueError as error:
            raise InputError(
                f"{path}, line {line}: only numbers belong here, but a cell is {error}"
            ) from error
    return [(line, numbers) for line, numbers in lines if numbers]


def _fit(lines: list[list[str]]) -> Fit:
    """A sheet with one column holds notes, and the right delimiter divides the most lines."""
    columns = {at for cells in lines for at, text in enumerate(cells) if text}
    return len(columns) > 1, sum(len(cells) > 1 for cells in lines), len(columns)
