"""What a reader of one kind of file provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides.scale import NO_SCALE

GLASS = 255  # in every channel, of whatever was not scanned
PHOTOGRAPH_NAME = re.compile(r"(label|macro|overview|thumbnail|mask)( mask)?( image)?", re.IGNORECASE)

# Pixels, and the boxes of them that could not be decoded and show glass instead.
Patch = tuple[Rgb, list[PixelBox]]


@dataclass(frozen=True)
class Level:
    """One size at which a reader gives pixels: a stored level, perhaps decoded at a fraction of its size."""

    index: int  # among the stored levels, finest first
    width_px: int
    height_px: int
    downsample_x: float = 1.0
    downsample_y: float = 1.0
    reduction: int = 1

    @property
    def downsample(self) -> float:
        return max(self.downsample_x, self.downsample_y)

    @property
    def extent(self) -> PixelBox:
        return PixelBox(0, 0, self.width_px, self.height_px)

    def reduced(self, reduction: int) -> "Level":
        """A last, partial pixel is dropped, since it would be mixed with the padding of its tile."""
        size = max(self.width_px // reduction, 1), max(self.height_px // reduction, 1)
        downsamples = self.downsample_x * reduction, self.downsample_y * reduction
        return Level(self.index, *size, *downsamples, reduction)


class Pyramid(ABC):
    """One focal plane of one scene of an open file. `read` may be called from many threads."""

    format: str
    levels: Sequence[Level]  # by index, then reduction: the first is the full resolution
    origin_px = (0, 0)  # of the scanned bounds in the file's own level 0
    orientation = 1  # as in EXIF: 1 is upright
    scale = NO_SCALE
    notes: tuple[str, ...] = ()
    padding_bytes = 0  # how many zeros a sound file may end in

    @property
    def stored_levels(self) -> list[Level]:
        return [level for level in self.levels if level.reduction == 1]

    @abstractmethod
    def read(self, level: Level, box: PixelBox) -> Patch:
        """Return a new array for `box`, which lies within the level."""


Scenes = Sequence[Sequence[Pyramid]]  # a file's scenes, each with its focal planes


class Upright(Pyramid):
    """The full resolution of a camera's image, turned or mirrored as EXIF or TIFF orientation 2 to 8 says."""

    def __init__(self, pyramid: Pyramid) -> None:
        self._pyramid = pyramid
        self._is_transposed = pyramid.orientation > 4
        self._mirrors_x = pyramid.orientation in (2, 3, 6, 7)
        self._mirrors_y = pyramid.orientation in (3, 4, 7, 8)
        self._extent = self._transposed(pyramid.levels[0].extent)
        self.format, self.origin_px, self.scale = pyramid.format, pyramid.origin_px, pyramid.scale
        self.levels = [Level(0, self._extent.width, self._extent.height)]
        note = "turned upright as its EXIF tag asks; coordinates are the upright image's"
        self.notes = (*pyramid.notes, note)

    def read(self, level: Level, box: PixelBox) -> Patch:
        rgb, damaged = self._pyramid.read(self._pyramid.levels[0], self._transposed(self._mirrored(box)))
        if self._is_transposed:
            rgb = rgb.transpose(1, 0, 2)
        rgb = rgb[:: -1 if self._mirrors_y else 1, :: -1 if self._mirrors_x else 1]
        return rgb.copy(), [self._mirrored(self._transposed(part)) for part in damaged]

    def _transposed(self, box: PixelBox) -> PixelBox:
        return PixelBox(box.y, box.x, box.height, box.width) if self._is_transposed else box

    def _mirrored(self, box: PixelBox) -> PixelBox:
        x = self._extent.width - box.right if self._mirrors_x else box.x
        y = self._extent.height - box.bottom if self._mirrors_y else box.y
        return PixelBox(x, y, box.width, box.height)
