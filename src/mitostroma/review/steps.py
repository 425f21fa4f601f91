"""What a reader can do. Every action is a step, and no step is ever changed or deleted."""

import uuid
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

import shapely
from pydantic import Field, StringConstraints, model_validator

from mitostroma.classes import Lesion
from mitostroma.errors import MitostromaError
from mitostroma.measure.columns import Measurements, Part
from mitostroma.strict import Strict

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
        return self


class _AtPoint(Step):
    point_um: Position | None

    def scaled(self, factor: float) -> Self:
        return self.model_copy(update={"point_um": self.point_um and _scaled(self.point_um, factor)})


class Decide(_AtPoint):
    """A verdict on the candidate at a position. Adding a mitosis that was already found accepts it."""

    kind: Literal["accept", "reject", "add", "clear"]
    point_um: Position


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

    def scaled(self, factor: float) -> Self:
        ring, *holes = (tuple(_scaled(at, factor) for at in ring) for ring in (self.ring_um, *self.holes_um))
        return self.model_copy(update={"ring_um": ring, "holes_um": tuple(holes)})


class Pin(_AtPoint):
    """Put a hot spot first that has its centre here, or with no point let it go again."""

    kind: Literal["pin"] = "pin"


class Offer(_AtPoint):
    """A further hot spot could raise the score. Logged, it stays in place while the reader works in it."""

    kind: Literal["offer"] = "offer"
    point_um: Position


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


def _scaled(point_um: Position, factor: float) -> Position:
    return point_um[0] * factor, point_um[1] * factor
