"""What an output folder holds: findings, results with their reviews, the roster and the two tables."""
