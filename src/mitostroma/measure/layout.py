"""All that depends on the bed and on no decision: the slow part of measuring, done once for each bed."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import shapely
from pydantic import Field

from mitostroma.classes import Lesion
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.measure.bed import GAP_UM, Bed, blank_mm2, close_epithelium, cut_bed, lie_on_bed_tissue
from mitostroma.measure.cell_counts import count_cells
from mitostroma.measure.findings import Findings
from mitostroma.measure.grid import Circle
from mitostroma.measure.hotspot import SpotFinder
from mitostroma.measure.outlines import polygons_of
from mitostroma.measure.stroma_field import ALL_SIDES, FIXED_QUADRANTS, find_stroma_field
from mitostroma.measure.tumor_cells import LesionRegion, find_lesions
from mitostroma.raster import SparseMap
from mitostroma.review.log import Draw
from mitostroma.strict import Strict

MAX_SPOTS = 3
RIM_UM = 24.0  # the edge of a nest, or a dividing cell on it, may lie this far outside the automatic outline
LEAST_UNSEARCHED_MM2 = 0.001  # less is a sliver between two outlines

Corrections = tuple[LesionRegion, ...]  # the reader's, in order
Closing = Callable[[Corrections], shapely.Geometry]


class Settings(Strict):
    only: Literal["tissue", "mitosis"] | None = None
    hotspot_area_mm2: float = Field(2.0, gt=0)
    bed_gap_um: float = Field(GAP_UM, ge=0)


class Layout:
    def __init__(
        self, findings: Findings, settings: Settings, closing: Closing, drawn: Sequence[Draw]
    ) -> None:
        """`closing` is `close_invasive`, which the caller may remember: no exclusion changes it."""
        self.findings, self.settings, self.drawn = findings, settings, drawn
        labels, settled = findings.labels, findings.settled_bed
        kinds = {row.key: row for row in Lesion.rows()}
        corrections = tuple(LesionRegion(kinds[d.kind], d.shape_um) for d in drawn if d.kind in kinds)
        regions = _painted(findings, corrections)
        drawn_bed = shapely.union_all([draw.shape_um for draw in drawn if draw.kind == "bed"])
        drawn_out = [draw.shape_um for draw in drawn if draw.kind == "exclude"]
        excluded = shapely.union_all([findings.exclusions_um, *drawn_out])
        whole_image = shapely.box(*labels.extent.bounds_um(labels.mpp))
        analyzed = whole_image if findings.region_um is None else findings.region_um & whole_image

        # A user's own bed is taken as given: only the reader's corrections are cut from it.
        is_own = not drawn_bed.is_empty or findings.region_um is not None
        left_out = _union(_painted(None, corrections) if is_own else regions, is_bed=False)
        if not drawn_bed.is_empty:
            self.bed_source, envelope = "drawn", drawn_bed & analyzed
        elif is_own:
            self.bed_source, envelope = "roi", analyzed
        else:
            self.bed_source, envelope = settled.source if settled else "automatic", closing(corrections)
        has_rim = not (is_own or settled)
        reach = _without(envelope.buffer(RIM_UM, quad_segs=1), left_out, excluded) if has_rim else None
        self.bed = bed = cut_bed(labels, _without(polygons_of(envelope), left_out, excluded), reach)
        self.has_tumor = bed.area_mm2 > 0
        if settled and drawn_bed.is_empty:  # a reader's drawing is taken as given there too
            self.has_tumor = settled.holds_tumor(bed.epithelium_mm2, bed.stroma_mm2)

        # In situ and benign, by the model and the reader. Their areas are empty if nobody judged that.
        self.lesions = lesions = [region for region in regions if not region.kind.is_bed]
        judged = _without(polygons_of(envelope) if is_own else whole_image, excluded)
        self.lesion_mm2 = {
            kind: _bed_classes_mm2(labels, [r for r in lesions if r.kind == kind], judged)
            for kind in Lesion.rows()
            if not kind.is_bed and (findings.lesions or corrections)
        }
        # The part of those areas which lies in a user's own bed.
        self.suspected_mm2 = _bed_classes_mm2(labels, lesions, bed.envelope_um) if is_own else 0
        # Of a drawn bed: outside the region that was analyzed, and without analyzed tissue for any reason.
        self.unanalyzed_mm2 = ((drawn_bed & whole_image) - analyzed).area / UM2_PER_MM2
        self.blank_mm2 = blank_mm2(labels, drawn_bed & whole_image)

        self._place_candidates()
        self.has_ratio = self.has_tumor and settings.only != "mitosis"
        sides = FIXED_QUADRANTS if settled else ALL_SIDES
        self.stroma_field = find_stroma_field(labels, bed, sides) if self.has_ratio else None
        self.cells = self._cells_in(bed)
        self.counted_cells = self.cells if self.counted is bed else self._cells_in(self.counted)

    def _place_candidates(self) -> None:
        findings, candidates, bed = self.findings, self.findings.candidates, self.bed
        self.unsearched_um = _unsearched(findings, bed)  # where the detector has not looked yet
        # The bed less what is too soft for the detector; None where there is no count.
        self.counted = _sharp_part(bed, findings.too_soft) if candidates and not self.unsearched_um else None
        self.finder = SpotFinder(self.counted or bed, self.settings.hotspot_area_mm2)
        self.circles: list[Circle] = []  # the hot spots of the detected mitoses, which no verdict moves
        self.candidates_in_bed = np.zeros(0, bool)
        if candidates:
            points_um = candidates.points_um
            self.candidates_in_bed = in_bed = bed.encloses(points_um)
            in_bed[in_bed] = lie_on_bed_tissue(findings.labels, points_um[in_bed])
            if findings.too_soft:
                in_bed &= findings.too_soft.at(points_um) == 0
            if self.counted:
                detected_um = points_um[in_bed & candidates.is_detected]
                self.circles = self.finder.busiest(detected_um, limit=MAX_SPOTS)

    def _cells_in(self, part: Bed | None) -> dict[str, int]:
        if not (part and (cells := self.findings.cells)):
            return {}
        return count_cells(cells, self.findings.cells_by_chunk, self.findings.labels, part.labels)


def close_invasive(findings: Findings, settings: Settings, corrections: Corrections) -> shapely.Geometry:
    """Return the automatic envelope, with the reader's corrections."""
    labels, regions = findings.labels, _painted(findings, corrections)
    if findings.settled_bed:
        return findings.settled_bed.envelope(regions, is_corrected=bool(corrections))
    put_in = _union(regions, is_bed=True)
    if findings.is_unfamiliar:
        return polygons_of(put_in)
    seeds = (findings.lesions or find_lesions(labels, findings.cells)[0]).invasive
    if corrections:
        seeds = corrected_seeds(seeds, labels, regions)
    closed = close_epithelium(seeds, labels, gap_um=settings.bed_gap_um)
    return closed if put_in.is_empty else polygons_of(closed | put_in)


def corrected_seeds(seeds: SparseMap, labels: SparseMap, regions: Sequence[LesionRegion]) -> SparseMap:
    """Take the seeds from the regions that are no bed, and make all tissue of the others a seed."""
    whole_image = shapely.box(*labels.extent.bounds_um(labels.mpp))
    seeds = cut_bed(seeds, _without(whole_image, _union(regions, is_bed=False))).labels
    for box, chunk in cut_bed(labels, _union(regions, is_bed=True)).labels.chunks.items():
        seeds.write(box, np.where(chunk, chunk, seeds.read(box)))
    return seeds


def _unsearched(findings: Findings, bed: Bed) -> shapely.Geometry | None:
    if findings.searched_um is None:
        return None
    rest_um = _without(bed.reach_um or bed.envelope_um, findings.searched_um)
    return rest_um if cut_bed(findings.labels, rest_um).area_mm2 >= LEAST_UNSEARCHED_MM2 else None


def _sharp_part(bed: Bed, too_soft: SparseMap | None) -> Bed | None:
    if too_soft and too_soft.chunks:
        sharp = SparseMap(bed.labels.mpp, bed.labels.extent)
        for box, chunk in bed.labels.chunks.items():
            sharp.write(box, chunk * (too_soft.read(box) == 0))
        bed = Bed(sharp, bed.envelope_um, bed.reach_um)
    return bed if bed.area_mm2 else None


def _painted(findings: Findings | None, corrections: Corrections) -> list[LesionRegion]:
    """Return the model's regions with each correction painted over what was there."""
    regions = list(findings.lesions.regions) if findings and findings.lesions else []
    for correction in corrections:
        rests = ((region.kind, region.shape_um - correction.shape_um) for region in regions)
        # A region that is clicked comes back a little simplified, which leaves slivers.
        regions = [LesionRegion(kind, rest) for kind, rest in rests if not rest.buffer(-4).is_empty]
        regions.append(correction)
    return regions


def _union(regions: Sequence[LesionRegion], *, is_bed: bool) -> shapely.Geometry:
    return shapely.union_all([region.shape_um for region in regions if region.kind.is_bed == is_bed])


def _without(shape_um: shapely.Geometry, *cuts_um: shapely.Geometry) -> shapely.Geometry:
    cut_um = shapely.union_all(cuts_um)
    return shape_um if cut_um.is_empty else polygons_of(shape_um - cut_um)


def _bed_classes_mm2(labels: SparseMap, regions: list[LesionRegion], within_um: shapely.Geometry) -> float:
    shape_um = polygons_of(_union(regions, is_bed=False) & within_um)
    return 0.0 if shape_um.is_empty else cut_bed(labels, shape_um).area_mm2
