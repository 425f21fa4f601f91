"""The schema of `card.json`, which says what a model is, how to run it and how good it is."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

FORMAT_VERSION = 1

Task = Literal["tissue", "mitosis", "patch"]
TissueClass = Literal["epithelium", "stroma", "other"]


class Strict(BaseModel):
    """A misspelt key is an error, never a silently ignored setting."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TrainingSet(Strict):
    cohort: str
    cases: list[str]
    credit: str = ""
    terms: str = ""


class Figure(Strict):
    """One measured figure, with its 95 % interval where there is one."""

    name: str
    cohort: str
    split: str
    value: float
    low: float | None = None
    high: float | None = None


class Card(Strict):
    format_version: int = FORMAT_VERSION
    name: str
    description: str = ""
    task: Task
    method: str = "custom"  # the recipe that trained it
    runner: str  # the code that runs its graphs: a key of `tissue.RUNNERS` or `mitosis.RUNNERS`
    parameters: dict[str, JsonValue] = {}  # the runner's own, checked by the runner
    mpp: float = Field(ge=0.1, le=32)
    max_mpp: float | None = Field(None, gt=0)  # see `coarsest_mpp`
    tile_px: int = Field(1024, ge=32, le=4096)
    margin_px: int = Field(64, ge=0, le=1024)
    stain: Literal["H&E", "any"] = "H&E"
    classes: list[TissueClass] = []  # a segmenter's output channels, in order
    threshold: float | None = Field(None, gt=0, le=1)
    merge_um: float = Field(7.5, gt=0, le=50)  # nearer detections are one figure
    usual_doubt_per_mm2: float | None = Field(None, gt=0)  # see `mitosis.crowding`
    false_positives_per_mm2: float | None = Field(None, ge=0)  # in carcinoma, at the threshold
    training_data: list[TrainingSet] = []
    training_settings: dict[str, JsonValue] = {}
    figures: list[Figure] = []
    limits: list[str] = []

    @model_validator(mode="after")
    def _fits_its_task(self) -> Self:
        if self.task == "mitosis" and self.threshold is None:
            raise ValueError("a mitosis model needs a threshold")
        if self.task != "mitosis" and not {"epithelium", "stroma"} <= set(self.classes):
            raise ValueError("classes must name the output channels, epithelium and stroma among them")
        return self

    @property
    def coarsest_mpp(self) -> float:
        """The coarsest scan that the model may be run on."""
        return self.max_mpp or 1.3 * self.mpp
