"""What an output folder holds: findings, results with their reviews, the roster and the two tables."""

from mitostroma.results.result import Result
from mitostroma.results.tables import load_results

__all__ = ["Result", "load_results"]
