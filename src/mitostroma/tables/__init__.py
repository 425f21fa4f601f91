"""Tables as spreadsheets save them, and CSV files that are safe to open in one."""

from mitostroma.tables.numbers import read_numbers
from mitostroma.tables.paths import Spellings, name_key
from mitostroma.tables.reading import TABLE_SUFFIXES, read_table
from mitostroma.tables.row import Row
from mitostroma.tables.text import read_text
from mitostroma.tables.writing import write_csv

__all__ = [
    "TABLE_SUFFIXES",
    "Row",
    "Spellings",
    "name_key",
    "read_numbers",
    "read_table",
    "read_text",
    "write_csv",
]
