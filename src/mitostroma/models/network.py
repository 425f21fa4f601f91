"""The runner `network`: one fully convolutional graph, as in the bundled tissue model."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from mitostroma.classes import Cell
from mitostroma.errors import ModelError
from mitostroma.models.dense import DenseGraph, find_peaks
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detections, Segmenter, SlideState, Window


def find_nuclei(
    logits: NDArray[np.float32], classes: Sequence[Cell], *, stride_px: float, threshold: float
) -> Detections:
    """`logits` are (1 + classes, rows, columns): that of a nucleus's centre, then each class's."""
    peaks = find_peaks(expit(logits[0]), stride_px=stride_px, floor=threshold)
    columns, rows = (peaks.points_px // stride_px).astype(int).clip(0, np.array(logits.shape[:0:-1]) - 1).T
    shares = softmax(logits[1:, rows, columns], axis=0)
    called = np.array(classes, np.uint8)[shares.argmax(axis=0)]
    return Detections(peaks.points_px, shares[classes.index(Cell.EPITHELIAL)], classes=called)


class NetworkSegmenter(Segmenter):
    def __init__(self, model: Model, device: Device) -> None:
        self._graph = DenseGraph(model, device, channels=len(model.card.classes))
        self._model = model

    def segment(self, window: Window, state: SlideState) -> tuple[NDArray[np.float32], Detections | None]:
        probabilities, stride_px, further = self._graph(window.rgb)
        if (cells := self._model.card.cells) is None:
            return _spanning(window, probabilities, stride_px), None
        if not further or further[0].ndim != 4 or further[0].shape[1] != 1 + len(cells.classes):
            raise ModelError(
                f"{self._model.folder}: its card has cells, which call for a second output of shape "
                f"(1, {1 + len(cells.classes)}, rows, columns). Correct the card or the graph."
            )
        nuclei = find_nuclei(
            further[0][0].astype(np.float32, copy=False),
            [Cell[key.upper()] for key in cells.classes],
            stride_px=stride_px * probabilities.shape[1] / further[0].shape[3],
            threshold=cells.threshold,
        )
        return _spanning(window, probabilities, stride_px), nuclei


def _spanning(window: Window, probabilities: NDArray[np.float32], stride_px: float) -> NDArray[np.float32]:
    height, width = window.rgb.shape[:2]
    rows, columns = height / stride_px, width / stride_px
    if rows.is_integer() and columns.is_integer():
        return np.ascontiguousarray(probabilities[: int(rows), : int(columns)])
    # The window ends inside a cell, so only single pixels can span it exactly.
    fine = cv2.resize(probabilities, None, fx=stride_px, fy=stride_px, interpolation=cv2.INTER_LINEAR)
    return np.ascontiguousarray(fine[:height, :width], np.float32)
