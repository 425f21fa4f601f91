"""Tables as spreadsheets save them, and CSV files that are safe to open in one."""

# ruff: noqa: F401
from mitostroma.inputs.tables.grid import read_numbers
from mitostroma.inputs.tables.reading import read_table
from mitostroma.inputs.tables.row import Spellings, TableRow, name_key
from mitostroma.inputs.tables.sheets import TABLE_SUFFIXES
from mitostroma.inputs.tables.text import read_text
from mitostroma.inputs.tables.writing import write_csv
