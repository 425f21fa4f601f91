"""What a detector misses and invents, as its card states it and the score needs it."""

from typing import Self

from mitostroma.strict import Strict

ASSUMED_RECALL = 0.7  # usual for a detector whose threshold counts about right
TYPICAL_OF_WORST_RATE = 0.5  # a card without a recall states its worst patient's rate of false mitoses


class DetectorErrors(Strict):
    """At the threshold, in carcinoma of patients that the detector has not learnt from."""

    recall: float
    false_per_mm2: float

    @classmethod
    def stated(cls, false_per_mm2: float | None, recall: float | None = None) -> Self | None:
        """A detector that is said to find nothing false, and nothing else is known of, is taken as exact."""
        if false_per_mm2 is None:
            return None
        if recall is not None:
            return cls(recall=recall, false_per_mm2=false_per_mm2)
        return cls(
            recall=ASSUMED_RECALL if false_per_mm2 else 1, false_per_mm2=TYPICAL_OF_WORST_RATE * false_per_mm2
        )
