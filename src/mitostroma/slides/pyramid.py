"""What a reader of one kind of file provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from mitostroma.geometry import PixelBox, Rgb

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
        return Level(
            self.index, *size, self.downsample_x * reduction, self.downsample_y * reduction, reduction
        )


@dataclass(frozen=True)
class StatedScale:
    """What a file says about its scale, true or not."""

    mpp_x: float
    mpp_y: float
    from_resolution_tag: bool = False  # which most programs fill with a size for printing
    is_generic: bool = False  # written by any program, not by the scanner


class Pyramid(ABC):
    """One focal plane of one scene of an open file. `read` may be called from many threads."""

    format: str
    levels: Sequence[Level]  # by index, then reduction: the first is the full resolution
    origin_px = (0, 0)  # of the scanned bounds in the file's own level 0
    orientation = 1  # as in EXIF: 1 is upright
    scale: StatedScale | None = None
    notes: tuple[str, ...] = ()
    padding_bytes = 0  # how many zeros a sound file may end in

    @property
    def stored_levels(self) -> list[Level]:
        return [level for level in self.levels if level.reduction == 1]

    @abstractmethod
    def read(self, level: Level, box: PixelBox) -> Patch:
        """Return a new array for `box`, which lies within the level."""


Scenes = Sequence[Sequence[Pyramid]]  # a file's scenes, each with its focal planes
