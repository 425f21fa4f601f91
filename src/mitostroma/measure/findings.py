"""What the models found in one region of a slide, before any threshold, bed or review applies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Cell
from mitostroma.geometry import PixelBox
from mitostroma.measure.columns import Reason
from mitostroma.measure.tumor_cells import LesionRegion, Lesions
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.points import PointTable
from mitostroma.raster import SparseMap


@dataclass(frozen=True)
class Candidates(PointTable):
    """Every possible mitosis above the floor, with near neighbours already merged into one.

    Its class is that of the cells around it, and only those among epithelial cells count by themselves.
    """

    threshold: float
    errors: DetectorErrors | None

    @property
    def is_detected(self) -> NDArray[np.bool_]:
        is_strong = self.scores >= self.threshold
        return is_strong if self.classes is None else is_strong & (self.classes == Cell.EPITHELIAL)


class SettledBed(Protocol):
    """The bed rule of the release that stored an analysis. It takes the place of today's for that one."""

    @property
    def source(self) -> str: ...

    def envelope(self, regions: Sequence[LesionRegion], *, is_corrected: bool) -> shapely.Geometry:
        """Return the automatic envelope.

        `regions` are the lesion model's, with the reader's corrections painted over them if `is_corrected`.
        """

    def holds_tumor(self, epithelium_mm2: float, stroma_mm2: float) -> bool: ...


@dataclass(frozen=True)
class Findings:
    labels: SparseMap  # `Tissue` values at LABEL_MPP over all analyzed tissue
    candidates: Candidates | None  # None where mitoses were not searched for
    lesions: Lesions | None = None  # None where no lesion model ran: then all epithelium counts
    region_um: shapely.Geometry | None = None  # the user's region: nothing outside it is in the findings
    exclusions_um: shapely.Geometry | None = None  # the user's shapes to cut from the bed
    excluded_mm2: dict[str, float] = field(default_factory=dict)  # by reason: ink, blur, unreadable
    why_no_candidates: Reason = "not_searched"
    notes: tuple[str, ...] = ()
    # See `raster.as_bytes`. Only a patch classifier's are stored.
    epithelium_probability: SparseMap | None = None
    cells: PointTable | None = None  # every nucleus; None where the tissue model or the scan gives none
    is_unfamiliar: bool = False  # the models cannot read it, so it has no automatic bed
    settled_bed: SettledBed | None = None
    searched_um: shapely.Geometry | None = None  # where the detector has looked, unless that is everywhere
    too_soft: SparseMap | None = None  # 1 where it looked, and the focus is too soft for it

    def with_further(self, further: "Findings") -> "Findings":
        """Add what the detector found later on, in other tissue."""
        assert self.candidates is not None
        assert further.candidates is not None
        joined = PointTable.joined([self.candidates, further.candidates])
        too_soft = SparseMap(self.labels.mpp, self.labels.extent)
        for each in filter(None, (self.too_soft, further.too_soft)):
            for box, chunk in each.chunks.items():
                too_soft.write(box, chunk | too_soft.read(box))
        return replace(
            self,
            candidates=replace(self.candidates, **vars(joined)),
            searched_um=shapely.union(self.searched_um, further.searched_um),
            too_soft=too_soft,
        )

    @cached_property
    def cells_by_chunk(self) -> dict[PixelBox, NDArray[np.intp]]:
        """The rows of `cells` in each chunk of `labels`, so that a bed or a tile costs only its own."""
        return self.labels.rows_by_chunk(self.cells.points_um) if self.cells else {}
