"""Running a graph that turns an image into a map, as segmenters and heat-map detectors both do."""

from typing import Annotated, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.special import expit, softmax

from mitostroma.errors import ModelError
from mitostroma.geometry import Rgb
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detections
from mitostroma.strict import Strict


class DenseParameters(Strict):
    """The graph gets float32 (1, 3, rows, columns): (RGB in 0–255 − mean) / std."""

    mean: tuple[float, float, float] = (0, 0, 0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    size_multiple_px: Annotated[int, Field(ge=1, le=4096)] = 32  # sides are mirrored out to a multiple
    activation: Literal["none", "softmax", "sigmoid"] = "none"  # applied to the output


def channels_first(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Turn (count, rows, columns, 3) bytes into the layout that graphs take."""
    if len(images) == 1:  # twice as fast for a large image
        return np.array(cv2.split(images[0]), np.float32)[None]
    return images.transpose(0, 3, 1, 2).astype(np.float32, order="C")


def mirrored(rgb: Rgb, *, before_px: int = 0, after_px: int = 0, multiple_px: int = 1) -> Rgb:
    """Pad by reflection: tissue that the image's edge cuts off looks more like itself than like glass."""
    bottom, right = (after_px + -side % multiple_px for side in rgb.shape[:2])
    return np.asarray(cv2.copyMakeBorder(rgb, before_px, bottom, before_px, right, cv2.BORDER_REFLECT))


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


class DenseGraph:
    def __init__(self, model: Model, device: Device, *, channels: int) -> None:
        self._graph = model.graph("model", device)
        self._parameters = model.parameters(DenseParameters)
        self._channels = channels

    def __call__(self, rgb: Rgb) -> tuple[NDArray[np.float32], float, list[NDArray[np.float32]]]:
        """Return the padded image's (rows, columns, channels) probabilities, stride and further outputs."""
        parameters = self._parameters
        padded = mirrored(rgb, multiple_px=parameters.size_multiple_px)
        batch = channels_first(padded[None])
        if (parameters.mean, parameters.std) != ((0, 0, 0), (1, 1, 1)):
            batch -= np.array(parameters.mean, np.float32)[:, None, None]
            batch /= np.array(parameters.std, np.float32)[:, None, None]
        output, *further = self._graph.outputs(batch)
        if output.ndim != 4 or output.shape[:2] != (1, self._channels):
            raise ModelError(
                f"{self._graph.name} returned shape {output.shape}, but its card calls for "
                f"(1, {self._channels}, rows, columns). Correct the card or the graph."
            )
        maps = output[0].astype(np.float32)
        if parameters.activation != "none":
            maps = softmax(maps, axis=0) if parameters.activation == "softmax" else expit(maps)
        if not (maps.min() >= -1e-4 and maps.max() <= 1 + 1e-4):
            raise ModelError(
                f"{self._graph.name} returned values outside 0–1. "
                "Set parameters.activation in its card to softmax or sigmoid."
            )
        return maps.transpose(1, 2, 0), padded.shape[1] / maps.shape[2], further
