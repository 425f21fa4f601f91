"""All that depends on the bed and on no decision: the slow part of measuring, done once for each bed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely

from mitostroma import measures
from mitostroma.classes import Tissue
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.measures import Bed, Circle, StromaField
from mitostroma.measures.outlines import outline, polygons_of
from mitostroma.raster import SparseMap
from mitostroma.results.findings import Findings
from mitostroma.results.mitoses import Flags
from mitostroma.results.result import Settings
from mitostroma.results.review import Draw

MAX_SPOTS = 3
WIDER_GAP = 2  # times the bed's gap, to tell whether the stroma percentage hangs on that setting


@dataclass
class Closings:
    """The envelopes that the epithelium gives. No drawing changes them, so each is found once."""

    labels: SparseMap
    settings: Settings

    @cached_property
    def usual_um(self) -> shapely.Geometry:
        return self._closed(self.settings.bed_gap_um)

    @cached_property
    def wider_um(self) -> shapely.Geometry:
        return self._closed(WIDER_GAP * self.settings.bed_gap_um)

    def _closed(self, gap_um: float) -> shapely.Geometry:
        return measures.close_epithelium(
            self.labels, gap_um=gap_um, min_island_mm2=self.settings.bed_min_island_mm2
        )


@dataclass(frozen=True)
class Layout:
    bed: Bed
    bed_source: str
    unanalyzed_mm2: float  # of a drawn bed, outside the region that was analyzed
    blank_mm2: float  # of a drawn bed, without analyzed tissue for any reason
    stray_share: float  # of all epithelium, in islands too small for the automatic bed
    wider_stroma_percent: float | None  # of an automatic bed, were it closed over wider gaps
    stroma_field: StromaField | None
    candidates_in_bed: Flags
    # From the detector's figures alone: spots that followed each rejection would lead a review on for ever.
    circles: list[Circle]
    _outlines: dict[Circle, shapely.Geometry] = field(default_factory=dict)

    def cut_to_bed(self, circle: Circle) -> shapely.Geometry:
        if circle not in self._outlines:
            labels = self.bed.labels
            box = circle.box(labels.mpp).intersection(labels.extent)
            self._outlines[circle] = polygons_of(
                outline(labels.read(box) > 0, box, labels.mpp) & circle.shape_um
            )
        return self._outlines[circle]


def lay_out(findings: Findings, drawn: Sequence[Draw], settings: Settings, closings: Closings) -> Layout:
    labels, candidates = findings.labels, findings.candidates
    drawn_bed = shapely.union_all([draw.shape_um for draw in drawn if draw.kind == "bed"])
    whole_image = shapely.box(*labels.extent.bounds_um(labels.mpp))
    analyzed = whole_image if findings.region_um is None else findings.region_um & whole_image
    if not drawn_bed.is_empty:
        source, envelope = "drawn", drawn_bed & analyzed
    elif findings.region_um is not None:
        source, envelope = "roi", analyzed
    elif measures.area_mm2(labels) < settings.hotspot_area_mm2:
        source, envelope = "whole image", whole_image
    else:
        source, envelope = "automatic", closings.usual_um
    excluded = shapely.union_all(
        [findings.exclusions_um, *(d.shape_um for d in drawn if d.kind == "exclude")]
    )
    uncut = measures.cut_bed(labels, polygons_of(envelope))
    bed = uncut if excluded.is_empty else measures.cut_bed(labels, polygons_of(uncut.envelope_um - excluded))
    all_epithelium_mm2 = measures.area_mm2(labels, Tissue.EPITHELIUM)

    in_bed, circles = np.zeros(0, bool), []
    if candidates is not None:
        in_bed = bed.encloses(candidates.points_um)
        in_bed[in_bed] = measures.lie_on_bed_tissue(labels, candidates.points_um[in_bed])
        proposed_um = candidates.points_um[in_bed & (candidates.scores >= candidates.threshold)]
        circles = measures.find_hotspots(bed, proposed_um, settings.hotspot_area_mm2, limit=MAX_SPOTS)
    has_ratio = settings.only != "mitosis" and measures.has_enough_epithelium(
        bed.epithelium_mm2, bed.stroma_mm2
    )
    wider_stroma_percent = None
    if has_ratio and source == "automatic":
        wider_um = closings.wider_um if excluded.is_empty else closings.wider_um - excluded
        wider = measures.cut_bed(labels, polygons_of(wider_um))
        wider_stroma_percent = measures.stroma_percent(wider.epithelium_mm2, wider.stroma_mm2)
    return Layout(
        bed=bed,
        bed_source=source,
        unanalyzed_mm2=((drawn_bed & whole_image) - analyzed).area / UM2_PER_MM2,
        blank_mm2=measures.blank_mm2(labels, drawn_bed & whole_image),
        stray_share=1 - uncut.epithelium_mm2 / all_epithelium_mm2 if all_epithelium_mm2 else 0,
        wider_stroma_percent=wider_stroma_percent,
        stroma_field=measures.find_stroma_field(labels, bed) if has_ratio else None,
        candidates_in_bed=in_bed,
        circles=circles,
    )
