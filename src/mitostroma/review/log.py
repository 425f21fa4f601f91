"""One reader's review of one result: a list of steps that only grows."""

from typing import Literal, TypeVar

from pydantic import Field

from mitostroma.files import digest_of
from mitostroma.review.steps import (
    Action,
    Cancel,
    Decide,
    Draw,
    Enter,
    Open,
    Pin,
    Points,
    Position,
    Signable,
    SignOff,
    Step,
    Withdraw,
)
from mitostroma.strict import Strict

SomeStep = TypeVar("SomeStep", bound=Step)


class Review(Strict):
    reader: str | None = None  # None is the first reader, whose measurements are in the tables
    mpp: float | None = Field(None, gt=0)  # the slide's scale when the positions were taken
    actions: tuple[Action, ...] = ()

    def with_action(self, action: Action) -> "Review":
        return self.model_copy(update={"actions": (*self.actions, action)})

    def at_scale(self, mpp: float) -> "Review":
        """Keep every position on its pixel when the slide is analyzed again with a corrected scale."""
        factor = mpp / (self.mpp or mpp)
        actions = self.actions if factor == 1 else tuple(action.scaled(factor) for action in self.actions)
        return self.model_copy(update={"mpp": mpp, "actions": actions})

    def in_force(self) -> list[Action]:
        """Return the steps that have not been taken back, in order."""
        cancelled, kept = set(), []
        for action in reversed(self.actions):
            if action.id not in cancelled:
                kept.append(action)
                if isinstance(action, Cancel):
                    cancelled.add(action.target)
        return kept[::-1]

    def all_of(self, kind: type[SomeStep]) -> list[SomeStep]:
        return [action for action in self.in_force() if isinstance(action, kind)]

    @property
    def pin_um(self) -> Position | None:
        return next((pin.point_um for pin in reversed(self.all_of(Pin))), None)

    def entered(self, kind: Literal["tubules", "pleomorphism"]) -> Points | None:
        return next((entry.points for entry in reversed(self.all_of(Enter)) if entry.kind == kind), None)

    def sign_offs(self) -> dict[Signable, SignOff]:
        """Return each part's latest sign-off, unless it was withdrawn. It may have lapsed."""
        latest = {step.part: step for step in self.in_force() if isinstance(step, SignOff | Withdraw)}
        return {part: step for part, step in latest.items() if isinstance(step, SignOff)}

    def digest(self, part: Signable) -> str:
        """Changes with every step that a sign-off of `part` covers, and changes back if that is undone."""
        covered = (Draw, Open) if part == "bed" else (Draw, Open, Decide, Pin, Enter)
        ids = [step.id for step in self.in_force() if isinstance(step, covered)]
        return digest_of(ids)

    def is_opened_since(self, sign_off: SignOff) -> bool:
        steps = self.in_force()
        return any(isinstance(step, Open) for step in steps[steps.index(sign_off) :])

    @property
    def signed_analysis(self) -> str | None:
        """The analysis on which the reader stays, since she has signed it and not opened a later one."""
        signs = self.sign_offs().values()
        return next(
            (sign.seen.analysis for sign in signs if sign.seen and not self.is_opened_since(sign)), None
        )
