"""The tissue at each place of an array, be it a whole core, its fragments or a part of fused cores."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.geometry import Points
from mitostroma.survey.cores.lattice import Lattice, Places, Ruler, fit_lattice
from mitostroma.survey.cores.pieces import (
    SIZE_SPREAD,
    Shapes,
    are_whole_cores,
    centres_of,
    core_diameter_um,
    parted,
    widths_of,
)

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


def find_spots(pieces: Shapes, *, is_known_array: bool) -> Spots | None:
    """Return None if no lattice is found. Unless the slide is known to be an array, it must be regular."""
    if (diameter := core_diameter_um(pieces)) is None:
        return None
    apart = shapely.area(pieces[are_whole_cores(pieces, diameter)])
    is_likely = len(apart) >= _LEAST_CORES and apart.sum() >= _LEAST_IN_CORES * shapely.area(pieces).sum()
    if not (is_known_array or is_likely):
        return None
    pieces = parted(pieces, diameter)
    is_whole = are_whole_cores(pieces, diameter)
    if is_whole.sum() < 2:
        return None
    is_torn = ~is_whole & (widths_of(pieces) <= (1 + SIZE_SPREAD) * diameter)
    is_torn &= _sizes(pieces, diameter) > _LEAST_TORN
    lattice = fit_lattice(centres_of(pieces[is_whole]), centres_of(pieces[is_torn]))
    is_regular = lattice.regularity >= np.interp(is_whole.sum(), *_REGULARITY)
    is_regular &= lattice.ruler.pitch_um <= _WIDEST_PITCH * diameter
    if not (is_known_array or is_regular) or np.isnan(lattice.places).all():
        return None
    return _gathered(pieces[is_whole], pieces[~is_whole], lattice, diameter)


def _gathered(cores: Shapes, fragments: Shapes, lattice: Lattice, diameter: float) -> Spots:
    """Give fragments to the place where they lie, never to each other: two halves may be two patients'."""
    is_placed = ~np.isnan(lattice.places[:, 0])
    places, centres = lattice.places[is_placed], centres_of(cores[is_placed])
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
        centres_um=np.array([*map(centre_of.get, tissue), *centres_of(np.array(loose, object))])[is_kept],
        outlines_um=_outlines(shapes[is_kept]),
        is_core=sizes[is_kept] >= _LEAST_CORE,
        steps_um=lattice.ruler.steps_um,
        is_sure=lattice.is_consistent and is_between.sum() <= _MOST_BETWEEN * len(tissue),
    )


def _sizes(shapes: Shapes, diameter: float) -> NDArray[np.float64]:
    return np.asarray(shapely.area(shapes) / (np.pi / 4 * diameter**2))


def _key(place: NDArray[np.float64]) -> Place:
    return round(float(place[0]), 3), round(float(place[1]), 3)


def _places_near(shape: shapely.Geometry, places: Places, centres: Points, ruler: Ruler) -> Centres:
    """Return the centres of the places around a shape, as the nearest whole cores foretell them."""
    middle = shapely.get_coordinates(shape.envelope.centroid)
    reach = int(np.ceil(widths_of(shape) / 2 / ruler.pitch_um))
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
    if widths_of(fragment) <= (1 + SIZE_SPREAD) * diameter:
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
