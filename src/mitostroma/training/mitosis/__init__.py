"""The recipe of the bundled mitosis model."""
