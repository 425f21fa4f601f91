"""The recipe of the bundled tissue model."""
