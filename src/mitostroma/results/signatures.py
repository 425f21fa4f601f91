"""When a sign-off can be given, and when it lapses. A name only ever stands under the figure it signed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from mitostroma.measures import Bed
from mitostroma.results.mitoses import Spot, choose_spot
from mitostroma.results.review import Decide, Part, Pin, Review, ReviewError, SignOff

PARTS: tuple[Part, ...] = ("bed", "mitoses")


@dataclass(frozen=True)
class Signature:
    name: str
    time: datetime
    lapsed: str | None  # why it no longer holds


def complete(sign_off: SignOff, bed: Bed, spots: Sequence[Spot]) -> SignOff:
    """Record in a sign-off what is being signed."""
    if sign_off.part == "bed":
        return sign_off.model_copy(update={"signed": bed.sha256})
    if not spots:
        raise ReviewError("There are no mitoses to sign off: none were searched for, or the bed is empty.")
    if spots[0].undecided:
        raise ReviewError(f"Accept or reject every figure first. Still undecided: {spots[0].undecided}.")
    return sign_off.model_copy(update={"signed": _count(spots), "spots_reviewed": _reviewed(spots)})


def signatures(review: Review, bed: Bed, spots: Sequence[Spot]) -> dict[Part, Signature]:
    return {
        part: Signature(sign_off.name, sign_off.time, _why_lapsed(sign_off, review, bed, spots))
        for part in PARTS
        if (sign_off := review.sign_off(part))
    }


def _why_lapsed(sign_off: SignOff, review: Review, bed: Bed, spots: Sequence[Spot]) -> str | None:
    if sign_off.part == "bed":
        return None if sign_off.signed == bed.sha256 else "the bed has changed"
    if not spots:
        return "no mitoses are counted any more"
    if spots[0].undecided or (_reviewed(spots) < min(sign_off.spots_reviewed, len(spots))):
        return "undecided figures have appeared"
    if any(isinstance(later, Decide | Pin) for later in review.actions[review.actions.index(sign_off) :]):
        return "the review has gone on since"
    return None if sign_off.signed == _count(spots) else "the count or its area has changed"


def _reviewed(spots: Sequence[Spot]) -> int:
    return sum(spot.is_reviewed for spot in spots)


def _count(spots: Sequence[Spot]) -> str:
    chosen = choose_spot(spots)
    return f"{chosen.count} in {chosen.area_mm2} mm2" if chosen else ""
