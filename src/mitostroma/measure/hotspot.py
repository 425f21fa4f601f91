"""The hot spot: of the circles that hold a set area of bed, the one with the most mitoses.

Growing a circle pixel by pixel at every grid point would take minutes. So radii are first bounded from
above on the coarse grid, which bounds the counts, and only circles that could still win are grown exactly.
"""

import math
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measure.bed import Bed
from mitostroma.measure.grid import MAX_RADIUS_UM, STEP_UM, Areas, Circle, Grid, occupied_tiles, sum_within

RADIUS_STEP_UM = 25.0
# The coarse grid misjudges a circle's area by less than a rim of this width.
UNCERTAIN_RIM_UM = 2.5


class SpotFinder:
    """The circles of one bed. They depend on no mitosis, so each is grown once."""

    def __init__(self, bed: Bed, area_mm2: float) -> None:
        self._bed, self._area_mm2 = bed, area_mm2
        self.circle_at = cache(self._grow)

    def _grow(self, x_um: float, y_um: float, likely_within_um: float = MAX_RADIUS_UM) -> Circle | None:
        """Return the smallest circle around a point that holds enough bed, if 2.5 mm are enough."""
        labels = self._bed.labels
        needed_px = max(math.ceil(round(self._area_mm2 * UM2_PER_MM2 / labels.mpp**2, 6)), 1)
        for reach_um in sorted({min(likely_within_um, MAX_RADIUS_UM), MAX_RADIUS_UM}):
            box = Circle(x_um, y_um, reach_um).box(labels.mpp).intersection(labels.extent)
            across_um = (np.arange(box.x, box.right) + 0.5) * labels.mpp - x_um  # to the pixels' centres
            down_um = (np.arange(box.y, box.bottom) + 0.5) * labels.mpp - y_um
            squares = (down_um[:, None] ** 2 + across_um**2)[labels.read(box) > 0]
            if len(squares) >= needed_px:
                radius_um = math.sqrt(np.partition(squares, needed_px - 1)[needed_px - 1])
                if radius_um <= reach_um:
                    return Circle(x_um, y_um, radius_um)
        return None

    @cached_property
    def _grid(self) -> tuple[Points, NDArray[np.float64], NDArray[np.float64]]:
        """The grid points that may have a circle, each with an estimate and an upper bound of its radius."""
        labels, area_um2 = self._bed.labels, self._area_mm2 * UM2_PER_MM2
        grid = Grid.over(labels)
        areas, is_centre = grid.areas(labels), grid.lies_in(labels)
        found = [np.empty((0, 4))]
        for box in occupied_tiles(is_centre):
            most_um2 = np.minimum(
                sum_within(areas, box, MAX_RADIUS_UM) + _uncertainty_um2(MAX_RADIUS_UM),
                # Tighter for a lone fragment that is just too small: its every point would be tried in vain.
                sum_within(areas, box, MAX_RADIUS_UM + 1.5 * STEP_UM) * 1.0001,
            )
            rows, columns = np.nonzero(is_centre[box.slices] & (most_um2 >= area_um2))
            radii_um = _first_reaching(areas, box, (rows, columns), area_um2)
            found.append(np.column_stack([grid.points_um(rows + box.y, columns + box.x), *radii_um]))
        table = np.vstack(found)
        # Rounding leaves ties to the grid's order, not to the last digits of one processor's arithmetic.
        return table[:, :2], table[:, 2].round(), table[:, 3]

    def busiest(self, points_um: Points, *, limit: int = 1, at_least: int = 0) -> list[Circle]:
        """Return the hot spot, and up to `limit` in all: each the best that overlaps no earlier one.

        The list is empty where no circle holds enough bed and `at_least` of the points. Among equal counts
        the smallest circle wins; radii are compared to about a micrometre.
        """
        if self._bed.area_mm2 < self._area_mm2 or len(points_um) < at_least:
            return []
        centres_um, radii_um, upper_radii_um = self._grid
        upper_counts = KDTree(points_um).query_ball_point(centres_um, upper_radii_um, return_length=True)
        queue = np.lexsort((radii_um, -upper_counts))
        spots: list[Circle] = []
        while len(spots) < limit:
            best, best_rank = None, (at_least, -math.inf)
            for index in queue:
                if (upper_counts[index], -radii_um[index]) <= best_rank:
                    break
                circle = self.circle_at(*centres_um[index].tolist(), likely_within_um=upper_radii_um[index])
                if circle and (rank := (int(circle.holds(points_um).sum()), -radii_um[index])) > best_rank:
                    best, best_rank = circle, rank
            if best is None:
                break
            spots.append(best)
            apart_um = np.hypot(*(centres_um[queue] - (best.x_um, best.y_um)).T)
            queue, at_least = queue[apart_um > best.radius_um + upper_radii_um[queue]], max(at_least, 1)
        return spots


def _first_reaching(
    areas: Areas, box: PixelBox, points: tuple[NDArray[np.intp], NDArray[np.intp]], area_um2: float
) -> NDArray[np.float64]:
    """Return two rows of radii: where the coarse area reaches `area_um2`, and where it surely does."""
    radii_um = np.full((2, len(points[0])), np.nan)
    surplus_um2 = np.full(radii_um.shape, -area_um2)
    smallest_um = math.sqrt(area_um2 / math.pi)
    earlier_um = 0.0
    for radius_um in np.arange(max(smallest_um - STEP_UM, 1.0), MAX_RADIUS_UM, RADIUS_STEP_UM):
        pending = np.isnan(radii_um)
        if not pending.any():
            break
        earlier_um2 = surplus_um2
        needed_um2 = area_um2 + np.array([[0], [_uncertainty_um2(radius_um)]])
        surplus_um2 = sum_within(areas, box, radius_um)[points] - needed_um2
        reached = pending & (surplus_um2 >= 0)
        overshoot = surplus_um2[reached] / (surplus_um2[reached] - earlier_um2[reached])
        radii_um[reached] = radius_um - overshoot * (radius_um - earlier_um)
        earlier_um = radius_um
    return np.nan_to_num(radii_um, nan=MAX_RADIUS_UM)


def _uncertainty_um2(radius_um: float) -> float:
    return 2 * math.pi * radius_um * UNCERTAIN_RIM_UM
