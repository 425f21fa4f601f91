"""The files that people and other programs read: GeoJSON, the label image and the report."""

from mitostroma.report.colors import COLORS
from mitostroma.report.exports import publish, refresh

__all__ = ["COLORS", "publish", "refresh"]
