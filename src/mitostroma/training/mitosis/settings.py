"""What `train mitosis` can be told, and what a fine-tuned model keeps of the one that it starts from."""

from typing import Annotated

from pydantic import Field

from mitostroma.models.cascade import CascadeParameters
from mitostroma.models.folder import Model
from mitostroma.strict import Strict

RANGE = {"least_hematoxylin", "least_sharpness"}  # the card's own fields


class MitosisSettings(Strict):
    screener_steps: int = Field(20000, ge=1)  # of the last round; the earlier ones only serve to mine
    screener_rounds: int = Field(3, ge=1)
    referee_steps: int = Field(11000, ge=1)  # the verifier learns beside it
    disguise_steps: int = Field(2000, ge=1)  # for both, at the end
    fine_tune_steps: int = Field(600, ge=1)  # for each network
    fine_tune_kept: float = Field(0.5, gt=0, le=1)  # of what the last stage learns: see `partly_back`
    batch: int = Field(64, ge=8)  # the screener takes twice as many
    learning_rate: float = Field(1.5e-3, gt=0)
    referee_learning_rate: float = Field(3.5e-4, gt=0)
    fine_tune_learning_rate: float = Field(1e-4, gt=0)
    stain_variation: float = Field(0.77, ge=0, le=3)
    head_start: float = Field(1.3, ge=0, le=8)  # in logits, for a cohort that gives mitoses alone
    fields_per_slide: int = Field(100, ge=1)
    val_cases: list[str] = Field([])  # val whatever their rows say, to calibrate on more labs
    screen_floor: float = Field(0.25, gt=0, lt=1)
    centring_px: float = Field(7, ge=0, le=8)
    second_look: float = Field(0.2, gt=0, lt=1)
    sure: float = Field(0.85, gt=0, le=1)
    views: int = Field(3, ge=1, le=8)
    verifier_views: int = Field(4, ge=1, le=8)
    trims_px: tuple[Annotated[int, Field(ge=0, le=7)], ...] = Field((3, 0, 6), min_length=1)
    color_blur_px: float = Field(2, ge=0, le=8)
    keep_from: float = Field(0.01, gt=0, lt=1)
    least_hematoxylin: float | None = Field(0.25, gt=0)
    least_sharpness: float | None = Field(0.55, gt=0)

    def starting_from(self, start: Model) -> "MitosisSettings":
        """Take the starting card's settings of the cascade and its range, unless they were given."""
        kept = start.parameters(CascadeParameters).model_dump(include=CASCADE)
        kept |= start.card.model_dump(include=RANGE)
        return MitosisSettings.model_validate(kept | self.model_dump(exclude_unset=True))


CASCADE = MitosisSettings.model_fields.keys() & CascadeParameters.model_fields.keys()
