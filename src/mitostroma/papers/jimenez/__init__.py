"""The two detectors of Jiménez and Racoceanu (Front Bioeng Biotechnol 2019), and their preprocessing."""

from mitostroma.papers.jimenez.candidates import blue_ratio, candidate_mask, find_candidates
from mitostroma.papers.jimenez.color import ColorStatistics, color_statistics, reinhard_normalize

__all__ = [
    "ColorStatistics",
    "blue_ratio",
    "candidate_mask",
    "color_statistics",
    "find_candidates",
    "reinhard_normalize",
]
