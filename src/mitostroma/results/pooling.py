"""A case's measurements from those of its slides, regions and cores. Reviewed ones pool the same way."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import shapely

from mitostroma.measure.columns import MEASUREMENTS, Measurements, ratios
from mitostroma.measure.score import estimated, stroma_percent
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.results.result import Result

SHARED_SHARE = 0.01  # regions that overlap by less only touch
_WHOLE_SLIDE_WKT = shapely.box(0, 0, 1e6, 1e6).wkt


@dataclass(frozen=True, eq=False)
class Member:
    result: Result
    measurements: Measurements  # its automatic ones, or those that were signed
    has_tumor: bool  # as was decided with those
    errors: DetectorErrors | None = None  # of the detector, where the counts are its own

    @classmethod
    def automatic(cls, result: Result) -> "Member":
        has_tumor = bool(result.tumor_bed_mm2) and result.reason != "no_invasive"
        return cls(result, result.measurements, has_tumor, result.run.detector_errors)

    @property
    def is_unfamiliar(self) -> bool:
        """Only a reader can say whether it holds tumor."""
        return self.result.reason == "unfamiliar"

    @property
    def is_too_small(self) -> bool:
        """Its whole bed is counted in place of a hot spot."""
        measurements, needed_mm2 = self.measurements, self.result.run.settings.hotspot_area_mm2
        is_counted = measurements.mitoses is not None and measurements.hotspot_count is None
        return is_counted and (measurements.counted_mm2 or 0) < needed_mm2


def without_repeats(members: Iterable[Member]) -> list[Member]:
    """Drop each member that covers tissue which a larger one of the same slide covers."""
    by_slide: dict[object, list[Member]] = defaultdict(list)
    ranked = sorted(members, key=lambda m: (-(m.measurements.tumor_bed_mm2 or 0), not m.result.reviewer))
    for member in ranked:
        by_slide[member.result.content, member.result.scene].append(member)
    return [member for own in by_slide.values() for member in _without_overlaps(own)]


def pool_measurements(members: Sequence[Member]) -> Measurements:
    """A member without tumor enters no measurement of the bed."""
    distinct = without_repeats(members)
    tumor, all_tumor = ([member for member in some if member.has_tumor] for some in (distinct, members))
    values: dict[str, object] = {**ratios(*(vars(member.measurements) for member in tumor))}
    for name, row in MEASUREMENTS.items():
        among = {"sum": distinct, "sum over tumor": tumor, "highest": all_tumor}.get(str(row.pooled), [])
        if known := [value for member in among if (value := getattr(member.measurements, name)) is not None]:
            values[name] = max(known) if row.pooled == "highest" else round(sum(known), 6)
    measured = [member.measurements for member in tumor if member.measurements.stroma_percent is not None]
    values["stroma_percent"] = stroma_percent(
        sum(measurements.epithelium_mm2 or 0 for measurements in measured),
        sum(measurements.stroma_mm2 or 0 for measurements in measured),
    )
    spots = [member.measurements for member in all_tumor if member.measurements.hotspot_mm2]
    small, short_mm2 = pool_small(tumor)
    values |= _highest([*spots, small] if small and short_mm2 <= 0 else spots)
    return Measurements.model_validate(values)


def pool_small(distinct: Sequence[Member]) -> tuple[Measurements | None, float]:
    """Return the beds too small for a hot spot as one hot spot, and by how much that is still too small."""
    if not (small := [member for member in distinct if member.has_tumor and member.is_too_small]):
        return None, 0
    count = sum(member.measurements.mitoses or 0 for member in small)
    area_mm2 = round(sum(member.measurements.counted_mm2 or 0 for member in small), 6)
    scores = estimated(count, area_mm2, small[0].errors)
    short_mm2 = max(member.result.run.settings.hotspot_area_mm2 for member in small) - area_mm2
    return Measurements(hotspot_count=count, hotspot_mm2=area_mm2).model_copy(update=scores), short_mm2


def _highest(spots: Sequence[Measurements]) -> dict[str, object]:
    """Areas may differ, so compare scores and then densities. The interval takes the highest ends."""

    def rank(spot: Measurements) -> tuple[float, float]:
        count = spot.hotspot_count if spot.hotspot_estimate is None else spot.hotspot_estimate
        # An earlier release's score that was left open may be any, so only a 3 settles the case.
        return spot.mitotic_score or 2.5, (count or 0) / (spot.hotspot_mm2 or 1)

    best = max(spots, key=rank, default=Measurements())
    values = best.model_dump(include={"hotspot_count", "hotspot_estimate", "hotspot_mm2", "mitotic_score"})
    for end in ("mitotic_score_low", "mitotic_score_high"):
        values[end] = max(filter(None, (getattr(spot, end) for spot in spots)), default=None)
    return values


def _without_overlaps(members: Sequence[Member]) -> list[Member]:
    """Keep the first of any two. Only regions that touch are compared, since a slide may have thousands."""
    if len(members) == 1:
        return list(members)
    results = [member.result for member in members]
    outlines = [result.region_wkt_um or _WHOLE_SLIDE_WKT for result in results]
    shapes = shapely.make_valid(shapely.from_wkt(outlines))
    tree, kept = shapely.STRtree(shapes), set[int]()

    def overlap(one: int, other: int) -> bool:
        first, second = results[one], results[other]
        if first.core and second.core and first.path == second.path:
            return first.core == second.core
        shared_um2 = shapely.intersection(shapes[one], shapes[other]).area
        return bool(shared_um2 > SHARED_SHARE * min(shapes[one].area, shapes[other].area))

    for at, shape in enumerate(shapes):
        if not any(near in kept and overlap(at, near) for near in tree.query(shape)):
            kept.add(at)
    return [members[at] for at in sorted(kept)]
