"""Tables as spreadsheets save them, and CSV files that are safe to open in one."""

from mitostroma.inputs.tables.grid import read_numbers
from mitostroma.inputs.tables.paths import Spellings, name_key
from mitostroma.inputs.tables.reading import read_table
from mitostroma.inputs.tables.row import TableRow
from mitostroma.inputs.tables.sheets import TABLE_SUFFIXES
from mitostroma.inputs.tables.text import read_text
from mitostroma.inputs.tables.writing import write_csv

__all__ = [
    "TABLE_SUFFIXES",
    "Spellings",
    "TableRow",
    "name_key",
    "read_numbers",
    "read_table",
    "read_text",
    "write_csv",
]
