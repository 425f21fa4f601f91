"""The recipe of the bundled lesion model."""
