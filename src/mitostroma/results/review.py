"""A pathologist's review: the list of what was done, in order. Undoing takes an action off the list."""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Literal, Self, TypeVar

import shapely
from pydantic import Field, StringConstraints, model_validator

from mitostroma.errors import MitostromaError
from mitostroma.strict import Strict

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Position = tuple[Coordinate, Coordinate]
Part = Literal["bed", "mitoses"]


class ReviewError(MitostromaError):
    """An action cannot be taken, and the review is as it was."""


class Step(Strict):
    # A browser tab undoes by id, so that it never takes back what another tab did.
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12], max_length=64)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))


class Decide(Step):
    """A verdict on the figure at a position. Adding a figure that was already found accepts it."""

    kind: Literal["accept", "reject", "add", "clear"]
    point_um: Position


class Draw(Step):
    """A shape to cut from the bed, or to be the bed. Several drawn beds add up."""

    kind: Literal["exclude", "bed"]
    ring_um: tuple[Position, ...] = Field(min_length=3, max_length=20_000)

    @property
    def shape_um(self) -> shapely.Geometry:
        return shapely.make_valid(shapely.Polygon(self.ring_um), method="structure", keep_collapsed=False)

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if self.shape_um.area == 0:
            raise ValueError("the shape encloses nothing")
        return self


class Pin(Step):
    """Put the hot spot's centre here, or with no point let it go again."""

    kind: Literal["pin"] = "pin"
    point_um: Position | None


class Enter(Step):
    kind: Literal["tubules", "pleomorphism"]
    points: Literal[1, 2, 3] | None


class SignOff(Step):
    kind: Literal["sign"] = "sign"
    part: Part
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    # Filled in when the sign-off is taken. It lapses once they no longer hold.
    signed: str = ""
    spots_reviewed: int = 0


Action = Annotated[Decide | Draw | Pin | Enter | SignOff, Field(discriminator="kind")]
SomeStep = TypeVar("SomeStep", bound=Step)


class Review(Strict):
    mpp: float | None = Field(None, gt=0)  # the slide's scale when the positions were taken
    actions: tuple[Action, ...] = ()

    def with_action(self, action: Action) -> "Review":
        """Append `action`. One that was sent twice is taken once."""
        if any(earlier.id == action.id for earlier in self.actions):
            return self
        return self.model_copy(update={"actions": (*self.actions, action)})

    def without(self, action_id: str | None = None) -> "Review":
        """Undo one action, by default the last."""
        kept = self.actions[:-1] if action_id is None else [a for a in self.actions if a.id != action_id]
        return self.model_copy(update={"actions": tuple(kept)})

    def at_scale(self, mpp: float) -> "Review":
        """Keep every position on its pixel when the slide is analyzed again with a corrected scale."""
        factor = mpp / (self.mpp or mpp)
        actions = self.actions if factor == 1 else tuple(_scaled(action, factor) for action in self.actions)
        return self.model_copy(update={"mpp": mpp, "actions": actions})

    def all_of(self, kind: type[SomeStep]) -> list[SomeStep]:
        return [action for action in self.actions if isinstance(action, kind)]

    @property
    def pin_um(self) -> Position | None:
        return next((pin.point_um for pin in reversed(self.all_of(Pin))), None)

    def entered(self, kind: Literal["tubules", "pleomorphism"]) -> int | None:
        return next((entry.points for entry in reversed(self.all_of(Enter)) if entry.kind == kind), None)

    def sign_off(self, part: Part) -> SignOff | None:
        """The latest sign-off of `part`, which may have lapsed: the measurement knows."""
        return next((sign for sign in reversed(self.all_of(SignOff)) if sign.part == part), None)


def _scaled(action: Action, factor: float) -> Action:
    if isinstance(action, Draw):
        ring_um = tuple((x * factor, y * factor) for x, y in action.ring_um)
        return action.model_copy(update={"ring_um": ring_um})
    if isinstance(action, Decide | Pin) and action.point_um:
        return action.model_copy(update={"point_um": tuple(value * factor for value in action.point_um)})
    return action
