"""Review in the browser."""

from mitostroma.viewer.server import serve

__all__ = ["serve"]
