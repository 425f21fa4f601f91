"""The rows and columns that points lie in.

A place is (column, row) in pitches from an arbitrary core. Places are counted from neighbour to neighbour, so
that the drift of a stretched section never adds up. They are whole numbers, except beyond a gap that is no
whole number of pitches: between the sectors of an array, or between staggered rows.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from mitostroma.geometry import Points

Places = NDArray[np.float64]  # (count, 2); NaN for a point off the lattice
Indices = NDArray[np.int64]

# Distances are in pitches.
_AHEAD_DEG = 17  # The next core of a row or column lies within this angle of its direction.
_SINGLE_STEP = 0.75, 1.45  # A step that passes over no lost core has this length, by the shortest quarter's.
_MULTIPLE = 0.15  # Rows this near to a whole multiple of the columns' pitch may have lost those between them.
_MOST_SPARSE_LINES = 3  # That is assumed only if there are no more of them than this.
_SIXFOLD, _SIXFOLD_LEAD = 0.8, 0.2  # A staggered array's steps agree this well at 60°, and so much above 90°.
_REGULAR, _HALF_REGULAR = 0.2, 0.1  # A step is regular this near to a whole one, or this near to half of one.
_LEAST_STAGGERED = 0.3  # Half steps count only if this share of all steps are such.
_STAGGERED_SPACING = 0.7  # Lines that usually lie closer than this are half a pitch apart.
_SURE_STEP = 0.22  # Neighbours are joined into a patch if their step is this near to a whole one.
_ON_LATTICE, _AMONG_LINES = 0.3, 0.4  # A patch may lie this far off the lattice, or this far if amid it.
_NEIGHBOURS = 4  # It is placed by so many of its closest pairs with the cores that have a place.
_LEAST_SECTOR = 3  # Fewer cores off the lattice have drifted, or mark the orientation.
_LONGEST_STEP = 3.4  # Further from all others, a core could be a row off.
_NEAR, _MOST_SLIP = 2.5, 0.6  # The places of cores this near may not differ from their step by more.
_MOST_DOUBTFUL_GAPS = 4  # Each gap of unclear width doubles the numberings, so only so many are tried.
_DRIFT_DAMPING = (1, 1, 2, 2, 2)  # This is the scatter of single cores, over the usual size of each term.


@dataclass(frozen=True)
class Ruler:
    """Measures in pitches on a section that has been stretched, sheared and bent."""

    steps_um: NDArray[np.float64]  # (2, 2): to the next column, and to the next row
    middle_um: NDArray[np.float64]
    drift: NDArray[np.float64]  # (5, 2): what each of `terms` adds to the column and the row

    @property
    def pitch_um(self) -> float:
        return float(np.linalg.norm(self.steps_um, axis=1).min())

    def terms(self, points_um: Points) -> NDArray[np.float64]:
        x, y = ((points_um - self.middle_um) @ np.linalg.inv(self.steps_um)).T
        return np.column_stack([x, y, x * x, x * y, y * y])

    def pitches(self, points_um: Points) -> Places:
        terms = self.terms(points_um)
        return np.asarray(terms[:, :2] + terms @ self.drift)


@dataclass(frozen=True)
class Lattice:
    ruler: Ruler
    places: Places
    regularity: float  # the share of steps between near neighbours that are close to the lattice's
    is_consistent: bool  # near points agree on each other's places, and no line lies between two others


def fit_lattice(centres_um: Points, rough_centres_um: Points) -> Lattice:
    """Place two centres or more. The rough ones, of torn cores, only help to find the pitch."""
    points = np.concatenate([centres_um, rough_centres_um]) @ np.array([1, 1j])
    offsets = points - points[:, None]
    nearest = np.take_along_axis(offsets, np.abs(offsets).argsort(axis=1)[:, 1:3], axis=1)
    steps_um = _steps(offsets, _tilt(nearest))
    near = np.column_stack([nearest.real.ravel(), nearest.imag.ravel()]) @ np.linalg.inv(steps_um)
    is_staggered = _misfit(near - 0.5) <= _HALF_REGULAR
    is_regular = (_misfit(near) <= _REGULAR) | (is_staggered & (is_staggered.mean() > _LEAST_STAGGERED))
    ruler = Ruler(steps_um, centres_um.mean(axis=0), np.zeros((5, 2)))
    for _ in range(2):  # the second time, steps at the bent ends count too
        ruler = _with_drift(ruler, centres_um)
    pitches = ruler.pitches(centres_um)
    places = _places(pitches)
    return Lattice(ruler, places, float(is_regular.mean()), _is_consistent(pitches, places))


def numberings(positions: NDArray[np.float64]) -> list[Indices]:
    """Return each way to number the rows (or columns), the likeliest first.

    A gap of one and a half pitches may or may not stand for an empty row.
    """
    order = positions.argsort()
    gaps = np.diff(positions[order]) / line_spacing(positions)
    steps = np.round(gaps).astype(np.int64)
    doubtful = np.flatnonzero((np.abs(gaps - steps) > _ON_LATTICE) & (gaps > 1))[:_MOST_DOUBTFUL_GAPS]
    found = []
    for extra in itertools.product((0, 1), repeat=len(doubtful)):
        steps[doubtful] = np.floor(gaps[doubtful]) + extra
        indices = np.zeros(len(positions), np.int64)
        indices[order[1:]] = np.cumsum(np.maximum(steps, gaps > _ON_LATTICE))
        found.append(indices)
    return found


def line_spacing(positions: NDArray[np.float64]) -> float:
    """One pitch, or half of one where rows are staggered."""
    gaps = np.diff(np.sort(positions))
    gaps = gaps[gaps > _ON_LATTICE]
    return 0.5 if len(gaps) and np.median(gaps) < _STAGGERED_SPACING else 1.0


def _tilt(steps: NDArray[np.complex128]) -> float:
    """Return the smallest turn that makes the steps those of a square or a staggered array."""
    square, staggered = (abs(np.exp(1j * count * np.angle(steps)).mean()) for count in (4, 6))
    # Twice the lattice's directions, since the neighbours of a lost core are each other's diagonal ones.
    directions = 12 if staggered > max(_SIXFOLD, square + _SIXFOLD_LEAD) else 8
    return float(np.angle(np.exp(1j * directions * np.angle(steps)).mean())) / directions


def _steps(offsets: NDArray[np.complex128], tilt: float) -> NDArray[np.float64]:
    along = np.exp(1j * tilt)
    across, down = (_usual_step(offsets, direction) for direction in (along, 1j * along))
    shortest = np.abs(offsets[offsets != 0]).min()
    across = across or (down * -1j if down else shortest * along)
    down = down or across * 1j
    steps = []
    for step, other in ((across, down), (down, across)):
        ratio, lines = abs(step / other), round((offsets / step).real.max()) + 1
        is_multiple = round(ratio) > 1 and abs(ratio - round(ratio)) < _MULTIPLE
        steps.append(step / round(ratio) if is_multiple and lines <= _MOST_SPARSE_LINES else step)
    return np.array([[step.real, step.imag] for step in steps])


def _usual_step(offsets: NDArray[np.complex128], direction: complex) -> complex:
    """Return the usual step to the next point in about that direction, or 0 if there is none."""
    is_ahead = (np.abs(np.angle(offsets / direction, deg=True)) < _AHEAD_DEG) & (offsets != 0)
    nearest = np.where(is_ahead, np.abs(offsets), np.inf).argmin(axis=1)
    if not len(steps := offsets[np.arange(len(offsets)), nearest][is_ahead.any(axis=1)]):
        return 0
    lengths = np.abs(steps) / np.quantile(np.abs(steps), 0.25, method="lower")
    steps = steps[(lengths > _SINGLE_STEP[0]) & (lengths < _SINGLE_STEP[1])]
    return complex(np.median(steps.real), np.median(steps.imag))


def _misfit(steps: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.abs(steps - np.round(steps)).max(axis=-1))


def _with_drift(ruler: Ruler, centres_um: Points) -> Ruler:
    """Learn the drift from the steps between neighbours, to know it across the gaps that lost cores leave."""
    terms = ruler.terms(centres_um)
    causes, effects = [np.diag(_DRIFT_DAMPING)], [np.zeros((5, 2))]
    for members, places in _patches(ruler.pitches(centres_um)):
        own, errors = terms[members], places - terms[members, :2]
        causes.append(own - own.mean(axis=0))
        effects.append(errors - errors.mean(axis=0))
    return replace(ruler, drift=np.linalg.lstsq(np.concatenate(causes), np.concatenate(effects))[0])


def _is_consistent(pitches: Places, places: Places) -> bool:
    steps = pitches - pitches[:, None]
    slips = np.abs(places - places[:, None] - steps).max(axis=-1)[np.abs(steps).max(axis=-1) < _NEAR]
    gaps = (np.diff(np.sort(each)) / line_spacing(each) for each in places[~np.isnan(places[:, 0])].T)
    return not (slips > _MOST_SLIP).any() and not any((np.abs(each - 0.5) < _REGULAR).any() for each in gaps)


def _places(pitches: Points) -> Places:
    """Join the patches to the largest, the nearest first, by the steps between their closest points."""
    (members, own), *waiting = sorted(_patches(pitches), key=lambda patch: -len(patch[0]))
    places = np.full(pitches.shape, np.nan)
    places[members] = own
    distances = np.linalg.norm(pitches - pitches[:, None], axis=-1)
    while waiting:
        placed = np.flatnonzero(~np.isnan(places[:, 0]))
        reach = distances[placed].min(axis=0)
        turns = [(len(members) < _LEAST_SECTOR, reach[members].min()) for members, _ in waiting]
        members, own = waiting.pop(turns.index(min(turns)))
        between = distances[np.ix_(placed, members)]
        anchors, ends = np.unravel_index(between.argsort(axis=None)[:_NEIGHBOURS], between.shape)
        anchors = placed[anchors]
        shift = np.median(places[anchors] + pitches[members[ends]] - pitches[anchors] - own[ends], axis=0)
        whole = places[anchors[0]] + np.round(shift - places[anchors[0]])
        # Between lines that are there already, a part of a step is drift, unless it is half of one.
        lines = places[placed][_misfit(places[placed] - places[anchors[0]]) < 0.01]
        low, high = own.min(axis=0) + whole, own.max(axis=0) + whole
        is_among = (low <= lines.max(axis=0)) & (high >= lines.min(axis=0))
        fits = np.abs(shift - whole) <= np.where(is_among, _AMONG_LINES, _ON_LATTICE)
        if (fits.all() and between.min() <= _LONGEST_STEP) or len(members) >= _LEAST_SECTOR:
            places[members] = own + np.where(fits, whole, shift)
    is_shared = (np.abs(places - places[:, None]).max(axis=-1) < _ON_LATTICE).sum(axis=1) > 1
    places[is_shared] = np.nan
    return places


def _patches(pitches: Points) -> Iterator[tuple[NDArray[np.intp], Places]]:
    """Yield each group of points that whole steps connect, and their places by the surest of those steps."""
    steps = pitches - pitches[:, None]
    is_step = (np.abs(np.round(steps)).max(axis=-1) == 1) & (_misfit(steps) <= _SURE_STEP)
    forest = minimum_spanning_tree(is_step * (1 + _misfit(steps)))
    places = np.zeros(pitches.shape)
    for root in np.unique(connected_components(forest, directed=False)[1], return_index=True)[1]:
        members, before = breadth_first_order(forest, root, directed=False)
        for point in members[1:]:
            places[point] = places[before[point]] + np.round(steps[before[point], point])
        yield members, places[members]
