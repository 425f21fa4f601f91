"""The tissue at each place of an array, be it a whole core, its fragments or a part of fused cores."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.geometry import Points
from mitostroma.measure.bed import reduced, squares_over
from mitostroma.raster import SparseMap
from mitostroma.survey.cores.lattice import Lattice, Places, Ruler, fit_lattice

_SIZE_SPREAD = 0.2  # The width of a whole core differs from the usual one by at most this share.
_DIAMETERS_UM = (400, 3300)  # Punches are 0.6 to 3 mm wide, and sections shrink.
_ROUNDNESS = 0.72  # A core's hull fills this share of the enclosing circle. A square fills 0.64.
_LEAST_ROUND = 0.15  # If round pieces hold less of the tissue than this, the cores may touch.
_NECK = 0.35  # Cores that touch come apart once this share of a core's width is taken off all round.
_SQUARE_PX = 4  # Pieces are outlined in squares of so many of the mask's pixels a side.
_CRUMB_UM2 = 5000  # Smaller pieces are ignored.

# A size is a share of a whole core's area, and a length is a share of its width.
LEAST_REMNANT = 0.03  # With less tissue than this size, a core is lost.
_LEAST_CORE = 0.25  # Less may be a crumb that has floated there.
_LEAST_TORN = 0.5  # A larger fragment stands for its core in the lattice, since no core has two such.
_LEAST_CORES, _LEAST_IN_CORES = 4, 0.4  # Without a map, so many whole cores must hold this share of tissue.
_WIDEST_PITCH = 4  # They must also lie no further apart than this length.
_REGULARITY = (4, 5, 8), (0.9, 0.8, 0.7)  # So many cores need these shares of regular steps, to beat chance.
_MOST_BETWEEN = 0.1  # With a larger share of cores between the places, the rows may have been miscounted.
_FORETELLERS = 4  # So many of the nearest whole cores tell where the places around a fragment lie.
_REACH = 0.65  # A place takes the tissue within this length of its centre.
_LEAST_OWN, _MOST_SHARED = 0.6, 1 / 3  # It needs this share of a fragment, and no other such a share of that.
_FUSED_REACH, _LEAST_FUSED = 0.55, 0.75  # Fused cores lie within this length of their places, by this share.
RIM_UM = 24  # A core's outline lies this far outside its tissue.

Shapes = NDArray[np.object_]
Place = tuple[float, float]
Centres = dict[Place, NDArray[np.float64]]


@dataclass(frozen=True)
class Spots:
    """One entry each. Tissue that lies between the lattice's places has the place NaN."""

    places: Places
    centres_um: Points
    outlines_um: Shapes
    is_core: NDArray[np.bool_]  # enough tissue to show that a core was placed there
    steps_um: NDArray[np.float64]
    is_sure: bool  # that the rows and columns were counted rightly

    @property
    def placed(self) -> NDArray[np.intp]:
        return np.flatnonzero(~np.isnan(self.places[:, 0]))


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


def find_spots(pieces: Shapes, *, is_known_array: bool) -> Spots | None:
    """Return None if no lattice is found. Unless the slide is known to be an array, it must be regular."""
    if (diameter := _core_diameter_um(pieces)) is None:
        return None
    apart = shapely.area(pieces[_are_whole(pieces, diameter)])
    is_likely = len(apart) >= _LEAST_CORES and apart.sum() >= _LEAST_IN_CORES * shapely.area(pieces).sum()
    if not (is_known_array or is_likely):
        return None
    pieces = _parted(pieces, diameter)
    is_whole = _are_whole(pieces, diameter)
    if is_whole.sum() < 2:
        return None
    is_torn = ~is_whole & (_widths(pieces) <= (1 + _SIZE_SPREAD) * diameter)
    is_torn &= _sizes(pieces, diameter) > _LEAST_TORN
    lattice = fit_lattice(_centres(pieces[is_whole]), _centres(pieces[is_torn]))
    is_regular = lattice.regularity >= np.interp(is_whole.sum(), *_REGULARITY)
    is_regular &= lattice.ruler.pitch_um <= _WIDEST_PITCH * diameter
    if not (is_known_array or is_regular) or np.isnan(lattice.places).all():
        return None
    return _gathered(pieces[is_whole], pieces[~is_whole], lattice, diameter)


def _core_diameter_um(pieces: Shapes) -> float | None:
    """Return the usual width of the round pieces or, where cores touch and few are round, the thickness."""
    areas, widths = shapely.area(pieces), _widths(pieces)
    is_round = _are_round(pieces)
    if areas[is_round].sum() > _LEAST_ROUND * areas.sum():
        areas, widths = areas[is_round], widths[is_round]
    else:
        widths = 2 * shapely.length(shapely.maximum_inscribed_circle(pieces, tolerance=10))
    if not len(widths):
        return None
    diameter = float(np.quantile(widths, 0.5, weights=np.sqrt(areas), method="inverted_cdf"))
    return diameter if _DIAMETERS_UM[0] <= diameter <= _DIAMETERS_UM[1] else None


def _are_whole(pieces: Shapes, diameter_um: float) -> NDArray[np.bool_]:
    return _are_round(pieces) & (np.abs(_widths(pieces) / diameter_um - 1) <= _SIZE_SPREAD)


def _parted(pieces: Shapes, diameter_um: float) -> Shapes:
    """Cut cores that touch apart, halfway between their middles."""
    parts = []
    for piece, width in zip(pieces, _widths(pieces), strict=True):
        is_wide = width > (1 + _SIZE_SPREAD) * diameter_um
        if is_wide and len(middles := shapely.get_parts(piece.buffer(-_NECK * diameter_um))) > 1:
            cells = shapely.voronoi_polygons(shapely.multipoints(_centres(middles)), extend_to=piece)
            parts += [piece.intersection(cell) for cell in cells.geoms]
        else:
            parts.append(piece)
    return np.array([part for part in parts if part.area], object)


def _are_round(pieces: Shapes) -> NDArray[np.bool_]:
    widths = _widths(pieces)
    is_filled = shapely.area(shapely.convex_hull(pieces)) >= _ROUNDNESS * np.pi / 4 * widths**2
    return np.asarray(is_filled & (widths >= _DIAMETERS_UM[0]) & (widths <= _DIAMETERS_UM[1]))


def _gathered(cores: Shapes, fragments: Shapes, lattice: Lattice, diameter: float) -> Spots:
    """Give fragments to the place where they lie, never to each other: two halves may be two patients'."""
    is_placed = ~np.isnan(lattice.places[:, 0])
    places, centres = lattice.places[is_placed], _centres(cores[is_placed])
    keys = [_key(place) for place in places]
    tissue = defaultdict(list, {key: [core] for key, core in zip(keys, cores[is_placed], strict=True)})
    centre_of = dict(zip(keys, centres, strict=True))
    loose = list(cores[~is_placed])
    radius = min(_REACH * diameter, lattice.ruler.pitch_um / 2)
    for fragment in fragments:
        near = _places_near(fragment, places, centres, lattice.ruler)
        near = {key: centre_of.get(key, centre) for key, centre in near.items()}
        shares = _shares(fragment, near, radius, diameter)
        for key, share in shares.items():
            tissue[key].append(share)
            centre_of[key] = near[key]
        if not shares:
            loose.append(fragment)

    shapes = np.array([*map(shapely.union_all, tissue.values()), *loose], object)
    sizes = _sizes(shapes, diameter)
    is_kept = sizes >= LEAST_REMNANT
    body = shapely.multipoints(list(centre_of.values())).convex_hull.buffer(diameter / 2)
    is_between = shapely.intersects(body, shapely.centroid(loose)) & (sizes[len(tissue) :] >= _LEAST_CORE)
    return Spots(
        places=np.array([*tissue, *[(np.nan, np.nan)] * len(loose)])[is_kept],
        centres_um=np.array([*map(centre_of.get, tissue), *_centres(np.array(loose, object))])[is_kept],
        outlines_um=_outlines(shapes[is_kept]),
        is_core=sizes[is_kept] >= _LEAST_CORE,
        steps_um=lattice.ruler.steps_um,
        is_sure=lattice.is_consistent and is_between.sum() <= _MOST_BETWEEN * len(tissue),
    )


def _centres(shapes: Shapes) -> Points:
    return np.asarray(shapely.get_coordinates(shapely.centroid(shapely.convex_hull(shapes))))


def _widths(shapes: Shapes) -> NDArray[np.float64]:
    return np.asarray(2 * shapely.minimum_bounding_radius(shapes))


def _sizes(shapes: Shapes, diameter: float) -> NDArray[np.float64]:
    return np.asarray(shapely.area(shapes) / (np.pi / 4 * diameter**2))


def _key(place: NDArray[np.float64]) -> Place:
    return round(float(place[0]), 3), round(float(place[1]), 3)


def _places_near(shape: shapely.Geometry, places: Places, centres: Points, ruler: Ruler) -> Centres:
    """Return the centres of the places around a shape, as the nearest whole cores foretell them."""
    middle = shapely.get_coordinates(shape.envelope.centroid)
    reach = int(np.ceil(_widths(shape) / 2 / ruler.pitch_um))
    around = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    nearest = np.linalg.norm(centres - middle, axis=1).argsort()[:_FORETELLERS]
    foretold = defaultdict(list)
    for core, away in zip(nearest, ruler.pitches(middle) - ruler.pitches(centres[nearest]), strict=True):
        for step in np.round(away) + around:
            foretold[_key(places[core] + step)].append(middle[0] + (step - away) @ ruler.steps_um)
    return {key: np.mean(guesses, axis=0) for key, guesses in foretold.items()}


def _shares(
    fragment: shapely.Geometry, centres: Centres, radius: float, diameter: float
) -> dict[Place, shapely.Geometry]:
    """Return what each place takes of the fragment: nothing, if it lies between them."""
    keys, points = list(centres), shapely.points(list(centres.values()))
    parts = shapely.intersection(fragment, shapely.buffer(points, radius))
    if _widths(fragment) <= (1 + _SIZE_SPREAD) * diameter:
        second, first = np.sort(shares := shapely.area(parts) / fragment.area)[-2:]
        is_own = first >= _LEAST_OWN and second <= _MOST_SHARED * first
        return {keys[shares.argmax()]: fragment} if is_own else {}
    fused = np.flatnonzero(_sizes(parts, diameter) >= _LEAST_CORE)
    near = fragment.intersection(shapely.union_all(shapely.buffer(points[fused], _FUSED_REACH * diameter)))
    return {keys[at]: parts[at] for at in fused} if near.area >= _LEAST_FUSED * fragment.area else {}


def _outlines(shapes: Shapes) -> Shapes:
    outlines = shapely.buffer(shapely.convex_hull(shapes), RIM_UM, quad_segs=2)
    for index, other in shapely.STRtree(shapes).query(outlines, predicate="intersects").T:
        if index != other:
            outlines[index] = outlines[index].difference(shapes[other])
    return np.asarray(outlines)
