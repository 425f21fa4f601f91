"""The most stroma-rich microscope field with epithelium all round, as the visual protocol chooses it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from mitostroma.classes import Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measures.bed import Bed, connected_parts
from mitostroma.measures.grid import (
    STEP_UM,
    Areas,
    Circle,
    Grid,
    disc,
    occupied_tiles,
    offsets_um,
    sum_around,
)
from mitostroma.measures.outlines import Stencil, outline, polygons_of
from mitostroma.raster import SparseMap

FIELD_MM2 = 3.1
RADIUS_UM = math.sqrt(FIELD_MM2 * UM2_PER_MM2 / math.pi)
RIM_UM = 0.8 * RADIUS_UM  # where the outer fifth begins
REACH = math.ceil(RADIUS_UM / STEP_UM)
MIN_BED_SHARE = 0.752  # 75 %, and what the coarse grid can misjudge
MIN_EPITHELIUM_UM2 = 150.0  # about one cell
MIN_CORE_ELONGATION = 2.0

Pair = tuple[Areas, Areas]  # the bed's epithelium and stroma


@dataclass(frozen=True)
class StromaField:
    circle: Circle
    shape_um: shapely.Geometry  # the circle, cut to the core on a needle core
    is_on_needle_core: bool
    stroma_percent: float


def find_stroma_field(labels: SparseMap, bed: Bed) -> StromaField | None:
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
            if (circle := _best_circle(grid, box, _whole_field_shares(classes, box)))
        ]
    for box, is_core in _needle_cores(filled):
        around = box.grown(REACH)
        padded = np.pad(is_core, REACH)
        epithelium, stroma, core = (areas[around.slices] * padded for areas in (*classes, tissue))
        shares = _core_field_shares((epithelium, stroma), core, box.relative_to(around))
        if circle := _best_circle(grid, box, np.where(_midline(is_core), shares, -1)):
            cells = PixelBox(grid.box.x + box.x, grid.box.y + box.y, box.width, box.height)
            # A grid cell is centred on its point, where a pixel begins at it.
            core_um = shapely.transform(outline(is_core, cells, STEP_UM), lambda xy: xy - STEP_UM / 2)
            fields.append(_measure(bed, circle, core_um))
    return max(fields, key=lambda field: field.stroma_percent, default=None)


def _whole_field_shares(classes: Pair, box: PixelBox) -> Areas:
    """Return the share of stroma in the field at each point, or −1 where the field does not qualify."""
    shares = _stroma_shares(classes, box, FIELD_MM2 * UM2_PER_MM2)
    for diagonal_deg in (45, 135, 225, 315):
        shares[sum_around(classes[0], box, _rim_quarter(diagonal_deg)) < MIN_EPITHELIUM_UM2] = -1
    return shares


def _core_field_shares(classes: Pair, core: Areas, box: PixelBox) -> Areas:
    """The same for a circle cut to a core, whose ends lie the way in which most of it crosses the rim."""
    shares = _stroma_shares(classes, box, sum_around(core, box, disc(RADIUS_UM)))
    ends = [(_rim_quarter(axis_deg), _rim_quarter(axis_deg + 180)) for axis_deg in range(0, 180, 15)]
    axis = np.argmax([sum_around(core, box, one | other) for one, other in ends], axis=0)
    for index in np.unique(axis):
        for end in ends[index]:
            shares[(axis == index) & (sum_around(classes[0], box, end) < MIN_EPITHELIUM_UM2)] = -1
    return shares


def _stroma_shares(classes: Pair, box: PixelBox, field_um2: Areas | float) -> Areas:
    epithelium, stroma = (sum_around(areas, box, disc(RADIUS_UM)) for areas in classes)
    bed = (epithelium + stroma).clip(1)
    return np.where(bed >= MIN_BED_SHARE * field_um2, (stroma / bed).clip(0), -1)


def _rim_quarter(direction_deg: float) -> NDArray[np.bool_]:
    """Return the cells that lie wholly in the outer fifth of the quadrant around a direction."""
    x, y = offsets_um(RADIUS_UM)
    half = STEP_UM / 2
    corners = np.array([x + dx + 1j * (y + dy) for dx in (-half, half) for dy in (-half, half)])
    turned = corners * np.exp(-1j * math.radians(direction_deg))
    in_rim = (abs(turned) >= RIM_UM) & (abs(turned) <= RADIUS_UM)
    return (in_rim & (abs(turned.imag) <= turned.real)).all(axis=0)


def _needle_cores(filled: NDArray[np.bool_]) -> Iterator[tuple[PixelBox, NDArray[np.bool_]]]:
    """Yield the fragments that are long, and nowhere as wide as a field."""
    for box, is_fragment in connected_parts(filled):
        if math.hypot(box.width, box.height) * STEP_UM < 2 * RIM_UM:
            continue
        width_um = (2 * float(_depth(is_fragment).max()) - 1) * STEP_UM
        length_um = max(cv2.minAreaRect(np.argwhere(is_fragment).astype(np.float32))[1]) * STEP_UM
        if width_um < 2 * RADIUS_UM and length_um >= MIN_CORE_ELONGATION * width_um:
            yield box, is_fragment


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
