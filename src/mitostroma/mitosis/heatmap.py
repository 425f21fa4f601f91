"""The runner `heatmap`: the peaks of one graph's probability map are the figures."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.models.dense import DenseGraph
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import CANDIDATE_FLOOR, Detections, Detector, SlideState, Window


def find_peaks(heat: NDArray[np.float32], *, stride_px: float, floor: float) -> Detections:
    """Return each local maximum, placed within its cell by the centre of mass around it."""
    is_peak = (heat >= floor) & (heat >= cv2.dilate(heat, np.ones((3, 3), np.uint8)))
    if not is_peak.any():
        return Detections(np.zeros((0, 2)), np.zeros(0, np.float32))
    # A saturated map has flat tops, each of which is one peak.
    _, tops, _, centres = cv2.connectedComponentsWithStats(is_peak.astype(np.uint8))
    scores = np.zeros(len(centres), np.float32)
    scores[tops[is_peak].astype(int)] = heat[is_peak]
    centres, scores = centres[1:], scores[1:]
    columns, rows = np.rint(centres).astype(int).T
    around = np.lib.stride_tricks.sliding_window_view(np.pad(heat, 1), (3, 3))[rows, columns]
    moments = np.stack([around.sum(axis=1), around.sum(axis=2)], axis=1) @ (-1.0, 0.0, 1.0)
    shifts = moments / around.sum(axis=(1, 2)).clip(1e-6)[:, None]
    return Detections((centres + shifts + 0.5) * stride_px, scores)


class HeatmapDetector(Detector):
    def __init__(self, model: Model, device: Device) -> None:
        self._graph = DenseGraph(model, device, channels=1)
        self._floor = min(CANDIDATE_FLOOR, model.card.threshold or 1)

    def detect(self, window: Window, state: SlideState) -> Detections:
        heat, stride_px = self._graph(window.rgb)
        peaks = find_peaks(np.ascontiguousarray(heat[..., 0]), stride_px=stride_px, floor=self._floor)
        inside = window.core.contains(peaks.points_px)
        return Detections(peaks.points_px[inside], peaks.scores[inside])
