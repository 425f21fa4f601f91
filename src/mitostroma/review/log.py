"""One reader's review of one result: a list of steps, none of which is ever changed or deleted."""

import math
import uuid
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeVar

import shapely
from pydantic import Field, StringConstraints, model_validator

from mitostroma.classes import Lesion
from mitostroma.errors import MitostromaError
from mitostroma.files import digest_of
from mitostroma.measure.columns import Measurements, Part
from mitostroma.strict import Strict

SAME_CANDIDATE_UM = 7.5

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Position = tuple[Coordinate, Coordinate]
Ring = Annotated[tuple[Position, ...], Field(min_length=3, max_length=20_000)]
Points = Literal[1, 2, 3]
Signable = Part | Literal["slide"]  # the whole slide is signed with a verdict in place of measurements
Verdict = Literal["no_invasive", "not_assessable"]


class ReviewError(MitostromaError):
    """An action cannot be taken, and the review is as it was."""


class Step(Strict):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12], max_length=64)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    # From a browser: which tab took the step, and how many steps of the log it was showing.
    tab: str | None = Field(None, max_length=64)
    steps_shown: int | None = Field(None, ge=0)

    def scaled(self, factor: float) -> Self:
        positions = {name: _scaled(value, factor) for name, value in self if name.endswith("_um")}
        return self.model_copy(update=positions)


class Decide(Step):
    """A verdict on the candidate at a position. Adding a mitosis that was already found accepts it."""

    point_um: Position
    kind: Literal["accept", "reject", "add", "clear"]


class Draw(Step):
    """A shape to cut from the bed, to be the bed, or to be of a lesion class whatever the model says."""

    kind: Literal["exclude", "bed", *(row.key for row in Lesion.rows())]  # type: ignore[valid-type]
    ring_um: Ring
    holes_um: tuple[Ring, ...] = ()

    @property
    def shape_um(self) -> shapely.Geometry:
        polygon = shapely.Polygon(self.ring_um, self.holes_um)
        return shapely.make_valid(polygon, method="structure", keep_collapsed=False)

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if self.shape_um.area == 0:
            raise ValueError("the shape encloses nothing")
        return self


class Pin(Step):
    """Put a hot spot first that has its centre here, or with no point let it go again."""

    point_um: Position | None
    kind: Literal["pin"] = "pin"


class Offer(Step):
    """A further hot spot could raise the score. Logged, it stays in place while the reader works in it."""

    point_um: Position
    kind: Literal["offer"] = "offer"


class Enter(Step):
    kind: Literal["tubules", "pleomorphism"]
    points: Points | None


class Seen(Strict):
    """What was on the screen at a sign-off. The tables read it, so they need never measure again."""

    analysis: str  # `Result.analysis_id`: the findings and the settings
    steps: str  # `Review.digest`: the drawings, verdicts and entries
    figures: Measurements
    has_tumor: bool
    awaits_search: bool = False  # the bed has no count yet, but will once the detector has run in all of it
    tubules: Points | None = None
    pleomorphism: Points | None = None
    notes: tuple[str, ...] = ()


class SignOff(Step):
    kind: Literal["sign"] = "sign"
    part: Signable
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    verdict: Verdict | None = None
    reason: Annotated[str, StringConstraints(strip_whitespace=True, max_length=1000)] = ""
    seen: Seen | None = None  # filled in when the sign-off is taken

    @model_validator(mode="after")
    def _fits_its_part(self) -> Self:
        if (self.part == "slide") != (self.verdict is not None):
            raise ValueError("a verdict is on the whole slide, and the whole slide needs one")
        if self.verdict == "not_assessable" and not self.reason:
            raise ValueError("say why the slide is not assessable")
        return self


class Withdraw(Step):
    kind: Literal["withdraw"] = "withdraw"
    part: Signable


class Open(Step):
    """Go on from the analysis that was signed to the latest one."""

    kind: Literal["open"] = "open"


class Cancel(Step):
    """Take back the step with the id `target`. To redo a step, cancel its undoing."""

    kind: Literal["undo", "remove"]
    target: str = Field(max_length=64)


Action = Annotated[
    Decide | Draw | Pin | Offer | Enter | SignOff | Withdraw | Open | Cancel, Field(discriminator="kind")
]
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
        staying = (sign for sign in self.sign_offs().values() if not self.is_opened_since(sign))
        return next((sign.seen.analysis for sign in staying if sign.seen), None)

    def is_repeat(self, action: Action) -> bool:
        if any(step.id == action.id for step in self.actions):  # sent twice
            return True
        if isinstance(action, Enter):
            return self.entered(action.kind) == action.points
        if isinstance(action, Pin):
            return self.pin_um == action.point_um
        return isinstance(action, Withdraw) and action.part not in self.sign_offs()

    def check_no_clash(self, action: Action) -> None:
        """Of two tabs on one review, neither may overrule a step of the other's that it has not shown."""
        if action.steps_shown is None:
            return
        by_id = {step.id: step for step in self.actions}

        def root(step: Action) -> Action:
            return root(by_id[step.target]) if isinstance(step, Cancel) and step.target in by_id else step

        unseen = [step for step in self.actions[action.steps_shown :] if step.tab != action.tab]
        after = self.with_action(action)
        for step in unseen:
            if isinstance(step, SignOff) and self.digest(step.part) != after.digest(step.part):
                raise ReviewError(f"{step.name} has just signed off in another tab.")
        if isinstance(action, Cancel):  # under a later step, taking one back would not do what it says
            steps = self.in_force()
            unseen += [step for step in steps[steps.index(by_id[action.target]) + 1 :] if root(step) is step]
        if any(isinstance(action, SignOff) or _is_same_matter(root(action), root(step)) for step in unseen):
            raise ReviewError("Another tab has changed that in the meantime. Look at it again.")


def _is_same_matter(one: Action, other: Action) -> bool:
    if isinstance(one, Decide) and isinstance(other, Decide):
        return math.dist(one.point_um, other.point_um) <= SAME_CANDIDATE_UM
    if isinstance(one, SignOff | Withdraw) and isinstance(other, SignOff | Withdraw):
        return one.part == other.part
    return one.kind == other.kind and not isinstance(one, Draw)  # drawings add up


def _scaled(um: Any, factor: float) -> Any:
    """Take a coordinate, None, or tuples of them at any depth."""
    return tuple(_scaled(each, factor) for each in um) if isinstance(um, tuple) else um and um * factor
