"""The hot spots that a bed's true figures might have, by drawing sets of them from its candidates."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import UM2_PER_MM2, Points
from mitostroma.measure.bed import Bed
from mitostroma.measure.grid import MAX_RADIUS_UM, STEP_UM, Grid
from mitostroma.measure.true_rate import Floats, Rates

CELL_STEPS = 2  # figures are counted in cells of 2 × 2 grid steps
CELL_UM = CELL_STEPS * STEP_UM
NEIGHBOURHOOD_CELLS = 9  # the side of the square within which figures make one another likelier
LEAST_LOCAL_RATE = 0.1  # of the bed's

Cells = NDArray[np.intp]  # flat indices


class CoarseCircles:
    """A circle of the hot spot's area of bed around every cell, to count many sets of figures at once."""

    def __init__(self, bed: Bed, area_mm2: float) -> None:
        self._grid = Grid.over(bed.labels)
        fine = self._grid.areas(bed.labels) / np.float32(UM2_PER_MM2)
        fine = np.pad(fine, [(0, -side % CELL_STEPS) for side in fine.shape])
        self.bed_mm2 = fine.reshape(len(fine) // CELL_STEPS, CELL_STEPS, -1, CELL_STEPS).sum(axis=(1, 3))
        self.cells: Cells = np.flatnonzero(self.bed_mm2)
        self._squared_radii = self._grow(area_mm2)

    def cells_of(self, points_um: Points) -> Cells:
        steps = np.floor(points_um / STEP_UM + 0.5).astype(int) - (self._grid.box.x, self._grid.box.y)
        return np.ravel_multi_index((steps // CELL_STEPS).T[::-1], self.bed_mm2.shape, mode="clip")

    def most(self, counts: NDArray[np.uint16]) -> NDArray[np.int64]:
        """Take (all cells, sets) counts, and return each set's fullest circle."""
        return np.asarray(self._sums(counts, self._squared_radii).max(axis=0, initial=0), np.int64)

    def _grow(self, area_mm2: float) -> NDArray[np.intp]:
        """Bisect each squared radius, in cells. It is −1 where no circle holds enough bed."""
        areas, needed_mm2 = self.bed_mm2.reshape(-1, 1).astype(float), area_mm2 - 2 * (CELL_UM / 1000) ** 2
        widest = int(MAX_RADIUS_UM / CELL_UM) ** 2
        low, high = np.zeros(len(self.cells), np.intp), np.full(len(self.cells), widest + 1)
        while (low < high).any():
            middle = np.minimum((low + high) // 2, widest)
            enough = self._sums(areas, middle)[:, 0] >= needed_mm2
            low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
        return np.where(high > widest, -1, high)

    def _sums(self, values: NDArray[np.number], squared_radii: NDArray[np.intp]) -> NDArray[np.number]:
        """Add up each circle row by row, from running sums. Those may wrap around: differences hold."""
        running, width = values.cumsum(axis=0, dtype=values.dtype), self.bed_mm2.shape[1]
        sums = np.zeros((len(self.cells), values.shape[1]), values.dtype)
        reach = math.isqrt(squared_radii.max(initial=0))
        for row in range(-reach, reach + 1):
            crossed = np.flatnonzero(squared_radii >= row**2)
            middles = self.cells[crossed] + row * width
            halves = np.sqrt(squared_radii[crossed] - row**2).astype(np.intp)
            sums[crossed] += running[middles + halves] - running[middles - halves - 1]
        return sums


def draw_hotspot_counts(
    circles: CoarseCircles, cells: Cells, bands: NDArray[np.intp], rates: Rates, random: np.random.Generator
) -> NDArray[np.int64]:
    """Keep each candidate by its chance of being true, add missed figures, and count the fullest circle."""
    chances = rates.true_shares.mean(axis=0)[bands]
    # Look-alikes cluster too, as in inflamed tissue, and their many weak candidates show where.
    crowding = _local_rates(circles, cells, 1 - chances)[cells]
    local = _local_rates(circles, cells, chances / (chances + (1 - chances) * crowding))
    bed_cells, draws = circles.cells, len(rates.missed_per_mm2)
    weights = (circles.bed_mm2.ravel() * local)[bed_cells].cumsum()
    counts = np.zeros((len(local), draws), np.uint16)
    for draw in range(draws):
        true = rates.true_per_mm2[draw, bands] * local[cells]
        kept = random.random(len(cells)) * (true + rates.false_per_mm2[draw, bands] * crowding) < true
        missed = random.random(random.poisson(rates.missed_per_mm2[draw] * weights[-1])) * weights[-1]
        np.add.at(counts[:, draw], np.append(cells[kept], bed_cells[weights.searchsorted(missed)]), 1)
    return circles.most(counts)


def _local_rates(circles: CoarseCircles, cells: Cells, chances: Floats) -> Floats:
    """Return each cell's rate of one kind of candidate against the bed's: a linear empirical Bayes estimate.

    It stays at 1 unless they are more clustered than chance would leave them.
    """

    def around(values: NDArray[np.floating]) -> Floats:
        square = (NEIGHBOURHOOD_CELLS, NEIGHBOURHOOD_CELLS)
        sums = cv2.boxFilter(values.reshape(circles.bed_mm2.shape), -1, square, normalize=False)
        return np.asarray(sums, float).ravel()

    share_of_bed = around(circles.bed_mm2 / circles.bed_mm2.sum(dtype=float))
    found = around(np.bincount(cells, chances, circles.bed_mm2.size).astype(float))
    excess = found - chances.sum() * share_of_bed
    noise = (chances**2).sum() * share_of_bed  # also how much the excess grows with the local rate
    inside = circles.cells
    variance = max((excess**2 - noise)[inside].sum(), 0) / max((noise**2)[inside].sum(), 1e-9)
    rates = np.maximum(1 + variance * excess / (1 + variance * noise), LEAST_LOCAL_RATE)
    # Clustering only moves figures. Around a tight cluster the floor alone would add some.
    return rates / np.average(rates[inside], weights=circles.bed_mm2.ravel()[inside])
