"""What holds for a whole slide, and whether a detector was shown to work on such a slide."""

from mitostroma.measure.columns import Reason
from mitostroma.models.card import Card
from mitostroma.strict import Strict

Levels = tuple[float, float, float]  # red, green and blue, in 8 bits

_NOTED_GAIN = 1.3  # A smaller gain only evens out what labs differ by, and is not worth a note.


class Deepening(Strict):
    """The factors for each stain's absorbance, which is measured from the glass."""

    glass: list[float]
    hematoxylin: float
    eosin: float


class Facts(Strict):
    """Each is None where it cannot be told, or where there is nothing to correct."""

    # The color of the glass on a lattice from corner to corner, by row; a single one under even light.
    white: list[list[Levels]] | None = None
    field_um: list[tuple[float, float]] | None = None  # the outline of what an eyepiece shows
    deepening: Deepening | None = None  # for the maps, the focus check and the pictures
    detector_deepening: Deepening | None = None  # in place of that
    hematoxylin: float | None = None  # before that: see `condition`
    sharpness: float | None = None
    not_he: str | None = None  # why, if only a close look tells

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.white:
            light = "uneven" if len(self.white) > 1 else "dim or tinted"
            notes.append(f"its {light} light was corrected by the color of its glass")
        if self.field_um:
            notes.append("the dark surround of the field of view is no part of the image")
        if self.deepening and self.deepening.hematoxylin >= _NOTED_GAIN:
            notes.append("its faded stain was deepened, for the models and in the pictures")
        return tuple(notes)


def why_no_count(facts: Facts, card: Card) -> tuple[Reason, str] | None:
    """Return a reason and its sentence if the slide lies outside the detector's range."""
    limits: tuple[tuple[Reason, float | None, float | None, str, str], ...] = (
        ("out_of_focus", facts.sharpness, card.least_sharpness, "the slide is out of focus", "Scan it again"),
        ("faded", facts.hematoxylin, card.least_hematoxylin, "its hematoxylin is faded", "Stain it again"),
    )
    for reason, value, least, fault, remedy in limits:
        if value is not None and least is not None and value < least:
            return reason, (
                f"no mitoses were counted: {fault} ({value:.2f}, and the detector was shown to work from "
                f"{least:.2f}). {remedy}"
            )
    return None
