"""Laying a map over the cores that were found, where only one way fits.

Any core may be lost, a whole row too, so a lost core never speaks against a placement. What does is a
stray: a core where the map has none. One at the map's edge or outside it may be an orientation core that
nobody entered, and counts less.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mitostroma.errors import InputError
from mitostroma.inputs.tables.grid import cell_error
from mitostroma.survey.cores.lattice import Indices, numberings
from mitostroma.survey.cores.maps import Layout, Position, TmaMap
from mitostroma.survey.cores.spots import Spots

_OUTSIDE, _INSIDE = 1, 2  # A stray counts this much at the map's edge or outside it, and this much within.
_MOST_STRAYS, _MOST_STRAY_SHARE = 4, 0.1  # A map fits with so many strays, or with this share of the cores.
_NEVER_STRAY_SHARE = 1 / 3  # However small the array, it does not fit with more than this share.
_LEAD, _LEAST_LEAD = 3, 2  # A rival is ruled out if its own strays count so many times more, and this much.
_TURNS = {
    "turned by 180°": ((-1, 0), (0, -1)),
    "mirrored left to right": ((-1, 0), (0, 1)),
    "mirrored top to bottom": ((1, 0), (0, -1)),
    "turned by 90° clockwise": ((0, 1), (-1, 0)),
    "turned by 90° anticlockwise": ((0, -1), (1, 0)),
    "with rows and columns exchanged": ((0, 1), (1, 0)),
    "turned by 90° and mirrored": ((0, -1), (-1, 0)),
}
_BY_HAND = "or lay the grid over the slide in QuPath and give its export as the map"


@dataclass(frozen=True)
class Placement:
    layout: Layout
    indices: Indices  # each spot's (column, row) in the layout
    strays: NDArray[np.int64]  # what each spot counts against the placement

    @property
    def positions(self) -> list[Position | None]:
        return [self.layout.get((x, y)) for x, y in self.indices.tolist()]

    @property
    def lost(self) -> list[Position]:
        """Leaves out the cores that the map marks as lost."""
        found = set(self.positions)
        return [each for each in self.layout.values() if not each.is_lost and each not in found]


def fit_map(tma_map: TmaMap, spots: Spots, slide_name: str) -> Placement:
    """Return the placement of the spots that are on the lattice, or raise."""
    places, is_core = spots.places[spots.placed], spots.is_core[spots.placed]
    grids = [np.column_stack(pair) for pair in itertools.product(*map(numberings, places.T))]
    misfit = f"{tma_map.path} does not fit {slide_name}"

    def placements(layouts: list[Layout]) -> list[Placement]:
        pairs = itertools.product(layouts, grids)
        found = (each for layout, grid in pairs for each in _likeliest(layout, grid, is_core))
        return sorted(found, key=lambda placement: placement.strays.sum())

    best, *rivals = placements(list(tma_map.layouts))
    least_strays = {
        turn: placements([_turned(layout, np.array(matrix)) for layout in tma_map.layouts])[0].strays.sum()
        for turn, matrix in _TURNS.items()
    }
    turn = min(least_strays, key=least_strays.__getitem__)
    if least_strays[turn] < min(best.strays.sum(), _MOST_STRAYS + 1):
        raise InputError(
            f"{misfit} as well as it would {turn}. Write the map as the image shows the array, with "
            f"every orientation core in it as '(marker)', {_BY_HAND}."
        )
    count = spots.is_core.sum()
    unmapped = np.count_nonzero(best.strays) + count - is_core.sum()
    if unmapped > min(max(_MOST_STRAYS, _MOST_STRAY_SHARE * count), _NEVER_STRAY_SHARE * count):
        columns, rows = np.ptp(list(best.layout), axis=0) + 1
        across, down = np.ptp(best.indices, axis=0) + 1
        raise InputError(
            f"{misfit}: {unmapped} of the {count} cores found have no place in it. It has {rows} rows "
            f"and {columns} columns, and the slide {down} and {across}. Check that it is this slide's map "
            f"and has an empty row or column for each gap in the array, {_BY_HAND}."
        )
    if (best.strays == _INSIDE).any():
        raise _contradiction(tma_map, best, slide_name)
    if rival := next((rival for rival in rivals if not _beats(best, rival)), None):
        own, others = best.positions, rival.positions
        at = next(at for at in np.lexsort(best.indices.T) if own[at] != others[at])
        first, second = _described(own[at]), _described(others[at])
        x_mm, y_mm = spots.centres_um[spots.placed][at] / 1000
        raise InputError(
            f"{tma_map.path} fits {slide_name} in more than one placement, so no core was given a case: the "
            f"core at x = {x_mm:.1f} mm, y = {y_mm:.1f} mm may be {first} or {second}. Mark the lost cores "
            f"in the map, as in 'P17 (lost)', and each orientation core as '(marker)', {_BY_HAND}."
        )
    return best


def _likeliest(layout: Layout, grid: Indices, is_core: NDArray[np.bool_]) -> Iterator[Placement]:
    """Yield the best shift of the grid, and every other that `_beats` could fail to rule out."""
    cells = np.array(list(layout))
    corner, margin = cells.min(axis=0), grid.max(axis=0) + 1
    size = cells.max(axis=0) - corner + 1
    costs = np.full(size + 2 * margin, _OUTSIDE)
    costs[margin[0] + 1 : margin[0] + size[0] - 1, margin[1] + 1 : margin[1] + size[1] - 1] = _INSIDE
    costs[*(cells - corner + margin).T] = [_INSIDE * position.is_lost for position in layout.values()]
    width, height = size + margin
    totals = np.zeros((width, height), np.int64)
    for x, y in grid[is_core]:
        totals += costs[x : x + width, y : y + height]
    # The second bound spares listing the rivals of a placement with so many strays that it is refused anyway.
    least, most = totals.min(), _MOST_STRAYS + _MOST_STRAY_SHARE * len(grid)
    for shift in np.argwhere(totals <= min(_LEAD * least + _LEAST_LEAD - 1, least + (_LEAD + 1) * most)):
        yield Placement(layout, grid + shift + corner - margin, costs[*(grid + shift).T] * is_core)


def _turned(layout: Layout, matrix: Indices) -> Layout:
    return dict(zip(map(tuple, (np.array(list(layout)) @ matrix).tolist()), layout.values(), strict=True))


def _beats(best: Placement, rival: Placement) -> bool:
    """Strays that both have say nothing. An almost complete array needs less of a lead."""
    own, others = (int(np.maximum(a.strays - b.strays, 0).sum()) for a, b in ((best, rival), (rival, best)))
    if others >= max(_LEAST_LEAD, _LEAD * own) or best.positions == rival.positions:
        return True
    return others > own and own <= 1 and len(best.lost) <= 1


def _described(position: Position | None) -> str:
    if position is None:
        return "one that the map does not have"
    return f"{position.name} ({position.case or 'no case'})"


def _contradiction(tma_map: TmaMap, best: Placement, slide_name: str) -> InputError:
    x, y = best.indices[best.strays.argmax()].tolist()
    if position := best.layout.get((x, y)):
        cause = f"it is marked as lost, but {slide_name} has a core there. Correct the map, {_BY_HAND}."
        return cell_error(tma_map.path, position.cell, cause)
    right, down = min(np.subtract((x, y), list(best.layout)).tolist(), key=lambda step: np.abs(step).sum())
    row, column = best.layout[x - right, y - down].cell
    return cell_error(
        tma_map.path,
        (row + down, column + right),
        f"it is empty, but {slide_name} has a core there. Check that it is this slide's map. "
        "Enter a core that is no patient's in brackets, as '(control)' or '(withdrawn)'.",
    )
