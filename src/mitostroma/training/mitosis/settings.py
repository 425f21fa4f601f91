"""What `train mitosis` can be told, and what a fine-tuned model keeps of the one that it starts from."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from mitostroma.models.cascade import CascadeParameters
from mitostroma.models.folder import Model
from mitostroma.strict import Strict

CASCADE = {"screen_floor", "second_look", "sure", "views", "trims_px", "keep_from", "least_stains"}
RANGE = {"usual_doubt_per_mm2", "least_hematoxylin", "least_sharpness"}  # the card's own fields
# Of cards that state none.
FIRST_DESIGN = {"screener_widths": (16, 32, 64, 64, 32), "verifier_px": 48, "referee_trunk": "resnet"}


class Settings(Strict):
    screener_steps: int = Field(20000, ge=1)  # of the last round; the earlier ones only serve to mine
    screener_rounds: int = Field(3, ge=1)
    referee_steps: int = Field(11000, ge=1)  # the verifier learns beside it
    disguise_steps: int = Field(2000, ge=1)  # for both, at the end
    fine_tune_steps: int = Field(600, ge=1)  # for each network
    batch: int = Field(64, ge=8)  # the screener takes twice as many
    learning_rate: float = Field(1.5e-3, gt=0)
    referee_learning_rate: float = Field(3.5e-4, gt=0)
    fine_tune_learning_rate: float = Field(1e-4, gt=0)
    stain_variation: float = Field(0.77, ge=0, le=3)
    negatives_from_epithelium: bool = False  # of masks: more labs' nuclei, but a few are unmarked mitoses
    val_cases: list[str] = Field([])  # val whatever their rows say, to calibrate on more labs
    screener_widths: tuple[PositiveInt, ...] = Field((16, 32, 48, 48, 16), min_length=5, max_length=5)
    verifier_px: int = Field(32, ge=16, le=48, multiple_of=8)
    referee_trunk: Literal["convnext", "resnet"] = "convnext"
    screen_floor: float = Field(0.25, gt=0, lt=1)
    second_look: float = Field(0.6, gt=0, lt=1)
    sure: float = Field(1, gt=0, le=1)
    views: int = Field(1, ge=1, le=8)
    trims_px: tuple[Annotated[int, Field(ge=0, le=7)], ...] = Field((3, 0, 6), min_length=1)
    least_stains: tuple[PositiveFloat, PositiveFloat] | None = (1.6, 1.6)
    keep_from: float = Field(0.01, gt=0, lt=1)
    usual_doubt_per_mm2: float | None = Field(None, gt=0)
    least_hematoxylin: float | None = Field(0.25, gt=0)
    least_sharpness: float | None = Field(0.55, gt=0)

    def starting_from(self, start: Model) -> "Settings":
        """Take the starting card's sizes of networks, and its other settings unless they were given."""
        kept = start.parameters(CascadeParameters).model_dump(include=CASCADE)
        kept |= start.card.model_dump(include=RANGE)
        design = {name: start.card.training_settings.get(name, first) for name, first in FIRST_DESIGN.items()}
        return Settings.model_validate(kept | self.model_dump(exclude_unset=True) | design)
