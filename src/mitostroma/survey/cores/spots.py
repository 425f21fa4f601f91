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

LEAST_REMNANT = 0.03  # of a whole core's area
_LEAST_CORE = 0.25  # less may be a crumb that has floated there
_LEAST_CORES = 4
RIM_UM = 24

Place = tuple[float, float]


@dataclass(frozen=True)
class Spots:
    """One entry each. Tissue that lies between the lattice's places has the place NaN."""

    places: Places
    centres_um: Points
    outlines_um: Shapes
    is_core: NDArray[np.bool_]  # enough tissue to show that a core was placed there
    steps_um: NDArray[np.float64]
    is_sure: bool  # that the rows and columns were counted rightly


def find_spots(pieces: Shapes, *, is_known_array: bool) -> Spots | None:
    """Return None if no lattice is found.

    Unless it is known to be one, an array has at least four round pieces of one size, in rows and columns,
    and little other tissue.
    """
    if (diameter := core_diameter_um(pieces)) is None:
        return None
    apart = pieces[are_whole_cores(pieces, diameter)]
    is_likely = len(apart) >= _LEAST_CORES and shapely.area(apart).sum() >= 0.4 * shapely.area(pieces).sum()
    if not (is_known_array or is_likely):
        return None
    pieces = parted(pieces, diameter)
    is_whole = are_whole_cores(pieces, diameter)
    if is_whole.sum() < 2:
        return None
    is_torn = ~is_whole & (widths_of(pieces) <= (1 + SIZE_SPREAD) * diameter)
    is_torn &= shapely.area(pieces) > np.pi / 8 * diameter**2  # over half, so never two of one core
    lattice = fit_lattice(centres_of(pieces[is_whole]), centres_of(pieces[is_torn]))
    is_close = np.linalg.norm(lattice.ruler.steps_um, axis=1).min() <= 4 * diameter
    # A few pieces line up by chance more easily. Beside four, there may be an orientation core.
    least_regularity = np.interp(is_whole.sum(), (4, 5, 8), (0.9, 0.8, 0.7))
    is_regular = is_close and lattice.regularity >= least_regularity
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
    radius = min(0.65 * diameter, np.linalg.norm(lattice.ruler.steps_um, axis=1).min() / 2)
    for fragment, width in zip(fragments, widths_of(fragments), strict=True):
        near = _places_near(fragment, width, places, centres, lattice.ruler)
        near = {key: centre_of.get(key, centre) for key, centre in near.items()}
        shares = _shares(fragment, width, near, radius, diameter)
        for key, share in shares.items():
            tissue[key].append(share)
            centre_of[key] = near[key]
        if not shares:
            loose.append(fragment)

    shapes = np.array([*map(shapely.union_all, tissue.values()), *loose], object)
    sizes = shapely.area(shapes) / (np.pi / 4 * diameter**2)
    is_kept = sizes >= LEAST_REMNANT
    body = shapely.multipoints(list(centre_of.values())).convex_hull.buffer(diameter / 2)
    is_between = shapely.intersects(body, shapely.centroid(loose)) & (sizes[len(tissue) :] >= _LEAST_CORE)
    return Spots(
        places=np.array([*tissue, *[(np.nan, np.nan)] * len(loose)])[is_kept],
        centres_um=np.array([*map(centre_of.get, tissue), *centres_of(np.array(loose, object))])[is_kept],
        outlines_um=_outlines(shapes[is_kept]),
        is_core=sizes[is_kept] >= _LEAST_CORE,
        steps_um=lattice.ruler.steps_um,
        is_sure=lattice.is_consistent and is_between.sum() <= len(tissue) / 10,
    )


def _key(place: NDArray[np.float64]) -> Place:
    return round(float(place[0]), 3), round(float(place[1]), 3)


def _places_near(
    shape: shapely.Geometry, width: float, places: Places, centres: Points, ruler: Ruler
) -> dict[Place, NDArray[np.float64]]:
    """Return the centres of the places around a shape, as the nearest whole cores foretell them."""
    middle = shapely.get_coordinates(shape.envelope.centroid)
    reach = int(np.ceil(width / 2 / np.linalg.norm(ruler.steps_um, axis=1).min()))
    around = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    nearest = np.linalg.norm(centres - middle, axis=1).argsort()[:4]
    foretold = defaultdict(list)
    for core, away in zip(nearest, ruler.pitches(middle) - ruler.pitches(centres[nearest]), strict=True):
        for step in np.round(away) + around:
            foretold[_key(places[core] + step)].append(middle[0] + (step - away) @ ruler.steps_um)
    return {key: np.mean(guesses, axis=0) for key, guesses in foretold.items()}


def _shares(
    fragment: shapely.Geometry,
    width: float,
    centres: dict[Place, NDArray[np.float64]],
    radius: float,
    diameter: float,
) -> dict[Place, shapely.Geometry]:
    """Return what each place takes of the fragment: nothing, if it lies between them."""
    keys, points = list(centres), shapely.points(list(centres.values()))
    parts = shapely.intersection(fragment, shapely.buffer(points, radius))
    areas = shapely.area(parts)
    if width <= (1 + SIZE_SPREAD) * diameter:
        second, first = np.sort(areas)[-2:] / fragment.area
        return {keys[areas.argmax()]: fragment} if first >= 0.6 and second <= first / 3 else {}
    fused = np.flatnonzero(areas >= _LEAST_CORE * np.pi / 4 * diameter**2)
    on_places = fragment.intersection(shapely.union_all(shapely.buffer(points[fused], 0.55 * diameter)))
    return {keys[at]: parts[at] for at in fused} if on_places.area >= 0.75 * fragment.area else {}


def _outlines(shapes: Shapes) -> Shapes:
    outlines = shapely.buffer(shapely.convex_hull(shapes), RIM_UM, quad_segs=2)
    for index, other in shapely.STRtree(shapes).query(outlines, predicate="intersects").T:
        if index != other:
            outlines[index] = outlines[index].difference(shapes[other])
    return np.asarray(outlines)
