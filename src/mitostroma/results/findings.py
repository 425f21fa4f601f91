"""What the engine found on a slide, before any threshold, bed or review applies."""

from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.geometry import Points
from mitostroma.raster import SparseMap


@dataclass(frozen=True)
class Candidates:
    """Every possible mitosis above the floor, with near neighbours already merged into one figure."""

    points_um: Points
    scores: NDArray[np.float32]
    outlines_um: list[Points] | None
    threshold: float
    false_positives_per_mm2: float | None


@dataclass(frozen=True)
class Findings:
    labels: SparseMap  # `Tissue` values at LABEL_MPP over all analyzed tissue
    candidates: Candidates | None  # None where mitoses were not searched for
    region_um: shapely.Geometry | None = None  # the user's region: nothing outside it was analyzed
    exclusions_um: shapely.Geometry | None = None  # the user's shapes to cut from the bed
    excluded_mm2: dict[str, float] = field(default_factory=dict)  # by reason: ink, blur, unreadable
    # From a patch classifier only: 0 not analyzed, else 1 + round(254 · probability of epithelium).
    epithelium_probability: SparseMap | None = None
    notes: tuple[str, ...] = ()
