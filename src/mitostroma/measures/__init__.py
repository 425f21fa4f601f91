"""The tumor bed, the stroma figures, the hot spot and the score, as pure functions."""

from mitostroma.measures.bed import (
    GAP_UM,
    Bed,
    area_mm2,
    blank_mm2,
    close_epithelium,
    cut_bed,
    lie_on_bed_tissue,
)
from mitostroma.measures.cell_counts import CellCounts, count_cells
from mitostroma.measures.evidence import ScoreEstimate, ScoreEvidence, estimate_score, gather_evidence
from mitostroma.measures.grid import Circle
from mitostroma.measures.hotspot import find_hotspots, grow_circle
from mitostroma.measures.near_misses import choose_near_misses
from mitostroma.measures.score import (
    Cutoffs,
    distance_to_cutoffs,
    highest_counts,
    mitotic_score,
    nottingham_grade,
    stroma_percent,
)
from mitostroma.measures.stroma_field import StromaField, find_stroma_field
from mitostroma.measures.tumor_cells import LesionRegion, Lesions, find_lesions, is_unfamiliar

__all__ = [
    "GAP_UM",
    "Bed",
    "CellCounts",
    "Circle",
    "Cutoffs",
    "LesionRegion",
    "Lesions",
    "ScoreEstimate",
    "ScoreEvidence",
    "StromaField",
    "area_mm2",
    "blank_mm2",
    "choose_near_misses",
    "close_epithelium",
    "count_cells",
    "cut_bed",
    "distance_to_cutoffs",
    "estimate_score",
    "find_hotspots",
    "find_lesions",
    "find_stroma_field",
    "gather_evidence",
    "grow_circle",
    "highest_counts",
    "is_unfamiliar",
    "lie_on_bed_tissue",
    "mitotic_score",
    "nottingham_grade",
    "stroma_percent",
]
