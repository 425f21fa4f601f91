"""Recognizing a tissue microarray, whose cores come from different patients and must never be pooled."""

import string

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.geometry import Points
from mitostroma.raster import CHUNK_PX, SparseMap
from mitostroma.survey.mask import Survey

Shapes = NDArray[np.object_]

_DIAMETERS_UM = (400, 3300)  # punches are 0.6 to 3 mm wide, and sections shrink
_LEAST_CORES = 4
_ROUNDNESS = 0.72  # of the enclosing circle that a core's hull fills; a square fills 0.64
_SIZE_SPREAD = 0.2
_PITCH_SPREAD = 0.25
_ALIGNED_WITHIN = np.pi / 4  # a quarter of all directions: 11° either way in a square array
_LEAST_REMNANT = 0.03  # of a whole core's area
_SHRINK = 4
_CRUMB_UM2 = 5000
_RIM_UM = 24


def find_cores(survey: Survey) -> dict[str, shapely.Geometry]:
    """Return each core's outline in µm by its name, such as B-3, or nothing if the slide is no microarray.

    A microarray has at least four round pieces of one size, in rows and columns, and little other tissue.
    Torn and broken cores are then found by their place in the array.
    """
    if survey.tissue_mm2 < _LEAST_CORES * 0.05:
        return {}
    pieces = _pieces(survey.mask)
    if len(pieces) < _LEAST_CORES:
        return {}
    hulls = shapely.convex_hull(pieces)
    diameters = 2 * shapely.minimum_bounding_radius(hulls)
    is_core = shapely.area(hulls) >= _ROUNDNESS * np.pi / 4 * diameters**2
    is_core &= (diameters >= _DIAMETERS_UM[0]) & (diameters <= _DIAMETERS_UM[1])
    if is_core.sum() < _LEAST_CORES:
        return {}
    diameter = float(np.median(diameters[is_core]))
    is_core &= np.abs(diameters / diameter - 1) <= _SIZE_SPREAD
    if is_core.sum() < _LEAST_CORES or shapely.area(pieces[is_core]).sum() < 0.4 * shapely.area(pieces).sum():
        return {}
    centres = _centres(hulls[is_core])
    if (angle := _lattice_angle(centres, diameter)) is None:
        return {}
    outlines = _outlines(pieces, is_core, diameter)
    return _named(outlines, angle, diameter)


def _pieces(mask: SparseMap) -> Shapes:
    """Return the outer outline of each separate piece of tissue, from a coarser copy of the mask."""
    left, top = min(box.x for box in mask.chunks), min(box.y for box in mask.chunks)
    right, bottom = max(box.right for box in mask.chunks), max(box.bottom for box in mask.chunks)
    coarse = np.zeros(((bottom - top) // _SHRINK, (right - left) // _SHRINK), np.uint8)
    side = CHUNK_PX // _SHRINK
    for box, chunk in mask.chunks.items():
        x, y = (box.x - left) // _SHRINK, (box.y - top) // _SHRINK
        coarse[y : y + side, x : x + side] = cv2.resize(chunk, (side, side), interpolation=cv2.INTER_AREA)
    contours, _ = cv2.findContours(coarse, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = (((contour[:, 0] + 0.5) * _SHRINK + (left, top)) * mask.mpp for contour in contours)
    pieces = np.array([shapely.Polygon(ring) for ring in rings if len(ring) >= 3], object)
    # A contour touches itself where the tissue is one pixel wide.
    return np.asarray(
        shapely.make_valid(
            pieces[shapely.area(pieces) >= _CRUMB_UM2], method="structure", keep_collapsed=False
        )
    )


def _centres(shapes: Shapes) -> Points:
    return np.asarray(shapely.get_coordinates(shapely.centroid(shapes)))


def _lattice_angle(centres: Points, diameter: float) -> float | None:
    """Return the tilt of the rows, if most cores have their two nearest neighbours in a row or a column."""
    places = centres @ np.array([1, 1j])
    offsets = places[:, None] - places
    steps = np.take_along_axis(offsets, np.abs(offsets).argsort(axis=1)[:, 1:3], axis=1)
    pitch = np.median(np.abs(steps[:, 0]))
    if pitch > 4 * diameter or (np.abs(np.abs(steps[:, 0]) / pitch - 1) <= _PITCH_SPREAD).mean() < 0.7:
        return None
    least_aligned = 0.9 if len(centres) < 8 else 0.7  # a few pieces line up by chance more easily
    for directions in (4, 6):  # square and staggered arrays
        turned = np.exp(1j * directions * np.angle(steps))
        is_aligned = np.abs(np.angle(turned / turned.mean())) <= _ALIGNED_WITHIN
        if is_aligned.mean() >= least_aligned:
            return float(np.angle(turned.mean())) / directions
    return None


def _outlines(pieces: Shapes, is_core: NDArray[np.bool_], diameter: float) -> Shapes:
    """Join the other pieces to the core that they fit in with; what is left becomes a core of its own."""
    groups = list(pieces[is_core])
    others = [part for piece in pieces[~is_core] for part in _parted(piece, diameter)]
    for piece in sorted(others, key=lambda shape: -shape.area):
        near = np.flatnonzero(shapely.dwithin(groups, piece, diameter / 2))
        joined = [shapely.union(groups[index], piece) for index in near]
        widths = 2 * shapely.minimum_bounding_radius(joined)
        if len(near) and widths.min() <= (1 + _SIZE_SPREAD) * diameter:
            groups[near[widths.argmin()]] = joined[widths.argmin()]
        else:
            groups.append(piece)
    kept = shapely.STRtree(
        [group for group in groups if group.area >= _LEAST_REMNANT * np.pi / 4 * diameter**2]
    )
    outlines = shapely.buffer(shapely.convex_hull(kept.geometries), _RIM_UM, quad_segs=2)
    for index, other in kept.query(outlines, predicate="intersects").T:
        if index != other:
            outlines[index] = outlines[index].difference(kept.geometries[other])
    return np.asarray(outlines)


def _parted(piece: shapely.Geometry, diameter: float) -> list[shapely.Geometry]:
    """Cut cores that touch apart, halfway between their middles."""
    middles = shapely.get_parts(piece.buffer(-0.3 * diameter))
    if len(middles) < 2:
        return [piece]
    cells = shapely.voronoi_polygons(shapely.multipoints(_centres(middles)), extend_to=piece)
    return [piece.intersection(cell) for cell in cells.geoms]


def _named(outlines: Shapes, angle: float, diameter: float) -> dict[str, shapely.Geometry]:
    upright = _centres(outlines) @ np.array([1, 1j]) * np.exp(-1j * angle)
    rows, columns = _ranks(upright.imag, diameter), _ranks(upright.real, diameter)
    cores: dict[str, shapely.Geometry] = {}
    for index in np.lexsort((columns, rows)):
        name = place = f"{_letters(rows[index])}-{columns[index] + 1}"
        for letter in string.ascii_lowercase[1:]:
            if name in cores:
                name = place + letter
        cores[name] = outlines[index]
    return cores


def _ranks(positions: NDArray[np.float64], diameter: float) -> NDArray[np.int64]:
    """Number the rows (or columns) that the positions fall into."""
    order = positions.argsort()
    ranks = np.empty(len(positions), np.int64)
    ranks[order] = np.cumsum(np.diff(positions[order], prepend=positions.min()) > 0.4 * diameter)
    return ranks


def _letters(row: int) -> str:
    return (_letters(row // 26 - 1) if row >= 26 else "") + string.ascii_uppercase[row % 26]
