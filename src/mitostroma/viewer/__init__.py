"""Review in the browser."""

from mitostroma.viewer.reading import Reading
from mitostroma.viewer.server import serve

__all__ = ["Reading", "serve"]
