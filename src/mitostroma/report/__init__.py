"""The files that people and other programs read: GeoJSON, the label image and the report."""

from mitostroma.report.colors import COLORS, tissue_colors
from mitostroma.report.publishing import publish, refresh, reuse

__all__ = ["COLORS", "publish", "refresh", "reuse", "tissue_colors"]
