"""Each core of a slide with its name and its case."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import shapely

from mitostroma.errors import InputError
from mitostroma.inputs.tables import Spellings
from mitostroma.inputs.tables.grid import letters
from mitostroma.slides import Slide
from mitostroma.survey.cores.fitting import fit_map
from mitostroma.survey.cores.lattice import Indices, line_spacing, numberings
from mitostroma.survey.cores.maps import TmaMap
from mitostroma.survey.cores.spots import LEAST_REMNANT, RIM_UM, Shapes, Spots, find_pieces, find_spots
from mitostroma.survey.mask import Survey

_LEAST_TISSUE_MM2 = 0.2  # Even four of the smallest cores hold more, if they are mostly fat.
_LEAST_DRAWN = 0.7  # QuPath's grid is of this slide if its cores hold this share of the tissue.
_MOST_MARKERS = 3  # A line of orientation cores has no more than these.
_MARKERS_SHARE, _APART_SHARE = 1 / 3, 1 / 2  # It has at most this share of a full line, or more if set apart.
_OWNER = 2  # A piece in two circles belongs to the one that holds this many times as much of it.


@dataclass(frozen=True)
class Core:
    name: str
    case: str | None
    outline_um: shapely.Geometry | None  # None for a lost core
    centre_um: tuple[float, float]


def place_cores(survey: Survey, tma_map: TmaMap | None, slide: Slide) -> list[Core]:
    """Return the cores row by row, and then those outside the rows, which are named extra-1, extra-2…

    Without a map, a slide that is no microarray has none. With one, every mapped position has a core.
    """
    if tma_map is None:
        return _without_map(survey)
    pieces = find_pieces(survey.mask)
    if tma_map.drawn:
        return _as_drawn(tma_map, pieces, slide)
    spots = find_spots(pieces, is_known_array=True)
    if spots is None or not spots.is_sure:
        raise InputError(
            f"{slide.path}: no rows of cores were found that are regular enough to fit {tma_map.path.name} "
            "to. It takes two whole cores, 0.4 to 3.3 mm wide. Check the slide and its scale, or lay the "
            "grid over it in QuPath and give its export as the map."
        )
    return _as_mapped(tma_map, spots, slide.path.name)


def _without_map(survey: Survey) -> list[Core]:
    if survey.tissue_mm2 < _LEAST_TISSUE_MM2:
        return []
    if not (spots := find_spots(find_pieces(survey.mask), is_known_array=False)):
        return []
    placed = spots.placed
    indices = np.column_stack([numberings(positions)[0] for positions in spots.places[placed].T])
    indices -= [_first_line(indices[spots.is_core[placed]], axis) for axis in (0, 1)]
    named = {
        int(placed[at]): f"{letters(indices[at, 1])}-{indices[at, 0] + 1}"
        for at in np.lexsort(indices.T)
        if indices[at].min() >= 0
    }
    return [_found(spots, spot, name, None) for spot, name in named.items()] + _extras(spots, set(named))


def _first_line(indices: Indices, axis: int) -> int:
    """Return the first row (or column) of the array proper. Orientation cores stand few to a line."""
    counts, crossing = (np.bincount(indices[:, each]) for each in (axis, 1 - axis))
    for line in np.flatnonzero(counts):
        is_apart = line + 1 < len(counts) and not counts[line + 1]
        share = _APART_SHARE if is_apart else _MARKERS_SHARE
        is_sparse = counts[line] <= min(_MOST_MARKERS, share * counts.max())
        is_alone = counts[line] == 1 and crossing[indices[indices[:, axis] == line, 1 - axis]] == 1
        if not (is_sparse or is_alone):
            return int(line)
    return 0


def _as_mapped(tma_map: TmaMap, spots: Spots, slide_name: str) -> list[Core]:
    placement, placed = fit_map(tma_map, spots, slide_name), spots.placed
    spot_at = {
        position: int(spot)
        for position, spot in zip(placement.positions, placed, strict=True)
        if position and not position.is_lost
    }
    steps_um = spots.steps_um * [[line_spacing(positions)] for positions in spots.places[placed].T]
    cores = []
    for index, position in placement.layout.items():
        if position in spot_at:
            cores.append(_found(spots, spot_at[position], position.name, position.case))
        else:
            offsets = index - placement.indices
            nearest = np.abs(offsets).sum(axis=1).argmin()
            centre_um = spots.centres_um[placed[nearest]] + offsets[nearest] @ steps_um
            cores.append(Core(position.name, position.case, None, tuple(centre_um.tolist())))
    return cores + _extras(spots, set(spot_at.values()))


def _as_drawn(tma_map: TmaMap, pieces: Shapes, slide: Slide) -> list[Core]:
    """QuPath's grid was laid over this very slide, and is taken as it is."""
    shapes = shapely.transform([core.shape_px for core in tma_map.drawn], lambda points: points * slide.mpp)
    tissue = shapely.union_all(pieces)
    if (share := tissue.intersection(shapely.union_all(shapes)).area / (tissue.area or 1)) < _LEAST_DRAWN:
        raise InputError(
            f"{tma_map.path} does not fit {slide.path.name}: its cores hold {share:.0%} of the tissue. "
            "Check that it was exported from this slide, and that the grid lies on the cores."
        )
    near_tissue, near_cores = shapely.STRtree(pieces), shapely.STRtree(shapes)
    names: Counter[str] = Counter()
    spellings, cores = Spellings(), []
    for at, (drawn, shape) in enumerate(zip(tma_map.drawn, shapes, strict=True)):
        outline = _own_part(at, shapes, pieces[near_tissue.query(shape, predicate="intersects")], near_cores)
        tissue_um2 = shapely.area(shapely.intersection(pieces[near_tissue.query(outline)], outline)).sum()
        is_lost = drawn.is_missing or tissue_um2 < LEAST_REMNANT * shape.area
        names[name := drawn.name or f"core-{at + 1}"] += 1
        unique = name if names[name] == 1 else f"{name} ({names[name]})"
        case = spellings.first(drawn.case) if drawn.case else None
        cores.append(Core(unique, case, None if is_lost else outline, shape.centroid.coords[0]))
    return cores


def _own_part(at: int, shapes: Shapes, pieces: Shapes, tree: shapely.STRtree) -> shapely.Geometry:
    """A wide circle may take in the rim of the next patient's core, or overlap that core's circle."""
    own = shapes[at]
    for piece in pieces:
        others = [other for other in tree.query(piece, predicate="intersects") if other != at]
        most = shapely.area(shapely.intersection(shapes[others], piece)).max(initial=0)
        inside = shapes[at].intersection(piece).area
        if most > _OWNER * inside:
            own = own.difference(piece.buffer(RIM_UM))
        elif _OWNER * most > inside:  # cores that touch
            own = own.difference(shapely.union_all(shapes[others]))
    return own


def _found(spots: Spots, spot: int, name: str, case: str | None) -> Core:
    return Core(name, case, spots.outlines_um[spot], tuple(spots.centres_um[spot].tolist()))


def _extras(spots: Spots, named: set[int]) -> list[Core]:
    rest = [spot for spot in np.lexsort(spots.centres_um.T) if spot not in named and spots.is_core[spot]]
    return [_found(spots, spot, f"extra-{number}", None) for number, spot in enumerate(rest, 1)]
