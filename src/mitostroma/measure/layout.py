"""All that depends on the bed and on no decision: the slow part of measuring, done once for each bed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import shapely
from pydantic import Field

from mitostroma.classes import Lesion, Tissue
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.measure.bed import (
    GAP_UM,
    RIM_UM,
    Bed,
    area_mm2,
    blank_mm2,
    close_epithelium,
    cut_bed,
    lie_on_bed_tissue,
)
from mitostroma.measure.cell_counts import CellCounts, count_cells
from mitostroma.measure.findings import Findings
from mitostroma.measure.grid import Circle
from mitostroma.measure.hotspot import SpotFinder
from mitostroma.measure.mitoses import Flags
from mitostroma.measure.outlines import polygons_of
from mitostroma.measure.stroma_field import ALL_SIDES, FIXED_QUADRANTS, StromaField, find_stroma_field
from mitostroma.measure.tumor_cells import LesionRegion, find_lesions
from mitostroma.raster import SparseMap
from mitostroma.review.log import Draw
from mitostroma.strict import Strict

MAX_SPOTS = 3
LEAST_UNSEARCHED_MM2 = 0.001  # less is a sliver between two outlines

Corrections = tuple[LesionRegion, ...]  # the reader's, in order


class Settings(Strict):
    only: Literal["tissue", "mitosis"] | None = None
    hotspot_area_mm2: float = Field(2.0, gt=0)
    bed_gap_um: float = Field(GAP_UM, ge=0)


@dataclass(frozen=True)
class Layout:
    bed: Bed
    bed_source: str
    has_tumor: bool
    lesions: list[LesionRegion]  # in situ and benign, by the model and the reader
    lesion_mm2: dict[Lesion, float]  # of epithelium and stroma; empty if nobody judged that
    suspected_mm2: float  # the part of that which lies in a user's own bed
    unanalyzed_mm2: float  # of a drawn bed, outside the region that was analyzed
    blank_mm2: float  # of a drawn bed, without analyzed tissue for any reason
    stroma_field: StromaField | None
    cells: CellCounts | None
    unsearched_um: shapely.Geometry | None  # a part of the bed in which the detector has not looked yet
    counted: Bed | None  # the bed less what is too soft for the detector; None where there is no count
    counted_cells: CellCounts | None
    candidates_in_bed: Flags
    finder: SpotFinder  # in `counted`
    circles: list[Circle]  # the hot spots of the detected mitoses, which no verdict moves


def lay_out(
    findings: Findings,
    settings: Settings,
    closing: Callable[[Corrections], shapely.Geometry],
    drawn: Sequence[Draw],
) -> Layout:
    """`closing` is `close_invasive`, which the caller may remember: no exclusion changes it."""
    labels, candidates, cells = findings.labels, findings.candidates, findings.cells
    kinds = {row.key: row for row in Lesion.rows()}
    corrections = tuple(LesionRegion(kinds[draw.kind], draw.shape_um) for draw in drawn if draw.kind in kinds)
    regions = _painted(findings, corrections)
    drawn_bed = shapely.union_all([draw.shape_um for draw in drawn if draw.kind == "bed"])
    whole_image = shapely.box(*labels.extent.bounds_um(labels.mpp))
    analyzed = whole_image if findings.region_um is None else findings.region_um & whole_image
    excluded = shapely.union_all(
        [findings.exclusions_um, *(d.shape_um for d in drawn if d.kind == "exclude")]
    )

    # A user's own bed is taken as given: only the reader's corrections are cut from it.
    is_own = not drawn_bed.is_empty or findings.region_um is not None
    left_out = _union(_painted(None, corrections) if is_own else regions, is_bed=False)
    if not drawn_bed.is_empty:
        source, envelope = "drawn", drawn_bed & analyzed
    elif is_own:
        source, envelope = "roi", analyzed
    else:
        source, envelope = (
            findings.settled_bed.source if findings.settled_bed else "automatic",
            closing(corrections),
        )
    has_rim = not (is_own or findings.settled_bed)
    reach = _without(envelope.buffer(RIM_UM, quad_segs=1), left_out, excluded) if has_rim else None
    bed = cut_bed(labels, _without(polygons_of(envelope), left_out, excluded), reach)

    lesions = [region for region in regions if not region.kind.is_bed]
    judged = _without(polygons_of(envelope) if is_own else whole_image, excluded)
    lesion_mm2 = {
        kind: _bed_classes_mm2(findings, [r for r in lesions if r.kind == kind], judged)
        for kind in Lesion.rows()
        if not kind.is_bed and (findings.lesions or corrections)
    }
    in_bed, circles, unsearched_um = np.zeros(0, bool), [], _unsearched(findings, bed)
    counted = None if candidates is None or unsearched_um else _sharp_part(bed, findings.too_soft)
    finder = SpotFinder(counted or bed, settings.hotspot_area_mm2)
    if candidates is not None:
        in_bed = bed.encloses(candidates.points_um)
        in_bed[in_bed] = lie_on_bed_tissue(labels, candidates.points_um[in_bed])
        if findings.too_soft:
            in_bed &= findings.too_soft.at(candidates.points_um) == 0
        if counted:
            circles = finder.busiest(candidates.points_um[in_bed & candidates.is_detected], limit=MAX_SPOTS)
    has_tumor, sides = bed.area_mm2 > 0, FIXED_QUADRANTS if findings.settled_bed else ALL_SIDES
    if findings.settled_bed and drawn_bed.is_empty:  # a reader's drawing is taken as given there too
        has_tumor = findings.settled_bed.holds_tumor(bed.epithelium_mm2, bed.stroma_mm2)
    has_ratio = has_tumor and settings.only != "mitosis"

    def cells_in(part: Bed | None) -> CellCounts | None:
        return count_cells(cells, findings.cells_by_chunk, labels, part.labels) if cells and part else None

    all_cells = cells_in(bed)
    return Layout(
        bed=bed,
        bed_source=source,
        has_tumor=has_tumor,
        lesions=lesions,
        lesion_mm2=lesion_mm2,
        suspected_mm2=_bed_classes_mm2(findings, lesions, bed.envelope_um) if is_own else 0,
        unanalyzed_mm2=((drawn_bed & whole_image) - analyzed).area / UM2_PER_MM2,
        blank_mm2=blank_mm2(labels, drawn_bed & whole_image),
        stroma_field=find_stroma_field(labels, bed, sides) if has_ratio else None,
        cells=all_cells,
        unsearched_um=unsearched_um,
        counted=counted,
        counted_cells=all_cells if counted is bed else cells_in(counted),
        candidates_in_bed=in_bed,
        finder=finder,
        circles=circles,
    )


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
        bed = replace(
            bed,
            labels=sharp,
            epithelium_mm2=area_mm2(sharp, Tissue.EPITHELIUM),
            stroma_mm2=area_mm2(sharp, Tissue.STROMA),
        )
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


def _bed_classes_mm2(
    findings: Findings, regions: Sequence[LesionRegion], within_um: shapely.Geometry
) -> float:
    shape_um = polygons_of(_union(regions, is_bed=False) & within_um)
    return 0.0 if shape_um.is_empty else cut_bed(findings.labels, shape_um).area_mm2
