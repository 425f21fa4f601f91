"""A slide or an ordinary image with a known scale."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides.fingerprint import fingerprint_of
from mitostroma.slides.pyramid import GLASS, Level, Patch, Pyramid
from mitostroma.slides.resample import SLACK, resample
from mitostroma.slides.scale import DecidedScale
from mitostroma.slides.unscanned import ends_in_zeros, read_as_glass

FINE_MPP = 0.95  # up to here, pixels come from the full resolution if that can be decoded at a reduced size

Correction = Callable[[Rgb, PixelBox, float], Rgb]  # of pixels, given their box and its grid's µm/px


class UnreadableRegion(InputError):
    """Part of what was asked for cannot be decoded. `Slide.read_marked` reads on."""


class Slide(AbstractContextManager["Slide"]):
    """Pixels by region at any scale, from any number of threads. Made by `open_slide`.

    The label and macro photographs and the file's tags may identify a patient, and cannot be had from it.
    """

    def __init__(
        self, path: Path, scene: str | None, pyramid: Pyramid, scale: DecidedScale, resources: ExitStack
    ) -> None:
        self.path = path
        self.scene = scene  # None unless the file holds several
        self.format = pyramid.format
        self.width_px = pyramid.levels[0].width_px
        self.height_px = pyramid.levels[0].height_px
        self.origin_px = pyramid.origin_px  # what QuPath, and so every box here, cuts off the top left
        self.mpp, self.mpp_source, scale_notes = scale
        self.notes = scale_notes + pyramid.notes
        self._pyramid, self._resources = pyramid, resources
        self._correct: Correction | None = None
        self._may_be_unfinished = ends_in_zeros(path, pyramid.padding_bytes)

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Slide {self.path.name}: {self.width_px} × {self.height_px} px at {self.mpp:.4g} µm/px>"

    def close(self) -> None:
        self._resources.close()

    def corrected(self, correct: Correction) -> Self:
        """Return a view of the same open file whose pixels pass through `correct`."""
        view = copy.copy(self)
        view._correct = correct
        return view

    @cached_property
    def fingerprint(self) -> str:
        """The same for a copy under any name, and another for other content or another scene."""
        return fingerprint_of(self.path, self.scene)

    def extent(self, mpp: float) -> PixelBox:
        """Return the whole slide on the grid at `mpp`."""
        return PixelBox.covering((0, 0, self.width_px * self.mpp, self.height_px * self.mpp), mpp)

    def read(self, box: PixelBox, mpp: float) -> Rgb:
        """Return `box` of the grid at `mpp`. What lies outside the slide or was not scanned is glass."""
        rgb, unreadable = self.read_marked(box, mpp)
        if unreadable is not None:
            y, x = (np.argwhere(unreadable)[0] + (box.y, box.x)) * mpp / self.mpp
            raise UnreadableRegion(
                f"{self.path}: the pixels at x = {x:.0f}, y = {y:.0f} are damaged. Copy or scan it again."
            )
        return rgb

    def read_marked(self, box: PixelBox, mpp: float) -> tuple[Rgb, NDArray[np.bool_] | None]:
        """Like `read`, but damaged pixels come as glass, with a mask of them (None if there are none)."""
        inside = box.intersection(self.extent(mpp))
        if inside.is_empty:
            return np.full((max(box.height, 0), max(box.width, 0), 3), GLASS, np.uint8), None
        part, damaged = self._read_inside(inside, mpp, self._pyramid.levels[-1].index)
        if self._correct:
            part = self._correct(part, inside, mpp)
        if inside == box:
            rgb = np.ascontiguousarray(part)
        else:
            rgb = np.full((box.height, box.width, 3), GLASS, np.uint8)
            rgb[inside.relative_to(box).slices] = part
        if not damaged:
            return rgb, None
        unreadable = np.zeros(rgb.shape[:2], bool)
        for lost in damaged:
            unreadable[lost.relative_to(box).slices] = True
        return rgb, unreadable

    def thumbnail(self, max_px: int = 1024) -> Rgb:
        """Return the whole slide with at most `max_px` on its longer side, never enlarged."""
        mpp = self.mpp * max(max(self.width_px, self.height_px) / max_px, 1)
        return self.read_marked(self.extent(mpp), mpp)[0]

    def _read_inside(self, box: PixelBox, mpp: float, coarsest_index: int) -> Patch:
        """Read from the cheapest level that is fine enough, and mend its damage from the finer ones."""
        downsample = mpp / self.mpp
        levels = [level for level in self._pyramid.levels if level.index <= coarsest_index]
        # A second JPEG at the very scale of a network moves its results. Reduced decoding is nearly as quick.
        if mpp <= FINE_MPP and any(level.reduction > 1 for level in levels):
            levels = [level for level in levels if level.index == 0]
        level = next(
            (level for level in reversed(levels) if level.downsample <= downsample * SLACK), levels[0]
        )
        step = downsample / level.downsample_x, downsample / level.downsample_y
        rgb, damaged = resample(partial(self._read_level, level), level.extent, step, box)
        if level.index == 0:
            return rgb, damaged
        still_damaged = []
        for lost in damaged:
            around = lost.grown(2).intersection(box)  # interpolation has mixed glass into the neighbours
            rgb[around.relative_to(box).slices], rest = self._read_inside(around, mpp, level.index - 1)
            still_damaged += rest
        return rgb, still_damaged

    def _read_level(self, level: Level, box: PixelBox) -> Patch:
        read, mpp = partial(self._pyramid.read, level), self.mpp * level.downsample
        try:
            return read_as_glass(read, level.extent, mpp, box, is_lost=self._may_be_unfinished)
        except OSError as error:
            raise InputError(
                f"{self.path}: reading failed ({error}). Check the drive and run again."
            ) from error
