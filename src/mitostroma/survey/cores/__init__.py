"""Tissue microarrays, whose cores come from different patients and must never be taken for one another."""

import shapely

from mitostroma.survey.cores.maps import TmaMap, read_map
from mitostroma.survey.cores.picture import draw_array
from mitostroma.survey.cores.placing import Core, _without_map, place_cores
from mitostroma.survey.mask import Survey

__all__ = ["Core", "TmaMap", "draw_array", "place_cores", "read_map"]


def find_cores(survey: Survey) -> dict[str, shapely.Geometry]:
    return {core.name: core.outline_um for core in _without_map(survey)}
