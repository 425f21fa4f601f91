"""The rows and columns that points lie in.

A place is (column, row) in pitches from an arbitrary core. Places are counted from neighbour to neighbour, so
that the drift of a stretched section never adds up. They are whole numbers, except beyond a gap that is no
whole number of pitches: between the sectors of an array, or between staggered rows.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Points

Places = NDArray[np.float64]  # (count, 2); NaN for a point off the lattice
Indices = NDArray[np.int64]

_ON_LATTICE = 0.3  # of a pitch
_NEIGHBOURS = 4
_LEAST_SECTOR = 3  # fewer cores off the lattice have drifted, or mark the orientation
_LONGEST_STEP = 3.4  # pitches; further from all others, a core could be a row off
_MOST_DOUBTFUL_GAPS = 4
_DRIFT_DAMPING = (1, 1, 2, 2, 2)  # the scatter of single cores, over the usual size of each term


@dataclass(frozen=True)
class Ruler:
    """Measures in pitches on a section that has been stretched, sheared and bent."""

    steps_um: NDArray[np.float64]  # (2, 2): to the next column, and to the next row
    middle_um: NDArray[np.float64]
    drift: NDArray[np.float64]  # (5, 2): what each of `terms` adds to the column and the row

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
    is_staggered = _misfit(near - 0.5) <= 0.1
    is_regular = (_misfit(near) <= 0.2) | (is_staggered if is_staggered.mean() > 0.3 else False)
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
    return 0.5 if len(gaps) and np.median(gaps) < 0.7 else 1.0


def _tilt(steps: NDArray[np.complex128]) -> float:
    """Return the smallest turn that makes the steps those of a square or a staggered array."""
    square, staggered = (abs(np.exp(1j * count * np.angle(steps)).mean()) for count in (4, 6))
    # Twice the lattice's directions, since the neighbours of a lost core are each other's diagonal ones.
    directions = 12 if staggered > max(0.8, square + 0.2) else 8
    return float(np.angle(np.exp(1j * directions * np.angle(steps)).mean())) / directions


def _steps(offsets: NDArray[np.complex128], tilt: float) -> NDArray[np.float64]:
    along = np.exp(1j * tilt)
    across, down = (_usual_step(offsets, direction) for direction in (along, 1j * along))
    shortest = np.abs(offsets[offsets != 0]).min()
    across = across or (down * -1j if down else shortest * along)
    down = down or across * 1j
    steps = []
    for step, other in ((across, down), (down, across)):
        # Two or three rows that lie twice as far apart as the columns have lost the rows between them.
        ratio, span = abs(step / other), (offsets / step).real.max()
        is_multiple = ratio > 1.5 and abs(ratio - round(ratio)) < 0.15 and span < 2.5
        steps.append(step / round(ratio) if is_multiple else step)
    return np.array([[step.real, step.imag] for step in steps])


def _usual_step(offsets: NDArray[np.complex128], direction: complex) -> complex:
    """Return the usual step to the next point in about that direction, or 0 if there is none."""
    turned = offsets / direction
    lengths = np.where((np.abs(np.angle(turned)) < np.radians(17)) & (offsets != 0), np.abs(offsets), np.inf)
    steps = offsets[np.arange(len(offsets)), lengths.argmin(axis=1)][np.isfinite(lengths.min(axis=1))]
    if not len(steps):
        return 0
    short = np.quantile(np.abs(steps), 0.25, method="lower")  # the longer ones pass over lost cores
    steps = steps[np.abs(np.abs(steps) / short - 1.1) < 0.35]
    return complex(np.median(steps.real), np.median(steps.imag))


def _misfit(steps: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.abs(steps - np.round(steps)).max(axis=-1))


def _with_drift(ruler: Ruler, centres_um: Points) -> Ruler:
    """Learn the drift from the steps between neighbours, to know it across the gaps that lost cores leave."""
    terms = ruler.terms(centres_um)
    causes, effects = [np.diag(_DRIFT_DAMPING)], [np.zeros((5, 2))]
    for patch in _patches(ruler.pitches(centres_um)):
        own = terms[list(patch)]
        errors = np.array(list(patch.values())) - own[:, :2]
        causes.append(own - own.mean(axis=0))
        effects.append(errors - errors.mean(axis=0))
    return replace(ruler, drift=np.linalg.lstsq(np.concatenate(causes), np.concatenate(effects))[0])


def _is_consistent(pitches: Places, places: Places) -> bool:
    steps = pitches - pitches[:, None]
    slips = np.abs(places - places[:, None] - steps).max(axis=-1)[np.abs(steps).max(axis=-1) < 2.5]
    gaps = (np.diff(np.sort(each)) / line_spacing(each) for each in places[~np.isnan(places[:, 0])].T)
    return not (slips > 0.6).any() and not any((np.abs(each - 0.5) < 0.2).any() for each in gaps)


def _places(pitches: Points) -> Places:
    """Join the patches to the largest, the nearest first, by the steps between their closest points."""
    waiting = sorted(_patches(pitches), key=len, reverse=True)
    places = np.full(pitches.shape, np.nan)
    first = waiting.pop(0)
    places[list(first)] = list(first.values())
    distances = np.linalg.norm(pitches - pitches[:, None], axis=-1)
    while waiting:
        placed = np.flatnonzero(~np.isnan(places[:, 0]))
        reach = distances[placed].min(axis=0)
        patch = min(waiting, key=lambda patch: (len(patch) < _LEAST_SECTOR, reach[list(patch)].min()))
        waiting = [other for other in waiting if other is not patch]
        members, own = np.array(list(patch)), np.array(list(patch.values()))
        between = distances[np.ix_(placed, members)]
        anchors, ends = np.unravel_index(between.argsort(axis=None)[:_NEIGHBOURS], between.shape)
        anchors = placed[anchors]
        shift = np.median(places[anchors] + pitches[members[ends]] - pitches[anchors] - own[ends], axis=0)
        whole = places[anchors[0]] + np.round(shift - places[anchors[0]])
        # Between lines that are there already, a part of a step is drift, unless it is half of one.
        lines = places[placed][_misfit(places[placed] - places[anchors[0]]) < 0.01]
        is_among = ((own + whole).min(axis=0) <= lines.max(axis=0)) & (
            (own + whole).max(axis=0) >= lines.min(axis=0)
        )
        fits = np.abs(shift - whole) <= np.where(is_among, 0.4, _ON_LATTICE)
        if (fits.all() and between.min() <= _LONGEST_STEP) or len(patch) >= _LEAST_SECTOR:
            places[members] = own + np.where(fits, whole, shift)
    is_shared = (np.abs(places - places[:, None]).max(axis=-1) < _ON_LATTICE).sum(axis=1) > 1
    places[is_shared] = np.nan
    return places


def _patches(pitches: Points) -> list[dict[int, NDArray[np.float64]]]:
    """Group the points that whole steps to a neighbour connect, the surest steps first, with their places."""
    steps = pitches - pitches[:, None]
    doubts = np.where(np.abs(np.round(steps)).max(axis=-1) == 1, _misfit(steps), np.inf)
    patches: list[dict[int, NDArray[np.float64]]] = []
    least_doubt, reached_from = np.full(len(pitches), np.inf), np.zeros(len(pitches), int)
    waiting = np.arange(len(pitches))
    while len(waiting):
        point = int(waiting[least_doubt[waiting].argmin()])
        if least_doubt[point] <= 0.22:
            source = int(reached_from[point])
            patches[-1][point] = patches[-1][source] + np.round(steps[source, point])
        else:
            patches.append({point: np.zeros(2)})
        reached_from[doubts[point] < least_doubt] = point
        least_doubt = np.minimum(least_doubt, doubts[point])
        waiting = waiting[waiting != point]
    return patches
