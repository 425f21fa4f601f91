"""Every nucleus, in full-resolution pixels: as a table, and in groups for QuPath."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Cell
from mitostroma.files import atomic_path
from mitostroma.measure.findings import Findings
from mitostroma.points import PointTable
from mitostroma.report.geojson import cell_features, write_features
from mitostroma.results.folder import CELL_GROUPS, CELLS
from mitostroma.results.result import Provenance

ROWS_AT_ONCE = 50_000


def cell_columns(cells: PointTable, mpp: float) -> dict[str, NDArray[Any]]:
    x, y = (cells.points_um.astype(float) / mpp).round(1).T
    return {"x": x, "y": y, "class": np.array([row.key for row in Cell], object)[cells.classes]}


def write_cells(folder: Path, findings: Findings, run: Provenance) -> None:
    if not (cells := findings.cells):
        return
    path = folder / CELLS
    # Without a name or a date in its header, the same cells give the same file.
    with atomic_path(path) as scratch, scratch.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, 0) as file:
        file.write(b"x,y,class\n")
        for start in range(0, len(cells.scores), ROWS_AT_ONCE):
            part = cells.take(np.arange(start, min(start + ROWS_AT_ONCE, len(cells.scores))))
            values = np.column_stack([*cell_columns(part, run.mpp).values()])
            file.write(("%.1f,%.1f,%s\n" * len(values) % tuple(values.ravel())).encode())
    write_features(folder / CELL_GROUPS, cell_features(findings, run))
