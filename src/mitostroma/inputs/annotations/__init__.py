"""Shapes drawn in QuPath, ASAP or ImageScope, and the regions to analyze that they define."""

from mitostroma.inputs.annotations.matching import match_by_name
from mitostroma.inputs.annotations.reading import ANNOTATION_SUFFIXES, read_annotations, read_cores
from mitostroma.inputs.annotations.regions import Region, select_regions
from mitostroma.inputs.annotations.shapes import Annotation, DrawnCore

__all__ = [
    "ANNOTATION_SUFFIXES",
    "Annotation",
    "DrawnCore",
    "Region",
    "match_by_name",
    "read_annotations",
    "read_cores",
    "select_regions",
]
