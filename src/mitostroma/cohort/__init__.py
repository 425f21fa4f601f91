"""All results of an output folder together: the two tables, the cases, and who leaves them."""

from mitostroma.cohort.cases import case_rows
from mitostroma.cohort.removal import remove_case, rows_of_case
from mitostroma.cohort.tables import load_results, readers, rebuild_tables

__all__ = [
    "case_rows",
    "load_results",
    "readers",
    "rebuild_tables",
    "remove_case",
    "rows_of_case",
]
