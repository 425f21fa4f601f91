"""The arithmetic of the Nottingham system and of the stroma ratio."""

import math
from dataclasses import dataclass
from fractions import Fraction

from mitostroma.models.detector_errors import DetectorErrors

# The highest densities, per mm², that score 1 and 2. Exact, since 3.65 · 60 is below 219 in floats.
CUTOFFS_PER_MM2 = (Fraction("3.65"), Fraction("7.3"))
Z_80 = 1.28  # standard deviations on each side of an interval of 80 %
# How far patients differ from the card in false mitoses and in recall, as relative standard deviations.
FALSE_SPREAD, RECALL_SPREAD = 0.5, 0.15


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


def estimated(
    count: int, area_mm2: float, errors: DetectorErrors | None, bed_mm2: float = 0
) -> dict[str, int]:
    """Return the true count that detected mitoses suggest, and the scores that it may stand for.

    Take off the false mitoses that are usual in that area, and make up for the missed ones.
    The larger the bed that it is the busiest part of, the more of them may have gathered there by chance.
    """
    if errors is None:
        return {"hotspot_estimate": count, "mitotic_score": mitotic_score(count, area_mm2)}
    false, recall = errors.false_per_mm2 * area_mm2, errors.recall
    true = (count - false) / recall
    variance = false + (FALSE_SPREAD * false) ** 2
    if recall < 1:
        variance += max(true, 0) * recall * (1 - recall) + (RECALL_SPREAD * true) ** 2
    reach = Z_80 * math.sqrt(variance) / recall
    gathered = math.sqrt(2 * false * math.log(max(bed_mm2 / area_mm2, 1))) / recall
    low, estimate, high = (max(round(true + step), 0) for step in (-reach - gathered, 0, reach))
    return {
        "hotspot_estimate": estimate,
        "mitotic_score": mitotic_score(estimate, area_mm2),
        "mitotic_score_low": mitotic_score(low, area_mm2),
        "mitotic_score_high": mitotic_score(high, area_mm2),
    }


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
