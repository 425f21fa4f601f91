"""What a detector finds, misses and invents, as its card states it and the score needs it."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from mitostroma.strict import Strict

ASSUMED_RECALL = 0.7  # usual for a detector whose threshold counts about right
TYPICAL_OF_STATED_RATE = 0.5  # `train` states the worst patient's rate of false figures

Share = Annotated[float, Field(ge=0, le=1)]


class DetectorErrors(Strict):
    """Parallel lists over bands of score, in carcinoma of patients that the detector has not learnt from."""

    from_scores: list[Annotated[float, Field(gt=0, le=1)]] = Field(min_length=1, max_length=16)
    true_shares: list[Share]  # of all true figures; the rest are missed
    false_per_mm2: list[Annotated[float, Field(ge=0)]]

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if not len(self.from_scores) == len(self.true_shares) == len(self.false_per_mm2):
            raise ValueError("the three lists must be equally long")
        if any(low >= high for low, high in pairwise(self.from_scores)):
            raise ValueError("from_scores must ascend")
        if min(self.true_shares) == 0 or sum(self.true_shares) > 1.001:
            raise ValueError("true_shares must be above 0 and add up to at most 1")
        return self

    @classmethod
    def assumed(cls, threshold: float, false_per_mm2: float | None) -> Self | None:
        """Stand in for a table that was never measured. A detector said never to err is taken at its word."""
        if false_per_mm2 is None:
            return None
        return cls(
            from_scores=[threshold],
            true_shares=[ASSUMED_RECALL if false_per_mm2 else 1],
            false_per_mm2=[TYPICAL_OF_STATED_RATE * false_per_mm2],
        )
