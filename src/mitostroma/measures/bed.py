"""The tumor bed: the epithelium and stroma inside an envelope."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measures.outlines import Stencil, outline, polygons_of
from mitostroma.raster import CHUNK_PX, SparseMap

GAP_UM = 1000.0  # of the automatic bed: nests of up to 500 µm in 85 % stroma lie this far apart
CELL_PX = 4  # the closing works on cells of 4 × 4 label pixels
MIN_SEED_PX = 4  # of a cell's 16: about one nucleus, so that a stray pixel closes no gap
# Irregularly scattered nests leave wider bays between them by chance: at each gap, up to this many times it.
# The fewer and larger the nests, the deeper these bays cut into the tumor.
WIDEST_BAY = {500.0: 3.0, GAP_UM: 8.0}
SURROUNDINGS_UM = 20.0


@dataclass(frozen=True)
class Bed:
    labels: SparseMap  # epithelium and stroma; zero outside the bed
    envelope_um: shapely.Geometry
    epithelium_mm2: float
    stroma_mm2: float

    @property
    def area_mm2(self) -> float:
        return round(self.epithelium_mm2 + self.stroma_mm2, 6)

    @cached_property
    def sha256(self) -> str:
        return map_sha256(self.labels)

    def encloses(self, points_um: Points) -> NDArray[np.bool_]:
        return shapely.intersects_xy(self.envelope_um, points_um[:, 0], points_um[:, 1])


def map_sha256(labels: SparseMap) -> str:
    digest = hashlib.sha256()
    for box in sorted(labels.chunks):
        digest.update(f"{box.x},{box.y}".encode())
        digest.update(labels.chunks[box].tobytes())
    return digest.hexdigest()


def area_mm2(labels: SparseMap, tissue: Tissue | None = None) -> float:
    """Return the area of one class, or of all."""
    chunks = labels.chunks.values()
    pixels = sum(np.count_nonzero(chunk if tissue is None else chunk == tissue.value) for chunk in chunks)
    return round(int(pixels) * labels.mpp**2 / UM2_PER_MM2, 6)


def blank_mm2(labels: SparseMap, shape_um: shapely.Geometry) -> float:
    """Return the area of a shape that is glass or was not analyzed."""
    if shape_um.is_empty:
        return 0.0
    stencil = Stencil(shape_um, labels.mpp)
    tissue_px = sum(np.count_nonzero(chunk[stencil.mask(box)]) for box, chunk in labels.chunks.items())
    return max(shape_um.area - int(tissue_px) * labels.mpp**2, 0) / UM2_PER_MM2


def cut_bed(labels: SparseMap, envelope_um: shapely.Geometry) -> Bed:
    stencil = Stencil(envelope_um, labels.mpp)
    bed = SparseMap(labels.mpp, labels.extent)
    for box, chunk in labels.chunks.items():
        bed.write(box, chunk * (stencil.mask(box) & _is_bed_class(chunk)))
    shapely.prepare(envelope_um)
    return Bed(bed, envelope_um, area_mm2(bed, Tissue.EPITHELIUM), area_mm2(bed, Tissue.STROMA))


def lie_on_bed_tissue(labels: SparseMap, points_um: Points) -> NDArray[np.bool_]:
    """True on epithelium or stroma, and on a speck of anything else that they surround.

    Condensed chromatin can itself look like debris, so the pixel under a mitosis is not to be trusted alone.
    """
    reach_px = round(SURROUNDINGS_UM / labels.mpp)
    on_tissue = _is_bed_class(labels.at(points_um))
    for index in np.flatnonzero(~on_tissue):
        x, y = np.floor(points_um[index] / labels.mpp).astype(int).tolist()
        around = _is_bed_class(labels.read(PixelBox(x, y, 1, 1).grown(reach_px).intersection(labels.extent)))
        on_tissue[index] = 2 * around.sum() > around.size
    return on_tissue


def close_epithelium(labels: SparseMap, *, gap_um: float, min_island_mm2: float) -> shapely.Geometry:
    """Return the automatic envelope: the epithelium closed over gaps, without small islands.

    Epithelium that gaps of up to `gap_um` link is one island, and each island is closed by itself with a
    wider disc. One closing of everything with a disc as wide as the gap would not do: that disc slips between
    small nests however they lie, and scattered nests in 85 % stroma would read as little as 50 %.
    """
    cell_um = CELL_PX * labels.mpp
    link = gap_um / 2 / cell_um + 0.5  # distances run between the centres of cells
    radius = link * float(np.interp(gap_um, list(WIDEST_BAY), list(WIDEST_BAY.values())))
    outlines = [
        outline(_close_islands(seeds, link, radius), group, cell_um)
        for group, seeds in _seed_groups(labels, margin=math.ceil(link) + 1)
    ]
    parts = shapely.get_parts(polygons_of(shapely.union_all(outlines)))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) >= min_island_mm2 * UM2_PER_MM2]))


def _close_islands(seeds: NDArray[np.bool_], link: float, radius: float) -> NDArray[np.bool_]:
    """Closing an island can bring it within a gap of another, so go on until no more of them join."""
    margin = math.ceil(radius) + 1
    closed, earlier_count = seeds.copy(), math.inf
    while len(islands := list(connected_parts(distance_from(closed) <= link))) < earlier_count:
        earlier_count = len(islands)
        for box, is_island in islands:
            own = np.pad(seeds[box.slices] & is_island, margin)
            filled = distance_from(distance_from(own) > radius) > radius
            closed[box.slices] |= filled[margin:-margin, margin:-margin]
    return closed


def connected_parts(mask: NDArray[np.bool_]) -> Iterator[tuple[PixelBox, NDArray[np.bool_]]]:
    """Yield each part's box, and its mask within that box."""
    count, parts, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for index in range(1, count):
        box = PixelBox(*statistics[index, :4].tolist())
        yield box, parts[box.slices] == index


def bounding_box(boxes: Iterable[PixelBox]) -> PixelBox:
    lefts, tops, rights, bottoms = zip(*((b.x, b.y, b.right, b.bottom) for b in boxes), strict=True)
    return PixelBox(min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops))


def _is_bed_class(labels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.logical_or.reduce([labels == row.value for row in Tissue if row.is_bed])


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


def distance_from(mask: NDArray[np.bool_]) -> NDArray[np.floating]:
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE))
