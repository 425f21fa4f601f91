"""The arithmetic of the Nottingham system and of the stroma ratio."""

import math
from dataclasses import dataclass
from fractions import Fraction

# The highest densities, per mm², that score 1 and 2. Exact, since 3.65 · 60 is below 219 in floats.
CUTOFFS_PER_MM2 = (Fraction("3.65"), Fraction("7.3"))


@dataclass(frozen=True)
class Cutoffs:
    """How many mitoses fewer, or more, would change the score."""

    to_lower: int | None
    to_higher: int | None


def highest_counts(area_mm2: float) -> list[int]:
    """Return the highest counts in that area that still score 1 and 2."""
    exact_mm2 = Fraction(f"{area_mm2:.6f}")
    return [math.floor(density * exact_mm2) for density in CUTOFFS_PER_MM2]


def mitotic_score(count: int, area_mm2: float) -> int:
    return 1 + sum(count > highest for highest in highest_counts(area_mm2))


def distance_to_cutoffs(count: int, area_mm2: float) -> Cutoffs:
    limits = highest_counts(area_mm2)
    return Cutoffs(
        to_lower=min((count - highest for highest in limits if count > highest), default=None),
        to_higher=min((highest + 1 - count for highest in limits if count <= highest), default=None),
    )


def nottingham_grade(tubules: int | None, pleomorphism: int | None, mitoses: int | None) -> int | None:
    if tubules is None or pleomorphism is None or mitoses is None:
        return None
    total = tubules + pleomorphism + mitoses
    return 1 + (total > 5) + (total > 7)


def stroma_percent(epithelium: float, stroma: float) -> float | None:
    """Take two areas in any one unit."""
    return round(100 * stroma / (epithelium + stroma), 2) if epithelium + stroma else None
