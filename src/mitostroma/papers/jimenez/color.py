"""Reinhard's color normalization, in CIELAB as Jiménez and Racoceanu use it (Reinhard's own space is lαβ)."""

from collections.abc import Iterable
from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mitostroma.errors import InputError
from mitostroma.geometry import Rgb
from mitostroma.models.interfaces import Method, SlideState
from mitostroma.strict import Strict

# L*, a* and b* of each byte of OpenCV's 8-bit Lab, whose steps are too small to see.
LAB_OF_BYTE = np.arange(256)[:, None] * (100 / 255, 1, 1) - (0, 128, 128)
TISSUE_LIGHTNESS = (2, 90)  # darker is padding, lighter is glass
LEAST_STD = 1.0  # a flatter channel holds only noise, which must not be stretched without bound

Spread = Annotated[float, Field(gt=0)]


class ColorStatistics(Strict):
    """The mean and standard deviation of L*, a* and b*."""

    mean: tuple[float, float, float]
    std: tuple[Spread, Spread, Spread]


def checked_rgb(pixels: NDArray[np.uint8], *, is_image: bool = False) -> NDArray[np.uint8]:
    pixels = np.asarray(pixels)
    is_misshapen = pixels.shape[-1:] != (3,) or (is_image and (pixels.ndim != 3 or not pixels.size))
    if pixels.dtype != np.uint8 or is_misshapen:
        raise InputError(
            f"The pixels are {pixels.dtype} of shape {pixels.shape}. Give uint8 RGB as (rows, columns, 3)."
        )
    return pixels


def color_statistics(pixels: NDArray[np.uint8] | Iterable[NDArray[np.uint8]]) -> ColorStatistics:
    """Measure the tissue in an RGB array, or in several taken together. Glass and black are left out."""
    statistics = tissue_statistics([pixels] if isinstance(pixels, np.ndarray) else pixels)
    if statistics is None:
        raise InputError("The pixels are all glass or black, so they have no stain to measure. Give tissue.")
    return statistics


def tissue_statistics(parts: Iterable[NDArray[np.uint8]]) -> ColorStatistics | None:
    counts = np.zeros((256, 3))
    is_tissue = (LAB_OF_BYTE[:, 0] > TISSUE_LIGHTNESS[0]) & (LAB_OF_BYTE[:, 0] < TISSUE_LIGHTNESS[1])
    for part in map(checked_rgb, parts):
        if part.size:
            lab = cv2.cvtColor(part.reshape(1, -1, 3), cv2.COLOR_RGB2Lab)[0].astype(np.uint8, copy=False)
            counts += np.transpose([np.bincount(axis, minlength=256) for axis in lab[is_tissue[lab[:, 0]]].T])
    if not counts.any():
        return None
    mean = np.average(LAB_OF_BYTE, axis=0, weights=counts)
    std = np.sqrt(np.average((LAB_OF_BYTE - mean) ** 2, axis=0, weights=counts))
    return ColorStatistics(mean=mean.tolist(), std=std.clip(LEAST_STD).tolist())


def reinhard_normalize(rgb: Rgb, target: ColorStatistics, *, source: ColorStatistics | None = None) -> Rgb:
    """Shift and scale each CIELAB channel from the statistics of `source` to those of `target`.

    `source` defaults to the image's own. For a tile of a slide give the slide's, or each tile will be
    corrected differently.
    """
    rgb = checked_rgb(rgb, is_image=True)
    source = source or color_statistics(rgb)
    wanted = (LAB_OF_BYTE - source.mean) * np.divide(target.std, source.std) + target.mean
    table = np.rint((wanted - LAB_OF_BYTE[0]) / (LAB_OF_BYTE[1] - LAB_OF_BYTE[0])).clip(0, 255)
    lab = cv2.LUT(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), table.astype(np.uint8)[None])
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB))


class Normalizing(Method):
    """A method that sees every slide in the colors of its training set."""

    def __init__(self, target: ColorStatistics) -> None:
        self._target = target

    def prepare(self, tissue_pixels: Iterable[NDArray[np.uint8]]) -> SlideState:
        source = tissue_statistics(tissue_pixels) or self._target  # too pale to measure: left as it is
        return {"mean": list(source.mean), "std": list(source.std)}

    def normalized(self, rgb: Rgb, state: SlideState) -> Rgb:
        return reinhard_normalize(rgb, self._target, source=ColorStatistics.model_validate(state))
