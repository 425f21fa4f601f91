"""The separate pieces of tissue on a slide, and which of them are whole cores."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.geometry import Points
from mitostroma.raster import CHUNK_PX, SparseMap

Shapes = NDArray[np.object_]

SIZE_SPREAD = 0.2
_DIAMETERS_UM = (400, 3300)  # punches are 0.6 to 3 mm wide, and sections shrink
_ROUNDNESS = 0.72  # of the enclosing circle that a core's hull fills; a square fills 0.64
_SHRINK = 4
_CRUMB_UM2 = 5000


def find_pieces(mask: SparseMap) -> Shapes:
    """Return the outer outline of each separate piece of tissue, from a coarser copy of the mask."""
    if not mask.chunks:
        return np.empty(0, object)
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


def centres_of(shapes: Shapes) -> Points:
    return np.asarray(shapely.get_coordinates(shapely.centroid(shapely.convex_hull(shapes))))


def widths_of(shapes: Shapes) -> NDArray[np.float64]:
    return np.asarray(2 * shapely.minimum_bounding_radius(shapes))


def core_diameter_um(pieces: Shapes) -> float | None:
    """Return the usual width of the round pieces or, where cores touch and few are round, the thickness."""
    areas, widths = shapely.area(pieces), widths_of(pieces)
    is_round = _is_round(pieces, widths)
    if areas[is_round].sum() > 0.15 * areas.sum():
        areas, widths = areas[is_round], widths[is_round]
    else:
        widths = 2 * shapely.length(shapely.maximum_inscribed_circle(pieces, tolerance=10))
    if not len(widths):
        return None
    diameter = float(np.quantile(widths, 0.5, weights=np.sqrt(areas), method="inverted_cdf"))
    return diameter if _DIAMETERS_UM[0] <= diameter <= _DIAMETERS_UM[1] else None


def are_whole_cores(pieces: Shapes, diameter_um: float) -> NDArray[np.bool_]:
    widths = widths_of(pieces)
    return _is_round(pieces, widths) & (np.abs(widths / diameter_um - 1) <= SIZE_SPREAD)


def parted(pieces: Shapes, diameter_um: float) -> Shapes:
    """Cut cores that touch apart, halfway between their middles."""
    parts = []
    for piece, width in zip(pieces, widths_of(pieces), strict=True):
        is_wide = width > (1 + SIZE_SPREAD) * diameter_um
        if is_wide and len(middles := shapely.get_parts(piece.buffer(-0.35 * diameter_um))) > 1:
            cells = shapely.voronoi_polygons(shapely.multipoints(centres_of(middles)), extend_to=piece)
            parts += [piece.intersection(cell) for cell in cells.geoms]
        else:
            parts.append(piece)
    return np.array([part for part in parts if part.area], object)


def _is_round(pieces: Shapes, widths: NDArray[np.float64]) -> NDArray[np.bool_]:
    is_filled = shapely.area(shapely.convex_hull(pieces)) >= _ROUNDNESS * np.pi / 4 * widths**2
    return np.asarray(is_filled & (widths >= _DIAMETERS_UM[0]) & (widths <= _DIAMETERS_UM[1]))
