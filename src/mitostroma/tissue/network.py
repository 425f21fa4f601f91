"""The runner `network`: one fully convolutional graph, as in the bundled tissue model."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.models.dense import DenseGraph
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Segmenter, SlideState, Window


class NetworkSegmenter(Segmenter):
    def __init__(self, model: Model, device: Device) -> None:
        self._graph = DenseGraph(model, device, channels=len(model.card.classes))

    def segment(self, window: Window, state: SlideState) -> NDArray[np.float32]:
        probabilities, stride_px = self._graph(window.rgb)
        height, width = window.rgb.shape[:2]
        rows, columns = height / stride_px, width / stride_px
        if rows.is_integer() and columns.is_integer():
            return np.ascontiguousarray(probabilities[: int(rows), : int(columns)])
        # The window ends inside a cell, so only single pixels can span it exactly.
        fine = cv2.resize(probabilities, None, fx=stride_px, fy=stride_px, interpolation=cv2.INTER_LINEAR)
        return np.ascontiguousarray(fine[:height, :width], np.float32)
