"""The schema of `card.json`, which says what a model is, how to run it and how good it is."""

from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from mitostroma.classes import Cell, Lesion, Tissue
from mitostroma.strict import Strict

FORMAT_VERSION = 3

Task = Literal["tissue", "lesion", "mitosis", "patch"]


class TrainingSet(Strict):
    cohort: str
    cases: list[str]
    credit: str = ""
    terms: str = ""


class Figure(Strict):
    """One entry of `figures`: a measurement, with its 95 % interval where there is one."""

    name: str
    cohort: str
    split: str
    value: float
    low: float | None = None
    high: float | None = None


class CellOutput(Strict):
    """A tissue graph's second output: the logit of a nucleus's centre, then one for each class."""

    classes: list[str]
    threshold: float = Field(gt=0, lt=1)  # the probability from which a peak is a nucleus
    max_mpp: float = Field(gt=0)  # a coarser scan gets the map alone

    @model_validator(mode="after")
    def _names_every_class(self) -> Self:
        if sorted(self.classes) != sorted(known := [row.key for row in Cell.rows()]):
            raise ValueError(f"classes must name {', '.join(known)} once each, in the channels' order")
        return self


class Card(Strict):
    format_version: int = FORMAT_VERSION
    name: str
    description: str = ""
    task: Task
    method: str = "custom"  # the recipe that trained it
    runner: str  # the code that runs its graphs: see `runners`
    parameters: dict[str, JsonValue] = Field({})  # the runner's own, checked by the runner
    mpp: float = Field(ge=0.1, le=32)
    max_mpp: float | None = Field(None, gt=0)  # see `coarsest_mpp`
    tile_px: int = Field(1024, ge=32, le=4096)
    margin_px: int = Field(64, ge=0, le=1024)
    stain: Literal["H&E", "any"] = "H&E"
    # The palest and the softest slide that a detector was shown to work on: see `survey.facts`.
    least_hematoxylin: float | None = Field(None, gt=0)
    least_sharpness: float | None = Field(None, gt=0)
    classes: list[str] = Field([])  # a segmenter's output channels, in order
    cells: CellOutput | None = None  # where a tissue model finds nuclei too
    threshold: float | None = Field(None, gt=0, le=1)
    merge_um: float = Field(7.5, gt=0, le=50)  # nearer detections are one candidate
    usual_doubt_per_mm2: float | None = Field(None, gt=0)  # see `engine.crowding`
    false_positives_per_mm2: float | None = Field(None, ge=0)  # in carcinoma, at the threshold
    recall: float | None = Field(None, gt=0, le=1)  # likewise
    errors: dict[str, JsonValue] | None = Field(None, exclude=True)  # a table on earlier cards, not read
    training_data: list[TrainingSet] = Field([])
    training_settings: dict[str, JsonValue] = Field({})
    figures: list[Figure] = Field([])
    limits: list[str] = Field([])

    @model_validator(mode="after")
    def _fits_its_task(self) -> Self:
        if self.task in ("mitosis", "lesion") and self.threshold is None:
            raise ValueError(f"a {self.task} model needs a threshold")
        known = [row.key for row in self.class_table.rows()]
        needed = [row.key for row in self.class_table if row.is_bed and self.task != "mitosis"]
        if not set(needed) <= set(self.classes) <= set(known):
            raise ValueError(
                f"classes must name the output channels, {' and '.join(needed)} among them, "
                f"out of {', '.join(known)}"
            )
        return self

    @property
    def class_table(self) -> type[Tissue] | type[Lesion]:
        return Lesion if self.task == "lesion" else Tissue

    @property
    def coarsest_mpp(self) -> float:
        """The coarsest scan that the model may be run on."""
        return self.max_mpp or 1.3 * self.mpp
