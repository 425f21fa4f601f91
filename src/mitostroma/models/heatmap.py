"""The runner `heatmap`: the peaks of one graph's probability map are the candidates."""

import numpy as np

from mitostroma.models.dense import DenseGraph, find_peaks
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import CANDIDATE_FLOOR, Detections, Detector, SlideState, Window


class HeatmapDetector(Detector):
    def __init__(self, model: Model, device: Device) -> None:
        self._graph = DenseGraph(model, device, channels=1)
        self._floor = min(CANDIDATE_FLOOR, model.card.threshold or 1)

    def detect(self, window: Window, state: SlideState) -> Detections:
        heat, stride_px, _ = self._graph(window.rgb)
        peaks = find_peaks(np.ascontiguousarray(heat[..., 0]), stride_px=stride_px, floor=self._floor)
        inside = window.core.contains(peaks.points_px)
        return Detections(peaks.points_px[inside], peaks.scores[inside])
