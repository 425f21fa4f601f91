"""What an output folder holds: findings, results with their reviews, the roster and the two tables."""

from mitostroma.results.tables import load_results as load_results
