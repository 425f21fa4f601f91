"""The rows of `cases.csv`: the results of each case and specimen, taken together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import shapely

from mitostroma import measures
from mitostroma.measures.pooling import Count, highest, pool
from mitostroma.results.result import Result

COLUMNS = [
    *("case", "specimen", "slides", "tumor_bed_mm2", "epithelium_mm2", "stroma_mm2", "stroma_percent"),
    *("field_stroma_percent", "mitoses", "mitoses_per_mm2", "hotspot_count", "hotspot_mm2", "mitotic_score"),
    *("mitotic_score_low", "reviewed_hotspot_count", "reviewed_mitotic_score", "reviewed_stroma_percent"),
    "notes",
]
SHARED_SHARE = 0.01  # regions that overlap by less only touch

Row = dict[str, object]


def case_rows(results: Iterable[Result]) -> Iterator[Row]:
    """Results without a case are in no row: nothing says that they are of one patient."""
    groups = defaultdict(list)
    for result in results:
        if result.case:
            groups[result.case, result.specimen or ""].append(result)
    for (case, specimen), members in sorted(groups.items()):
        yield {"case": case, "specimen": specimen, **_pool_case(members)}


def _pool_case(members: Sequence[Result]) -> Row:
    failed = [result for result in members if result.status != "ok"]
    cores = [result for result in members if result.status == "ok" and result.is_microarray_core]
    usable = [result for result in members if result.status == "ok" and not result.is_microarray_core]
    distinct = _without_repeats(usable)
    notes = []
    if failed:
        notes.append(f"Failed and left out: {', '.join(result.slide for result in failed)}.")
    if cores:
        notes.append(f"Microarray cores ({len(cores)}) are not pooled: each may be another patient's.")
    if len(distinct) < len(usable):
        notes.append("Results that overlap on one slide are summed once, by the one with the larger bed.")
    if len({result.findings_sha256 for result in distinct}) < len(distinct):
        notes.append("Some images gave identical findings: check that none is a copy of another.")
    if len({model.sha256 for r in usable for model in r.run.models}) > len(
        {m.task for r in usable for m in r.run.models}
    ):
        notes.append("The results come from different models.")
    row: Row = {"slides": len({result.path for result in usable})}
    if usable:
        row |= _stroma(usable, distinct, notes) | _mitoses(usable, distinct, notes)
    return row | {"notes": " ".join(notes)}


def _without_repeats(results: Sequence[Result]) -> list[Result]:
    """Drop each result that covers tissue which a larger one of the same slide covers."""
    kept: list[Result] = []
    for result in sorted(results, key=lambda result: -(result.tumor_bed_mm2 or 0)):
        if not any(other.path == result.path and _overlap(result, other) for other in kept):
            kept.append(result)
    return kept


def _overlap(first: Result, second: Result) -> bool:
    if first.region_wkt_um is None or second.region_wkt_um is None:
        return True
    one, other = shapely.make_valid(shapely.from_wkt([first.region_wkt_um, second.region_wkt_um]))
    return bool((one & other).area > SHARED_SHARE * min(one.area, other.area))


def _total(values: Iterable[float | None]) -> float:
    return round(sum(value or 0 for value in values), 6)


def _ratio(results: Sequence[Result]) -> float | None:
    epithelium, stroma = _total(r.epithelium_mm2 for r in results), _total(r.stroma_mm2 for r in results)
    return measures.stroma_percent(epithelium, stroma)


def _stroma(usable: Sequence[Result], distinct: Sequence[Result], notes: list[str]) -> Row:
    measured = [result for result in distinct if result.run.settings.only != "mitosis"]
    fields = [result.field_stroma_percent for result in usable if result.field_stroma_percent is not None]
    row: Row = {
        "tumor_bed_mm2": _total(result.tumor_bed_mm2 for result in distinct),
        "epithelium_mm2": _total(result.epithelium_mm2 for result in distinct),
        "stroma_mm2": _total(result.stroma_mm2 for result in distinct),
        "stroma_percent": _ratio(measured),
        "field_stroma_percent": max(fields, default=None),
    }
    if len(measured) < len(distinct):
        notes.append("Results of --only mitosis are in no stroma percentage.")
    if measured and row["stroma_percent"] is None:
        notes.append("No stroma percentage: under 5 % of the bed is epithelium.")
    if measured and not fields:
        notes.append("No slide has a stroma field.")
    if all(result.reviewed_stroma_mm2 is not None for result in measured):
        row["reviewed_stroma_percent"] = measures.stroma_percent(
            _total(result.reviewed_epithelium_mm2 for result in measured),
            _total(result.reviewed_stroma_mm2 for result in measured),
        )
    elif any(result.reviewed_stroma_mm2 is not None for result in measured):
        notes.append("No reviewed stroma percentage until every bed is signed off.")
    return row


def _mitoses(usable: Sequence[Result], distinct: Sequence[Result], notes: list[str]) -> Row:
    counted = [result for result in distinct if result.mitoses is not None]
    if not counted:
        notes.append("No mitoses were counted.")
        return {}
    if len(counted) < len(distinct):
        notes.append(f"Mitoses were counted in {len(counted)} of {len(distinct)} results.")
    total = pool([_whole_bed(result) for result in counted])
    row: Row = {"mitoses": total.mitoses, "mitoses_per_mm2": round(total.mitoses / total.area_mm2, 3)}

    scored = [result for result in usable if result.mitotic_score is not None]
    small = [r for r in counted if (r.tumor_bed_mm2 or 0) < r.run.settings.hotspot_area_mm2]
    counts = [Count(result.hotspot_count or 0, result.hotspot_mm2 or 0) for result in scored]
    needed_mm2 = max(result.run.settings.hotspot_area_mm2 for result in counted)
    pooled = pool([_whole_bed(result) for result in small])
    if small and pooled.area_mm2 < needed_mm2:
        notes.append(
            f"The images too small for a hot spot ({len(small)}) hold {pooled.area_mm2:.3f} mm² of bed, "
            f"{needed_mm2 - pooled.area_mm2:.3f} mm² short of the {needed_mm2:g} mm² that a score needs."
        )
    elif small and _ratio(small) is None:
        notes.append("The small images give no score: under 5 % of their bed is epithelium.")
    elif small:
        counts.append(pooled)
        notes.append(f"{len(small)} images too small for a hot spot are pooled.")
    if best := highest(counts):
        row |= {"hotspot_count": best.mitoses, "hotspot_mm2": best.area_mm2, "mitotic_score": best.score}
        searched_mm2 = (
            best.area_mm2 if best is pooled else _total(r.tumor_bed_mm2 for r in counted if r in scored)
        )
        row["mitotic_score_low"] = _low_score(best, searched_mm2, counted, notes)
    elif not small:
        notes.append("No slide has a score.")
    return row | _reviewed_mitoses([*scored, *small], distinct, needed_mm2, notes)


def _whole_bed(result: Result) -> Count:
    return Count(result.mitoses or 0, result.tumor_bed_mm2 or 0)


def _low_score(best: Count, searched_mm2: float, counted: Sequence[Result], notes: list[str]) -> int | None:
    """The highest hot spot of several slides has collected false positives from all of their beds."""
    rates = [
        model.false_positives_per_mm2 for r in counted for model in r.run.models if model.task == "mitosis"
    ]
    known = [rate for rate in rates if rate is not None]
    if not known or len(known) < len(rates):
        notes.append("No low score: a model's card gives no false-positive rate.")
        return None
    return measures.low_score(best.mitoses, best.area_mm2, bed_mm2=searched_mm2, false_per_mm2=max(known))


def _reviewed_mitoses(
    deciding: Sequence[Result], distinct: Sequence[Result], needed_mm2: float, notes: list[str]
) -> Row:
    signed = [r for r in deciding if r.reviewed_hotspot_count is not None or r.reviewed_field_mm2 is not None]
    if len(signed) < len(deciding):
        if signed:
            notes.append(
                f"No reviewed score: the mitoses are signed off in {len(signed)} of {len(deciding)}."
            )
        return {}
    counts = [
        Count(result.reviewed_hotspot_count or 0, result.run.settings.hotspot_area_mm2)
        for result in signed
        if result.reviewed_mitotic_score is not None
    ]
    fields = [r for r in signed if r in distinct and 0 < (r.reviewed_field_mm2 or 0) < needed_mm2]
    pooled = pool(
        [Count(result.reviewed_field_mitoses or 0, result.reviewed_field_mm2 or 0) for result in fields]
    )
    if pooled.area_mm2 >= needed_mm2 and _ratio(fields) is not None:
        counts.append(pooled)
    best = highest(counts)
    return {"reviewed_hotspot_count": best.mitoses, "reviewed_mitotic_score": best.score} if best else {}
