"""What a TOML file may change. The defaults are the paper's wherever it states one."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from mitostroma.papers.xu.design import Overlap, SizePx
from mitostroma.strict import Strict


class XuSettings(Strict):
    """Where a default is None, it follows from the method and the data: see recipe.py."""

    mpp: float | None = Field(None, ge=0.1, le=32)
    size_px: SizePx | None = None
    step_px: int | None = Field(None, ge=4)
    overlap: Overlap | None = None

    activation: Literal["sigmoid", "relu"] = "sigmoid"
    optimizer: Literal["sgd", "adamw"] = "sgd"
    augment: bool = False
    network_regions: int = Field(40_000, ge=100)  # at most, drawn evenly from the training images
    batch_size: PositiveInt = 64
    layer_steps: int = Field(60, ge=0)  # of greedy training, for each layer; 0 trains all at once
    sweep_steps: int = Field(30, ge=0)  # of each coarse trial; 0 takes the two values below as they are
    learning_rate: PositiveFloat | None = None  # the middle of the sweep
    weight_decay: PositiveFloat | None = None
    steps: PositiveInt = 1000

    svm_regions: int = Field(6000, ge=100)
    search_regions: int = Field(1500, ge=100)  # those of them that choose the SVM's parameters
    folds: int = Field(10, ge=2)
