"""The separate pieces of tissue on a slide, and which of them are whole cores."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.geometry import Points
from mitostroma.measure.bed import reduced, squares_over
from mitostroma.raster import SparseMap

Shapes = NDArray[np.object_]

SIZE_SPREAD = 0.2  # The width of a whole core differs from the usual one by at most this share.
_DIAMETERS_UM = (400, 3300)  # Punches are 0.6 to 3 mm wide, and sections shrink.
_ROUNDNESS = 0.72  # A core's hull fills this share of the enclosing circle. A square fills 0.64.
_LEAST_ROUND = 0.15  # If round pieces hold less of the tissue than this, the cores may touch.
_NECK = 0.35  # Cores that touch come apart once this share of a core's width is taken off all round.
_SQUARE_PX = 4  # Pieces are outlined in squares of so many of the mask's pixels a side.
_CRUMB_UM2 = 5000  # Smaller pieces are ignored.


def find_pieces(mask: SparseMap) -> Shapes:
    """Return the outer outline of each separate piece of tissue, from a coarser copy of the mask."""
    if not mask.chunks:
        return np.empty(0, object)
    box = squares_over(mask, _SQUARE_PX)
    is_tissue = reduced(mask, box, _SQUARE_PX, lambda chunk: chunk) > 0.5
    contours, _ = cv2.findContours(is_tissue.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = ((contour[:, 0] + 0.5 + (box.x, box.y)) * _SQUARE_PX * mask.mpp for contour in contours)
    pieces = np.array([shapely.Polygon(ring) for ring in rings if len(ring) >= 3], object)
    pieces = pieces[shapely.area(pieces) >= _CRUMB_UM2]
    # A contour touches itself where the tissue is one pixel wide.
    return np.asarray(shapely.make_valid(pieces, method="structure", keep_collapsed=False))


def centres_of(shapes: Shapes) -> Points:
    return np.asarray(shapely.get_coordinates(shapely.centroid(shapely.convex_hull(shapes))))


def widths_of(shapes: Shapes) -> NDArray[np.float64]:
    return np.asarray(2 * shapely.minimum_bounding_radius(shapes))


def core_diameter_um(pieces: Shapes) -> float | None:
    """Return the usual width of the round pieces or, where cores touch and few are round, the thickness."""
    areas, widths = shapely.area(pieces), widths_of(pieces)
    is_round = _is_round(pieces, widths)
    if areas[is_round].sum() > _LEAST_ROUND * areas.sum():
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
        if is_wide and len(middles := shapely.get_parts(piece.buffer(-_NECK * diameter_um))) > 1:
            cells = shapely.voronoi_polygons(shapely.multipoints(centres_of(middles)), extend_to=piece)
            parts += [piece.intersection(cell) for cell in cells.geoms]
        else:
            parts.append(piece)
    return np.array([part for part in parts if part.area], object)


def _is_round(pieces: Shapes, widths: NDArray[np.float64]) -> NDArray[np.bool_]:
    is_filled = shapely.area(shapely.convex_hull(pieces)) >= _ROUNDNESS * np.pi / 4 * widths**2
    return np.asarray(is_filled & (widths >= _DIAMETERS_UM[0]) & (widths <= _DIAMETERS_UM[1]))
