"""Errors that users can act on. Each message names the file, the cause and the remedy."""

import os
from pathlib import Path


class MitostromaError(Exception):
    """The base of every error that is shown to users without a traceback."""


class UsageError(MitostromaError):
    """The call itself is wrong, so nothing was attempted."""


class InputError(MitostromaError):
    """A slide, annotation, list or manifest cannot be used."""


class OutOfRange(InputError):
    """No model can be run on such an image. `reason` is the word for it in the tables."""

    def __init__(self, message: str, reason: str = "failed") -> None:
        super().__init__(message)
        self.reason = reason


class ModelError(MitostromaError):
    """A model is missing, damaged, newer than this program or made for another task."""


def checked_path(given: object) -> Path:
    """In a notebook, pixels are easily given in place of a slide's path."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(
            f"An input must be a file's path, not {type(given).__name__}. Save an array or an image first, "
            "as with PIL.Image.fromarray(array).save('field.png'), and give that path with its scale as mpp."
        )
    return Path(given)
