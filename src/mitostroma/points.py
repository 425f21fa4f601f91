"""A table of points on a slide. Whatever a model sees there is such a table, or a `SparseMap`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Points


@dataclass(frozen=True)
class PointTable:
    points_um: Points
    scores: NDArray[np.float32]
    outlines_um: list[Points] | None
    classes: NDArray[np.uint8] | None = field(default=None, kw_only=True)  # None where all are of one kind

    @staticmethod
    def joined(tables: Sequence["PointTable"]) -> "PointTable":
        tables = tables or [PointTable(np.zeros((0, 2)), np.zeros(0, np.float32), None)]
        classes = [table.classes for table in tables if table.classes is not None]
        return PointTable(
            np.concatenate([table.points_um for table in tables]),
            np.concatenate([table.scores for table in tables]),
            [outline for table in tables for outline in table.outlines_um or ()] or None,
            classes=np.concatenate(classes) if classes else None,
        )

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            points_um=self.points_um[rows],
            scores=self.scores[rows],
            outlines_um=self.outlines_um and [self.outlines_um[row] for row in rows],
            classes=None if self.classes is None else self.classes[rows],
        )
