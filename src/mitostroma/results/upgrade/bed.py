"""The findings of formats 1 and 2 with their automatic bed, which must never change: readers have signed it.

It shares its geometry with today's bed. `tests/store/test_old_beds.py` fails if a change there moves it.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measure.bed import area_mm2, bounding_box, close_islands
from mitostroma.measure.findings import Findings
from mitostroma.measure.layout import corrected_seeds
from mitostroma.measure.outlines import outline, polygons_of
from mitostroma.measure.tumor_cells import LesionRegion
from mitostroma.raster import CHUNK_PX, SparseMap
from mitostroma.results.arrays import findings_from, unpack
from mitostroma.results.result import Result

CELL_PX = 4  # the closing works on cells of 4 × 4 label pixels
MIN_SEED_PX = 4  # of a cell's 16
WIDEST_BAY = {500.0: 3.0, 1000.0: 8.0}  # the closing disc's width, in gaps
MIN_ISLAND_MM2 = 0.1
MIN_EPITHELIUM_SHARE = 0.05


def settled_findings(packed: bytes, result: Result, *, gap_um: float) -> Findings:
    """A sign-off names `findings.npz` by its hash, so that file is never rewritten."""
    arrays, errors = unpack(packed), result.run.detector_errors
    for starts, layer in (("points_um|scores|outline", "candidates"), ("probability", "epithelium")):
        arrays |= {f"{layer}_{name}": values for name, values in arrays.items() if re.match(starts, name)}
    header = {"why_no_candidates": "not_searched", "is_unfamiliar": False} | json.loads(str(arrays["header"]))
    found = findings_from(arrays, header | {"errors": errors and dict(errors)})
    is_small = area_mm2(found.labels) < result.run.settings.hotspot_area_mm2
    bed = ClosedBed(
        source="whole image" if is_small else "automatic",
        labels=found.labels,
        invasive=found.lesions.invasive if found.lesions else found.labels,
        holds_invasive=bool(header.get("holds_invasive", True)),
        gap_um=gap_um,
    )
    return replace(found, settled_bed=bed)


def holds_tumor(epithelium_mm2: float, stroma_mm2: float) -> bool:
    share = epithelium_mm2 and epithelium_mm2 / (epithelium_mm2 + stroma_mm2)
    return round(share, 9) >= MIN_EPITHELIUM_SHARE


@dataclass(frozen=True)
class ClosedBed:
    """A `SettledBed`: the invasive epithelium closed over gaps, or the whole of a small image."""

    source: Literal["automatic", "whole image"]
    labels: SparseMap
    invasive: SparseMap
    holds_invasive: bool
    gap_um: float

    holds_tumor = staticmethod(holds_tumor)

    def envelope(self, regions: Sequence[LesionRegion], *, is_corrected: bool) -> shapely.Geometry:
        put_in = shapely.union_all([region.shape_um for region in regions if region.kind.is_bed])
        if not self.holds_invasive and put_in.is_empty:
            return shapely.Polygon()
        if self.source == "whole image":
            return shapely.box(*self.labels.extent.bounds_um(self.labels.mpp))
        seeds = corrected_seeds(self.invasive, self.labels, regions) if is_corrected else self.invasive
        closed = _closed(seeds, self.gap_um)
        return closed if put_in.is_empty else polygons_of(closed | put_in)


def _closed(labels: SparseMap, gap_um: float) -> shapely.Geometry:
    cell_um = CELL_PX * labels.mpp
    link = gap_um / 2 / cell_um + 0.5
    radius = link * float(np.interp(gap_um, list(WIDEST_BAY), list(WIDEST_BAY.values())))
    outlines = [
        outline(close_islands(seeds, link, radius), group, cell_um)
        for group, seeds in _seed_groups(labels, margin=math.ceil(link) + 1)
    ]
    parts = shapely.get_parts(polygons_of(shapely.union_all(outlines)))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) >= MIN_ISLAND_MM2 * UM2_PER_MM2]))


def _seed_groups(labels: SparseMap, *, margin: int) -> Iterator[tuple[PixelBox, NDArray[np.bool_]]]:
    """Yield the cells that hold epithelium, in groups too far apart to touch, so that glass costs nothing."""
    side = CHUNK_PX // CELL_PX
    seeds = {}
    for box, chunk in labels.chunks.items():
        epithelium = (chunk == Tissue.EPITHELIUM.value) * np.uint8(CELL_PX**2)
        cells = cv2.resize(epithelium, (side, side), interpolation=cv2.INTER_AREA) >= MIN_SEED_PX
        if cells.any():
            seeds[PixelBox(box.x // CELL_PX, box.y // CELL_PX, side, side)] = cells
    reaches = shapely.union_all([shapely.box(*box.grown(margin).bounds_um(1)) for box in seeds])
    for reach in shapely.get_parts(reaches):
        members = [box for box in seeds if shapely.contains_xy(reach, box.x, box.y)]
        outer = bounding_box(members).grown(margin)
        dense = np.zeros((outer.height, outer.width), bool)
        for box in members:
            dense[box.relative_to(outer).slices] = seeds[box]
        yield outer, dense
