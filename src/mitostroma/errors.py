"""Errors that users can act on. Each message names the file, the cause and the remedy."""


class MitostromaError(Exception):
    """The base of every error that is shown to users without a traceback."""


class UsageError(MitostromaError):
    """The call itself is wrong, so nothing was attempted."""


class InputError(MitostromaError):
    """A slide, annotation, list or manifest cannot be used."""


class TooCoarse(InputError):
    """No model can be run at the image's scale."""


class TooSmall(InputError):
    """The image is smaller than a nucleus."""


class ModelError(MitostromaError):
    """A model is missing, damaged, newer than this program or made for another task."""
