"""One mitotic count for a case, from the counts of its slides and fields."""

from collections.abc import Sequence
from dataclasses import dataclass

from mitostroma.measure.score import mitotic_score


@dataclass(frozen=True)
class Count:
    mitoses: int
    area_mm2: float

    @property
    def score(self) -> int:
        return mitotic_score(self.mitoses, self.area_mm2)


def pool(counts: Sequence[Count]) -> Count:
    return Count(sum(count.mitoses for count in counts), round(sum(count.area_mm2 for count in counts), 6))


def highest(counts: Sequence[Count]) -> Count | None:
    """Areas may differ, so compare scores and then densities."""
    return max(counts, key=lambda count: (count.score, count.mitoses / count.area_mm2), default=None)
