"""Decoded images kept in one scratch file, so that memory does not grow with their number."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (rows, columns, channels)


@dataclass(frozen=True)
class Stored:
    offset: int
    height_px: int
    width_px: int
    channels: int

    @property
    def size_px(self) -> NDArray[np.int64]:
        return np.array([self.width_px, self.height_px])


@dataclass(frozen=True)
class View:
    """A square cut from an image around (x, y), where pixel centres are at halves."""

    x_px: float
    y_px: float
    side_px: int
    zoom_out: float = 1  # source pixels per pixel of the view
    angle_deg: float = 0
    mirror: bool = False

    def cut(self, pixels: Pixels, *, top_px: int = 0, interpolation: int = cv2.INTER_CUBIC) -> Pixels:
        """Sample `pixels`, which start at row `top_px` of the image, mirroring them beyond their edge."""
        angle = math.radians(self.angle_deg)
        cos, sin = self.zoom_out * math.cos(angle), self.zoom_out * math.sin(angle)
        flip, middle = -1 if self.mirror else 1, (self.side_px - 1) / 2
        to_source = np.array(
            [
                [flip * cos, -sin, self.x_px - 0.5 - middle * (flip * cos - sin)],
                [flip * sin, cos, self.y_px - 0.5 - top_px - middle * (flip * sin + cos)],
            ]
        )
        size, flags = (self.side_px, self.side_px), interpolation | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(pixels, to_source, size, flags=flags, borderMode=cv2.BORDER_REFLECT))


def side_by_side(squares: Pixels, across: int) -> Pixels:
    """Lay a stack of squares out, row by row, as a stack of images with `across` of them to a side."""
    grid = squares.reshape(-1, across, across, *squares.shape[1:]).swapaxes(2, 3)
    return grid.reshape(len(grid), -1, across * squares.shape[2], squares.shape[3])


class ImageStore:
    """For one thread. The file has no name, so it vanishes with the process."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115 (lives as long as the store)

    def add(self, pixels: Pixels) -> Stored:
        pixels = np.atleast_3d(pixels)
        stored = Stored(self._file.seek(0, 2), *pixels.shape)
        pixels.tofile(self._file)
        return stored

    def read(self, image: Stored, top_px: int = 0, bottom_px: int | None = None) -> Pixels:
        """Return the image, or a band of its rows."""
        rows = (image.height_px if bottom_px is None else bottom_px) - top_px
        pixels = np.empty((rows, image.width_px, image.channels), np.uint8)
        self._file.seek(image.offset + top_px * image.width_px * image.channels)
        self._file.readinto(pixels.data)
        return pixels

    def crop(self, image: Stored, view: View, *, interpolation: int = cv2.INTER_CUBIC) -> Pixels:
        reach_px = view.side_px * view.zoom_out * math.sqrt(0.5) + 3
        middle_px = min(max(view.y_px, 0), image.height_px)
        top_px = max(int(middle_px - reach_px), 0)
        bottom_px = min(math.ceil(middle_px + reach_px), image.height_px)
        return view.cut(self.read(image, top_px, bottom_px), top_px=top_px, interpolation=interpolation)
