"""Tissue microarrays, whose cores come from different patients and must never be taken for one another."""

from mitostroma.survey.cores.maps import TmaMap, read_map
from mitostroma.survey.cores.picture import draw_array
from mitostroma.survey.cores.placing import Core, place_cores

__all__ = ["Core", "TmaMap", "draw_array", "place_cores", "read_map"]
