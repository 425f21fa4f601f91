"""The three choices that make a method, as its card records them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mitostroma.strict import Strict

Overlap = Literal["most-confident", "mean"]
SizePx = Annotated[int, Field(ge=16, le=256)]

NETWORK_INPUT_PX = 32
LBP_RINGS = ((8, 1), (16, 2))  # neighbours, radius in pixels
VARIANCE_BINS = 8
BinEdges = Annotated[list[float], Field(min_length=VARIANCE_BINS - 1, max_length=VARIANCE_BINS - 1)]


class Design(Strict):
    """A card's `parameters`. Sizes are in pixels at the card's scale."""

    features: Literal["dcnn", "color", "lbp", "perception"]
    regions: Literal["sw", "slic", "ncut"]
    classifier: Literal["smc", "svm"]
    size_px: SizePx  # a window's side, or the side of a square as large as the mean superpixel
    step_px: int = Field(ge=4)  # between windows
    overlap: Overlap  # what a pixel takes from the windows that hold it
    grey: bool = False  # trained on grey images, so color is taken out of what it is shown
    variance_edges: list[BinEdges] = Field([])  # lbp: where each ring's bins of local variance meet

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.regions == "sw" and self.size_px % self.step_px:
            raise ValueError(f"size_px ({self.size_px}) must be a multiple of step_px ({self.step_px})")
        return self

    @property
    def sub_image_px(self) -> int:
        return NETWORK_INPUT_PX if self.features == "dcnn" else self.size_px
