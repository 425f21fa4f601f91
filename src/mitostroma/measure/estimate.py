"""The true count that a hot spot's detected mitoses suggest, and the scores that it may stand for."""

import math

from mitostroma.measure.score import mitotic_score
from mitostroma.models.detector_errors import DetectorErrors

Z_80 = 1.28  # standard deviations on each side of an interval of 80 %
# How far patients differ from the card in false mitoses and in recall, as relative standard deviations.
FALSE_SPREAD, RECALL_SPREAD = 0.5, 0.15


def estimated(
    count: int, area_mm2: float, errors: DetectorErrors | None, bed_mm2: float = 0
) -> dict[str, int]:
    """Take off the false mitoses that are usual in that area, and make up for the missed ones.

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
