"""The most stroma-rich microscope field with epithelium all round, as the visual protocol chooses it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from mitostroma.classes import Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measure.bed import Bed, bounding_box, close_by_disc, connected_parts
from mitostroma.measure.grid import (
    STEP_UM,
    Areas,
    Circle,
    Grid,
    occupied_tiles,
    offsets_um,
    sum_around,
    sum_within,
)
from mitostroma.measure.outlines import Stencil, outline, polygons_of
from mitostroma.raster import SparseMap

FIELD_MM2 = 3.1
RADIUS_UM = math.sqrt(FIELD_MM2 * UM2_PER_MM2 / math.pi)
RIM_UM = 0.8 * RADIUS_UM  # where the outer fifth begins
REACH = math.ceil(RADIUS_UM / STEP_UM)
MIN_BED_SHARE = 0.752  # 75 %, and what the coarse grid can misjudge
MIN_CORE_ELONGATION = 2.0
MAX_SIDESTEP = 0.5  # across a break, in widths of the narrower piece; a core alongside adds a whole width

Pair = tuple[Areas, Areas]  # the bed's epithelium and stroma
Fragment = tuple[PixelBox, NDArray[np.bool_]]  # its box on the grid, and its cells within that


@dataclass(frozen=True)
class FieldRule:
    sides_deg: Sequence[int]  # the middles of the quarters of the rim that must hold tumor
    min_side_um2: float  # of epithelium in each
    max_break_um: float  # in a needle core


# Fixed quadrants would let tumor on the border of two count for both, and so depend on how the slide lies.
# A side takes some 25 cells: more than a speck, and under half of what 5 % of single cells put there.
ALL_SIDES = FieldRule(range(0, 360, 5), min_side_um2=4000, max_break_um=200)
# Measurements of formats 1 and 2 rest on this one.
FIXED_QUADRANTS = FieldRule((45, 135, 225, 315), min_side_um2=150, max_break_um=0)


@dataclass(frozen=True)
class StromaField:
    circle: Circle
    shape_um: shapely.Geometry  # the circle, cut to the core on a needle core
    is_on_needle_core: bool
    stroma_percent: float


def find_stroma_field(labels: SparseMap, bed: Bed, rule: FieldRule = ALL_SIDES) -> StromaField | None:
    """`labels` is all the tissue, whose shape tells a needle core."""
    if not bed.labels.chunks:
        return None
    grid = Grid.over(labels)
    classes = grid.areas(bed.labels, Tissue.EPITHELIUM), grid.areas(bed.labels, Tissue.STROMA)
    tissue = grid.areas(labels)
    filled = ndimage.binary_fill_holes(tissue > 0)
    fields = []
    if bed.area_mm2 >= 0.75 * FIELD_MM2:
        fields += [
            _measure(bed, circle, None)
            for box in occupied_tiles(filled)
            if (circle := _best_circle(grid, box, _whole_field_shares(classes, box, rule)))
        ]
    for box, is_core in _needle_cores(filled, rule.max_break_um):
        around = box.grown(REACH)
        padded = np.pad(is_core, REACH)
        epithelium, stroma, core = (areas[around.slices] * padded for areas in (*classes, tissue))
        shares = _core_field_shares((epithelium, stroma), core, box.relative_to(around), rule)
        if circle := _best_circle(grid, box, np.where(_midline(is_core), shares, -1)):
            cells = PixelBox(grid.box.x + box.x, grid.box.y + box.y, box.width, box.height)
            # A grid cell is centred on its point, where a pixel begins at it.
            core_um = shapely.transform(outline(is_core, cells, STEP_UM), lambda xy: xy - STEP_UM / 2)
            fields.append(_measure(bed, circle, core_um))
    return max(fields, key=lambda field: field.stroma_percent, default=None)


def _whole_field_shares(classes: Pair, box: PixelBox, rule: FieldRule) -> Areas:
    """Return the share of stroma in the field at each point, or −1 where the field does not qualify."""
    shares = _stroma_shares(classes, box, FIELD_MM2 * UM2_PER_MM2)
    for side_deg in rule.sides_deg:
        shares[sum_around(classes[0], box, _rim_quarter(side_deg)) < rule.min_side_um2] = -1
    return shares


def _core_field_shares(classes: Pair, core: Areas, box: PixelBox, rule: FieldRule) -> Areas:
    """The same for a circle cut to a core, whose ends lie the way in which most of it crosses the rim."""
    shares = _stroma_shares(classes, box, sum_within(core, box, RADIUS_UM))
    ends = [(_rim_quarter(axis_deg), _rim_quarter(axis_deg + 180)) for axis_deg in range(0, 180, 15)]
    axis = np.argmax([sum_around(core, box, one | other) for one, other in ends], axis=0)
    for index in np.unique(axis):
        for end in ends[index]:
            shares[(axis == index) & (sum_around(classes[0], box, end) < rule.min_side_um2)] = -1
    return shares


def _stroma_shares(classes: Pair, box: PixelBox, field_um2: Areas | float) -> Areas:
    epithelium, stroma = (sum_within(areas, box, RADIUS_UM) for areas in classes)
    bed = (epithelium + stroma).clip(1)
    return np.where(bed >= MIN_BED_SHARE * field_um2, (stroma / bed).clip(0), -1)


@cache
def _rim_quarter(direction_deg: float) -> NDArray[np.bool_]:
    """Return the cells that lie wholly in the outer fifth of the quadrant around a direction."""
    x, y = offsets_um(RADIUS_UM)
    half = STEP_UM / 2
    corners = np.array([x + dx + 1j * (y + dy) for dx in (-half, half) for dy in (-half, half)])
    turned = corners * np.exp(-1j * math.radians(direction_deg))
    in_rim = (abs(turned) >= RIM_UM) & (abs(turned) <= RADIUS_UM)
    return (in_rim & (abs(turned.imag) <= turned.real)).all(axis=0)


def _needle_cores(filled: NDArray[np.bool_], max_break_um: float) -> Iterator[Fragment]:
    """Yield the fragments, or rows of them, that are long, and nowhere as wide as a field."""
    narrow = [part for part in connected_parts(filled) if _width_um(part[1]) < 2 * RADIUS_UM]
    for box, is_core in _mended(narrow, max_break_um) if max_break_um else narrow:
        if math.hypot(box.width, box.height) * STEP_UM < 2 * RIM_UM:
            continue
        length_um = max(cv2.minAreaRect(np.argwhere(is_core).astype(np.float32))[1]) * STEP_UM
        if length_um >= MIN_CORE_ELONGATION * _width_um(is_core):
            yield box, is_core


def _mended(fragments: list[Fragment], max_break_um: float) -> Iterator[Fragment]:
    """Join the fragments that lie end to end, and fill the breaks between them. Crumbs are left out."""
    pieces = [(box, mask) for box, mask in fragments if mask.sum() * STEP_UM**2 > max_break_um**2]
    shapes_um = np.array([outline(mask, box, STEP_UM) for box, mask in pieces], object)
    rows = DisjointSet(range(len(pieces)))
    near = shapely.STRtree(shapes_um).query(shapes_um, "dwithin", max_break_um).T.tolist()
    pairs = [pair for pair in near if pair[0] < pair[1]]
    # Two short pieces side by side can pass for a row, but not once each has joined its own core.
    pairs.sort(key=lambda pair: (round(_sidestep(*shapes_um[pair]), 1), -shapely.area(shapes_um[pair]).max()))
    for pair in pairs:
        rows_um = (shapely.union_all(shapes_um[list(rows.subset(index))]) for index in pair)
        if not rows.connected(*pair) and _sidestep(*rows_um) <= MAX_SIDESTEP:
            rows.merge(*pair)
    reach = math.ceil(max_break_um / STEP_UM)
    for row in rows.subsets():
        outer = bounding_box(pieces[index][0] for index in row)
        joined = np.zeros((outer.height, outer.width), bool)
        for box, mask in (pieces[index] for index in row):
            joined[box.relative_to(outer).slices] |= mask
        yield outer, close_by_disc(joined, reach) if len(row) > 1 else joined


def _sidestep(one_um: shapely.Geometry, other_um: shapely.Geometry) -> float:
    """Return how much wider two pieces are together. Cores bend, so only the part near the gap counts."""
    near_um = shapely.shortest_line(one_um, other_um).buffer(2 * RADIUS_UM)
    parts_um = shapely.intersection([one_um, other_um, one_um | other_um], near_um)
    *each_um, together_um = (
        min(cv2.minAreaRect(shapely.get_coordinates(part).astype(np.float32))[1]) for part in parts_um
    )
    return (together_um - max(each_um)) / min(each_um)


def _width_um(mask: NDArray[np.bool_]) -> float:
    return (2 * float(_depth(mask).max()) - 1) * STEP_UM


def _midline(is_core: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A circle pushed to a core's edge would hold a smaller, and so more extreme, piece of it."""
    depth = _depth(is_core)
    return is_core & (depth >= 0.8 * ndimage.maximum_filter(depth, size=9))


def _depth(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return each cell's distance from the outside, in cells."""
    return ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]


def _best_circle(grid: Grid, box: PixelBox, shares: Areas) -> Circle | None:
    row, column = divmod(int(shares.round(4).argmax()), box.width)
    if shares[row, column] < 0:
        return None
    return Circle((grid.box.x + box.x + column) * STEP_UM, (grid.box.y + box.y + row) * STEP_UM, RADIUS_UM)


def _measure(bed: Bed, circle: Circle, core_um: shapely.Geometry | None) -> StromaField:
    shape_um = circle.shape_um if core_um is None else polygons_of(circle.shape_um & core_um)
    box = circle.box(bed.labels.mpp)
    inside = bed.labels.read(box)[Stencil(shape_um, bed.labels.mpp).mask(box)]
    percent = 100 * np.count_nonzero(inside == Tissue.STROMA.value) / np.count_nonzero(inside)
    return StromaField(circle, shape_um, core_um is not None, round(float(percent), 2))
