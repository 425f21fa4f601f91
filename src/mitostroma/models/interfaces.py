"""The two interfaces behind which every method runs. Implementations are safe to call from many threads."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Points, Rgb

CANDIDATE_FLOOR = 0.05  # weaker candidates are not stored

SlideState = dict[str, list[float]]  # what a model learns from a slide before it starts: small and JSON-safe


@dataclass(frozen=True)
class Window:
    """One tile with its margin at the model's scale, cut short where the image ends: any size can occur."""

    rgb: Rgb
    core: PixelBox  # the tile within `rgb`; what is found outside it is dropped


@dataclass(frozen=True)
class Detections:
    """Scored points, in the pixels of a window."""

    points_px: Points
    scores: NDArray[np.float32]
    outlines_px: list[Points] | None = None
    classes: NDArray[np.uint8] | None = None  # `Cell` values; a score is then the probability of epithelial


class Method(Protocol):
    def prepare(self, tissue_pixels: Iterable[NDArray[np.uint8]]) -> SlideState:
        """Learn from lazily read (count, 3) samples of the slide's tissue, once per slide."""
        return {}


class Segmenter(Method, Protocol):
    def segment(self, window: Window, state: SlideState) -> tuple[NDArray[np.float32], Detections | None]:
        """Return (rows, columns, card.classes) probabilities that span the whole window, at any stride.

        With them come the window's nuclei, if the card has `cells`.
        """


class Detector(Method, Protocol):
    def detect(self, window: Window, state: SlideState) -> Detections: ...
