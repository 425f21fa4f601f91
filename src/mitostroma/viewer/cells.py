"""The layer of cells: a dot for each where they can be told apart, and the lymphocytes' density from afar."""

import threading

import cv2
import numpy as np

from mitostroma.classes import Cell
from mitostroma.geometry import PixelBox
from mitostroma.measure.findings import Findings
from mitostroma.raster import CHUNK_PX
from mitostroma.report.colors import encode_png
from mitostroma.viewer.density import LYMPHOCYTES, density_picture, density_tile
from mitostroma.viewer.tiles import TILE_PX, MapTile, Overlay

COARSEST_DOTS_MPP = 0.75  # a tile at 20x has about 0.5 µm/px, and the next one 1
DOT_UM = 1.75  # its radius, which leaves the rim of the nucleus to be seen
_CASING = len(Cell)
_PALETTE = np.array([*((*row.color, 255 * bool(row)) for row in Cell), (255,) * 4], np.uint8)


class CellLayer:
    """No review changes it, so it is kept for as long as its findings are shown."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._turn = findings, threading.Lock()
        self._density: Overlay | None = None

    def tile(self, tile: MapTile, *, is_finest: bool) -> bytes:
        cells, labels = self._findings.cells, self._findings.labels
        with self._turn:  # a dozen tiles are asked for at once, and one pass over the cells serves all
            rows_by_chunk = self._findings.cells_by_chunk
            if cells and self._density is None:
                lymphocytes_um = cells.points_um[cells.classes == Cell.LYMPHOCYTE]
                self._density = density_picture(lymphocytes_um, labels, LYMPHOCYTES)
        if not (cells and cells.classes is not None and (is_finest or tile.mpp <= COARSEST_DOTS_MPP)):
            return density_tile(self._density, tile)
        radius_px, dots = max(round(DOT_UM / tile.mpp), 2), np.zeros((TILE_PX, TILE_PX), np.uint8)
        near = tile.box.grown(radius_px + 2)
        for chunk in PixelBox.covering(near.bounds_um(tile.mpp), labels.mpp).tiles(CHUNK_PX):
            rows = rows_by_chunk.get(chunk, np.zeros(0, int))
            rows = rows[near.contains(cells.points_um[rows] / tile.mpp)]
            centres_px = np.floor(cells.points_um[rows] / tile.mpp).astype(int) - (tile.box.x, tile.box.y)
            for centre_px, kind in zip(centres_px.tolist(), cells.classes[rows].tolist(), strict=True):
                cv2.circle(dots, centre_px, radius_px + 1, _CASING, cv2.FILLED)
                cv2.circle(dots, centre_px, radius_px, kind, cv2.FILLED)
        return encode_png(dots, _PALETTE)
