"""The files that people and other programs read: GeoJSON, the label image and the report."""

from mitostroma.report.colors import COLORS, tissue_colors
from mitostroma.report.pictures import CROP_UM, figure_crop, figure_crops
from mitostroma.report.publishing import publish, refresh, reuse

__all__ = ["COLORS", "CROP_UM", "figure_crop", "figure_crops", "publish", "refresh", "reuse", "tissue_colors"]
