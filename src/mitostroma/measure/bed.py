"""The tumor bed: the epithelium and stroma inside an envelope."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from mitostroma.classes import Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measure.outlines import Stencil, outline
from mitostroma.raster import SparseMap

GAP_UM = 1000.0  # of the automatic bed: nests of up to 500 µm in 85 % stroma lie this far apart
# Irregularly scattered nests leave wider bays between them by chance: up to this many times the gap.
WIDEST_BAY = 8.0
SQUARE_PX = 4  # the closing works on squares of 4 × 4 label pixels
LEAST_SEED_SHARE = 0.25  # of a square: about one nucleus, so that a stray pixel closes no gap
WIDEST_TEAR_UM = 200.0  # more glass than this parts two fragments
SURROUNDINGS_UM = 20.0


class Bed:
    def __init__(
        self, labels: SparseMap, envelope_um: shapely.Geometry, reach_um: shapely.Geometry | None
    ) -> None:
        self.labels = labels  # epithelium and stroma; zero outside the bed
        self.envelope_um, self.reach_um = envelope_um, reach_um  # see `cut_bed`
        self.epithelium_mm2 = area_mm2(labels, Tissue.EPITHELIUM)
        self.stroma_mm2 = area_mm2(labels, Tissue.STROMA)
        self.area_mm2 = round(self.epithelium_mm2 + self.stroma_mm2, 6)

    @cached_property
    def sha256(self) -> str:
        return map_sha256(self.labels)

    def encloses(self, points_um: Points) -> NDArray[np.bool_]:
        return shapely.intersects_xy(self.reach_um or self.envelope_um, points_um[:, 0], points_um[:, 1])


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


def cut_bed(
    labels: SparseMap, envelope_um: shapely.Geometry, reach_um: shapely.Geometry | None = None
) -> Bed:
    """Epithelium and mitoses count as far as `reach_um`, where that is given."""
    stencil, reach = Stencil(envelope_um, labels.mpp), Stencil(reach_um, labels.mpp) if reach_um else None
    bed = SparseMap(labels.mpp, labels.extent)
    for box, chunk in labels.chunks.items():
        is_bed = stencil.mask(box) & is_bed_class(chunk)
        if reach:
            is_bed |= reach.mask(box) & (chunk == Tissue.EPITHELIUM.value)
        bed.write(box, chunk * is_bed)
    shapely.prepare(reach_um or envelope_um)
    return Bed(bed, envelope_um, reach_um)


def lie_on_bed_tissue(labels: SparseMap, points_um: Points) -> NDArray[np.bool_]:
    """True on epithelium or stroma, and on a speck of anything else that they surround.

    Condensed chromatin can itself look like debris, so the pixel under a mitosis is not to be trusted alone.
    """
    reach_px = round(SURROUNDINGS_UM / labels.mpp)
    on_tissue = is_bed_class(labels.at(points_um))
    for index in np.flatnonzero(~on_tissue):
        x, y = np.floor(points_um[index] / labels.mpp).astype(int).tolist()
        around = is_bed_class(labels.read(PixelBox(x, y, 1, 1).grown(reach_px).intersection(labels.extent)))
        on_tissue[index] = 2 * around.sum() > around.size
    return on_tissue


def close_epithelium(seeds: SparseMap, labels: SparseMap, *, gap_um: float) -> shapely.Geometry:
    """Return the automatic envelope: the epithelium of `seeds`, closed within each fragment of `labels`.

    Epithelium that gaps of up to `gap_um` link is one island, and each island is closed by itself with a
    wider disc. One closing of everything with a disc as wide as the gap would not do: that disc slips between
    small nests however they lie, and scattered nests in 85 % stroma would read as little as 50 %.
    """
    if not seeds.chunks:
        return shapely.MultiPolygon()
    box, square_um = squares_over(labels, SQUARE_PX), SQUARE_PX * labels.mpp
    link = gap_um / 2 / square_um + 0.5  # distances run between the centres of squares
    shares = reduced(seeds, box, SQUARE_PX, lambda chunk: chunk == Tissue.EPITHELIUM.value)
    is_bed = np.zeros(shares.shape, bool)
    for part, is_fragment in connected_parts(tissue_squares(labels, box, SQUARE_PX)):
        if (own := (shares[part.slices] >= LEAST_SEED_SHARE) & is_fragment).any():
            closed = close_islands(own, link, WIDEST_BAY * link)
            # Squares on the rim that are mostly stroma would add points to a small tumor's percentage.
            closed = (distance_from(~closed) > 1) | (closed & (shares[part.slices] >= 0.5))
            # A bay may reach over glass into a bend of the fragment, or far into tissue without tumor.
            for piece, is_piece in connected_parts(closed & is_fragment & (distance_from(own) <= 2 * link)):
                is_bed[part.slices][piece.slices] |= is_piece & own[piece.slices][is_piece].any()
    return outline(is_bed, box, square_um)


def squares_over(labels: SparseMap, square_px: int) -> PixelBox:
    """Return the squares of `square_px` label pixels a side that hold all of a map's chunks."""
    return PixelBox.covering(bounding_box(labels.chunks).intersection(labels.extent).bounds_um(1), square_px)


def reduced(
    values: SparseMap, box: PixelBox, square_px: int, measure: Callable[[NDArray[np.uint8]], NDArray[Any]]
) -> NDArray[np.float32]:
    """Return the mean of what `measure` makes of a map's pixels, for each square of `box`."""
    means = np.zeros((box.height, box.width), np.float32)
    for place, chunk in values.chunks.items():
        squares = PixelBox.covering(place.bounds_um(1), square_px)
        shared, size = squares.intersection(box), (squares.width, squares.height)
        small = cv2.resize(measure(chunk).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        means[shared.relative_to(box).slices] = small[shared.relative_to(squares).slices]
    return means


def tissue_squares(labels: SparseMap, box: PixelBox, square_px: int) -> NDArray[np.bool_]:
    """Return which squares of `box` lie on tissue, or in a tear or a hole of it."""
    radius = WIDEST_TEAR_UM / 2 / (square_px * labels.mpp)
    has_tissue = reduced(labels, box, square_px, lambda chunk: chunk > 0) > 0
    return ndimage.binary_fill_holes(close_by_disc(has_tissue, radius))


def close_islands(seeds: NDArray[np.bool_], link: float, radius: float) -> NDArray[np.bool_]:
    """Closing an island can bring it within a gap of another, so go on until no more of them join."""
    closed, earlier_count = seeds.copy(), math.inf
    while len(islands := list(connected_parts(distance_from(closed) <= link))) < earlier_count:
        earlier_count = len(islands)
        for box, is_island in islands:
            closed[box.slices] |= close_by_disc(seeds[box.slices] & is_island, radius)
    return closed


def close_by_disc(mask: NDArray[np.bool_], radius: float) -> NDArray[np.bool_]:
    margin = math.ceil(radius) + 1
    closed = distance_from(distance_from(np.pad(mask, margin)) > radius) > radius
    return closed[margin:-margin, margin:-margin]


def connected_parts(mask: NDArray[np.bool_]) -> Iterator[tuple[PixelBox, NDArray[np.bool_]]]:
    """Yield each part's box, and its mask within that box."""
    count, parts, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for index in range(1, count):
        box = PixelBox(*statistics[index, :4].tolist())
        yield box, parts[box.slices] == index


def bounding_box(boxes: Iterable[PixelBox]) -> PixelBox:
    lefts, tops, rights, bottoms = zip(*((b.x, b.y, b.right, b.bottom) for b in boxes), strict=True)
    return PixelBox(min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops))


def is_bed_class(labels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.logical_or.reduce([labels == row.value for row in Tissue if row.is_bed])


def distance_from(mask: NDArray[np.bool_]) -> NDArray[np.floating]:
    return np.asarray(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE))
