"""From label maps to polygons that share their borders exactly, and from polygons back to pixels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from mitostroma.geometry import PixelBox, Points
from mitostroma.raster import CHUNK_PX, SparseMap

BLOCK_PX = 4 * CHUNK_PX  # polygons end at these seams, which bounds memory here and drawing time in QuPath
TOLERANCE_PX = 1.0  # a vertex goes if that moves a border by less than this much squared
OUTSIDE = 255
NORMALS = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # a pixel's sides, clockwise from the top
RIGHT, LEFT = 1, 3

Indices = NDArray[np.intp]
Polygons = NDArray[np.object_]


def trace(labels: NDArray[np.uint8], box: PixelBox, mpp: float) -> tuple[Polygons, NDArray[np.uint8]]:
    """Return valid, simplified polygons in µm that tile `box`, zeros included, and each one's label."""
    polygons, values = _marching_squares(labels)
    simplified = shapely.coverage_simplify(polygons, 2 * TOLERANCE_PX, simplify_boundary=False)
    return shapely.transform(simplified, lambda halves: (halves / 2 + (box.x, box.y)) * mpp), values


def trace_blocks(labels: SparseMap) -> Iterator[tuple[Polygons, NDArray[np.uint8]]]:
    """Trace a whole map, two blocks at a time: about half of the work runs outside Python."""
    boxes = sorted({next(chunk.tiles(BLOCK_PX)).intersection(labels.extent) for chunk in labels.chunks})
    with ThreadPoolExecutor(2, "trace") as pool:
        yield from pool.map(lambda box: trace(labels.read(box), box, labels.mpp), boxes)


def outline(mask: NDArray[np.bool_], box: PixelBox, mpp: float) -> shapely.MultiPolygon:
    polygons, values = trace(mask.astype(np.uint8), box, mpp)
    return shapely.MultiPolygon(list(polygons[values > 0]))


def polygons_of(shape: shapely.Geometry) -> shapely.MultiPolygon:
    """Drop the lines and points that an overlay can leave beside its polygons."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if isinstance(part, shapely.Polygon)])


def rings_of(shape: shapely.Geometry) -> list[Points]:
    return list(map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(polygons_of(shape)))))


class Stencil:
    """A shape prepared to say which pixels have their centres in it."""

    def __init__(self, shape_um: shapely.Geometry, mpp: float) -> None:
        rings = shapely.get_rings(shapely.get_parts(polygons_of(shape_um)))
        vertices, ring = shapely.get_coordinates(rings, return_index=True)
        vertices = vertices / mpp - 0.5
        joined = ring[:-1] == ring[1:]
        self._start, self._end = vertices[:-1][joined], vertices[1:][joined]
        self._rows = np.sort(np.ceil([self._start[:, 1], self._end[:, 1]]).astype(int), axis=0)

    def mask(self, box: PixelBox) -> NDArray[np.bool_]:
        first, beyond = self._rows.clip(box.y, box.bottom)
        crossed = beyond - first
        edge = np.repeat(np.arange(len(first)), crossed)
        row = np.arange(len(edge)) + (beyond - crossed.cumsum())[edge]
        (x0, y0), (x1, y1) = self._start[edge].T, self._end[edge].T
        column = np.ceil(x0 + (row - y0) / (y1 - y0) * (x1 - x0)).clip(box.x, box.right).astype(int)
        flips = np.zeros((box.height, box.width + 1), bool)
        np.logical_xor.at(flips, (row - box.y, column - box.x), True)
        return np.logical_xor.accumulate(flips[:, :-1], axis=1)


def _marching_squares(labels: NDArray[np.uint8]) -> tuple[Polygons, NDArray[np.uint8]]:
    """Return polygons in half pixels.

    Borders join the midpoints of pixel sides, and go through a pixel's corner only where three labels meet.
    Both neighbours of a border so get the same vertices, and no ring touches itself.
    """
    padded = np.pad(labels, 1, constant_values=OUTSIDE)
    flat, width = padded.ravel(), padded.shape[1]
    steps = NORMALS @ (1, width)
    is_inside = flat != OUTSIDE
    sides = np.flatnonzero([is_inside & (flat != np.roll(flat, -step)) for step in steps])
    facing, pixel = np.divmod(sides, flat.size)
    following, ends_at_junction = _follow(flat, steps, facing, pixel)
    order, ring = _order_rings(np.searchsorted(sides, following))

    # The two ends of a run of equal pixels lie on rings of one polygon.
    runs = (ring[facing == LEFT], ring[facing == RIGHT])
    ring_count = int(ring.max()) + 1
    links = csr_array((np.ones(len(runs[0])), runs), shape=(ring_count, ring_count))
    polygon_count, polygon_of_ring = connected_components(links, directed=False)
    values = np.zeros(polygon_count, np.uint8)
    values[polygon_of_ring[ring]] = flat[pixel]

    row, column = np.divmod(pixel[order], width)
    facing, ring, ends_at_junction = facing[order], ring[order], ends_at_junction[order]
    middles = 2 * np.column_stack([column, row]) - 1 + NORMALS[facing]
    corners = middles + NORMALS[(facing + 1) % 4]
    kept = np.column_stack([_is_bend(middles, corners, ends_at_junction, ring), ends_at_junction])
    vertices = np.stack([middles, corners], axis=1)[kept]
    rings = shapely.linearrings(vertices.astype(float), indices=np.repeat(ring, kept.sum(axis=1)))
    shells_first = np.argsort(polygon_of_ring, kind="stable")  # rings are numbered by their topmost side
    return shapely.polygons(rings[shells_first], indices=polygon_of_ring[shells_first]), values


def _follow(
    flat: NDArray[np.uint8], steps: Indices, facing: Indices, pixel: Indices
) -> tuple[Indices, NDArray[np.bool_]]:
    """Going clockwise round its label, return each side's successor and whether a junction lies between."""
    outward, forward = steps[facing], steps[(facing + 1) % 4]
    own, across = flat[pixel], flat[pixel + outward]
    ahead, diagonal = flat[pixel + forward], flat[pixel + forward + outward]
    # Where two labels cross on a checkerboard, the lower one stays connected.
    turns_out = (diagonal == own) & ((ahead != across) | (own < across))
    goes_straight = (ahead == own) & (diagonal != own)
    cases = [turns_out, goes_straight]
    next_facing = (facing + np.select(cases, [-1, 0], 1)) % 4
    next_pixel = pixel + np.select(cases, [forward + outward, forward], 0)
    three_meet = (diagonal != own) & (ahead != across) & ~(goes_straight & (diagonal == across))
    return next_facing * flat.size + next_pixel, three_meet | ((ahead == OUTSIDE) & (across == OUTSIDE))


def _order_rings(successor: Indices) -> tuple[Indices, Indices]:
    """Split a permutation into its cycles: return the elements cycle by cycle, and each one's cycle."""
    count = len(successor)

    def graph(targets: Indices) -> csr_array:
        return csr_array((np.ones(count), targets, np.arange(count + 1)), shape=(count, count))

    ring = connected_components(graph(successor), directed=False)[1]
    starts = np.flatnonzero(np.diff(np.maximum.accumulate(ring), prepend=-1))
    # Lead each ring's last element on to the next ring, so that one walk visits them all.
    chained = np.where(successor == starts[ring], np.roll(starts, -1)[ring], successor)
    return breadth_first_order(graph(chained), 0, return_predecessors=False), ring


def _is_bend(
    middles: Indices, corners: Indices, ends_at_junction: NDArray[np.bool_], ring: Indices
) -> NDArray[np.bool_]:
    firsts = np.flatnonzero(np.diff(ring, prepend=-1))
    lasts = np.append(firsts[1:], len(ring)) - 1
    before, after = np.arange(len(ring)) - 1, np.arange(len(ring)) + 1
    before[firsts], after[lasts] = lasts, firsts
    incoming = middles - np.where(ends_at_junction[:, None], corners, middles)[before]
    outgoing = np.where(ends_at_junction[:, None], corners, middles[after]) - middles
    return incoming[:, 0] * outgoing[:, 1] != incoming[:, 1] * outgoing[:, 0]
