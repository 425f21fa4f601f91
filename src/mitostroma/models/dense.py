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


class DenseGraph:
    def __init__(self, model: Model, device: Device, *, channels: int) -> None:
        self._graph = model.graph("model", device)
        self._parameters = model.parameters(DenseParameters)
        self._channels = channels

    def __call__(self, rgb: Rgb) -> tuple[NDArray[np.float32], float]:
        """Return (rows, columns, channels) probabilities of the padded image, and their stride in pixels."""
        parameters = self._parameters
        padded = mirrored(rgb, multiple_px=parameters.size_multiple_px)
        batch = channels_first(padded[None])
        if (parameters.mean, parameters.std) != ((0, 0, 0), (1, 1, 1)):
            batch -= np.array(parameters.mean, np.float32)[:, None, None]
            batch /= np.array(parameters.std, np.float32)[:, None, None]
        output = self._graph(batch)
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
        return maps.transpose(1, 2, 0), padded.shape[1] / maps.shape[2]
