"""Reading an output folder from a program."""

from mitostroma.cohort import load_results
from mitostroma.store import Result

__all__ = ["Result", "load_results"]
