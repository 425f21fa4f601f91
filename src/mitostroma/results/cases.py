"""The rows of `cases.csv`: the results of each case and specimen, taken together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import get_args

from mitostroma.inputs.tables import name_key
from mitostroma.measure.columns import MEASUREMENTS, REVIEWED, Measurements, Part, Reason
from mitostroma.measure.estimate import estimated
from mitostroma.measure.score import nottingham_grade
from mitostroma.results.pooling import Member, pool_figures, pool_small, without_repeats
from mitostroma.results.result import Result

POOLED = [name for name, figure in MEASUREMENTS.items() if figure.pooled]
COLUMNS = [
    "case",
    "specimen",
    "slides",
    "reason",
    *POOLED,
    "review_state",
    *REVIEWED,
    "tubules",
    "pleomorphism",
    "grade",
    "notes",
]

Row = dict[str, object]


def by_case(results: Iterable[Result]) -> list[list[Result]]:
    """Results without a case are in no group: nothing says that they are of one patient."""
    groups = defaultdict(list)
    for result in results:
        if result.case:
            groups[name_key(result.case), name_key(result.specimen or "")].append(result)
    return [members for _, members in sorted(groups.items())]


def case_rows(results: Iterable[Result]) -> Iterator[Row]:
    """Yield a row for each group of `by_case`, with every list column on which its results agree."""
    results = list(results)
    titles = list_titles(results, COLUMNS)
    for members in by_case(results):
        row = dict.fromkeys(COLUMNS) | {"case": members[0].case, "specimen": members[0].specimen or ""}
        for name, title in titles.items():
            values = {value for result in members if (value := result.extra.get(name, "").strip())}
            row[title] = values.pop() if len(values) == 1 else None
        yield row | _pool_case(members)


def list_titles(results: Iterable[Result], ours: Collection[str]) -> dict[str, str]:
    """Name the lists' other columns. One called like ours, such as `grade`, becomes `list_grade`."""
    names = list(dict.fromkeys(name for result in results for name in result.extra))
    titles: dict[str, str] = {}
    for name in names:
        title = name
        while title.strip().lower() in ours or (title != name and title in [*names, *titles.values()]):
            title = f"list_{title}"
        titles[name] = title
    return titles


def _pool_case(results: Sequence[Result]) -> Row:
    unmapped = [result for result in results if result.core and not result.tma_map]
    members = [Member.automatic(r) for r in results if r.status == "ok" and (r.tma_map or not r.core)]
    distinct = without_repeats(members)
    automatic = _with_estimate(pool_figures(members), members, distinct)
    notes = list(_about_members(results, members, distinct))
    if unmapped:
        notes.append(
            f"Microarray cores ({len(unmapped)}) without a map are not pooled: each may be another's."
        )
    notes += _about_score(automatic, distinct, "")
    row: Row = {name: getattr(automatic, name) for name in POOLED}
    row["slides"] = len({member.result.content for member in members})

    gaps = [result for result in results if result.status in ("failed", "pending")]
    row["review_state"] = _review_state([member.result for member in members], has_gaps=bool(gaps))
    if gaps and any(member.result.review.figures for member in members):
        notes.append("No reviewed figures until every slide is analyzed, or excluded in the list.")
    reviewed = {part: Measurements() if gaps else _reviewed(part, members, notes) for part in get_args(Part)}
    row |= {column: getattr(reviewed[MEASUREMENTS[name].part], name) for column, name in REVIEWED.items()}
    if score := reviewed["mitoses"].mitotic_score:
        row |= _grade(score, [member.result for member in members], notes)
    return row | {"reason": _reason(results, automatic, members), "notes": " ".join(notes)}


def _review_state(results: Sequence[Result], *, has_gaps: bool) -> str | None:
    states = {result.review_state for result in results}
    if "lapsed" in states:
        return "lapsed"
    if len(states) > 1 or (has_gaps and "reviewed" in states):
        return "partial"
    return next(iter(states), None)


def _with_estimate(
    counted: Measurements, members: Sequence[Member], distinct: Sequence[Member]
) -> Measurements:
    """Take the hot spot, or the small beds together, whose estimate scores highest, and the highest ends."""
    spots = [member.figures for member in members if member.has_tumor and member.figures.hotspot_mm2]
    small, short_mm2 = pool_small(distinct)
    if small and short_mm2 <= 0:
        first = next(member.result for member in distinct if member.has_tumor and member.is_too_small)
        pooled = Measurements(hotspot_count=small.mitoses, hotspot_mm2=small.area_mm2)
        spots.append(
            pooled.model_copy(update=estimated(small.mitoses, small.area_mm2, first.run.detector_errors))
        )
    if not spots:
        return counted

    def rank(spot: Measurements) -> tuple[float, float]:
        count = spot.hotspot_count if spot.hotspot_estimate is None else spot.hotspot_estimate
        # An earlier release's score that was left open may be any, so only a 3 settles the case.
        return spot.mitotic_score or 2.5, (count or 0) / (spot.hotspot_mm2 or 1)

    values = max(spots, key=rank).model_dump(
        include={"hotspot_count", "hotspot_estimate", "hotspot_mm2", "mitotic_score"}
    )
    for end in ("mitotic_score_low", "mitotic_score_high"):
        values[end] = max(filter(None, (getattr(spot, end) for spot in spots)), default=None)
    return counted.model_copy(update=values)


def _reviewed(part: Part, members: Sequence[Member], notes: list[str]) -> Measurements:
    """Pool what is signed, once every result that could enter the figure is."""
    signed = [
        Member(m.result, m.result.review.figures[part], m.result.review.has_tumor)
        for m in members
        if part in m.result.review.figures
    ]
    waiting = [
        member
        for member in without_repeats(members)
        if not (part in member.result.review.figures or member.result.review.verdict)
        and (member.has_tumor or member.is_unfamiliar or member.result.review.stage != "unreviewed")
    ]
    if signed and waiting:
        notes.append(f"No reviewed figures of the {part}: {len(waiting)} of the results are not signed off.")
    if waiting:
        return Measurements()
    pooled = pool_figures(signed)
    if signed and part == "mitoses":
        notes += _about_score(pooled, without_repeats(signed), "reviewed ")
    return pooled


def _grade(score: int, results: Sequence[Result], notes: list[str]) -> Row:
    signed = [result for result in results if "mitoses" in result.review.figures]
    highest = {}
    for name in ("tubules", "pleomorphism"):
        entered = {getattr(result, name) for result in signed} - {None}
        highest[name] = max(entered, default=None)
        if len(entered) > 1:
            notes.append(f"The entries for {name} differ, and the highest is taken.")
    return {**highest, "grade": nottingham_grade(highest["tubules"], highest["pleomorphism"], score)}


def _reason(results: Sequence[Result], figures: Measurements, members: Sequence[Member]) -> Reason | None:
    """Go by the results that came furthest."""
    order = get_args(Reason).index
    verdicts = [member.result.review.verdict for member in members]
    if verdicts and all(verdicts):
        return min(filter(None, verdicts), key=order)
    if None not in (figures.stroma_percent, figures.mitotic_score):
        return None if figures.field_stroma_percent is not None else "no_field"
    if figures.mitoses is not None and figures.mitotic_score is None:
        return "too_small" if figures.hotspot_count is None else "uncertain"
    if figures.mitotic_score is not None:
        return "not_searched"
    furthest = max((result.reason or "failed" for result in results), key=order)
    is_open = any(m.is_unfamiliar and m.result.review.verdict != "no_invasive" for m in members)
    return "unfamiliar" if is_open and furthest == "no_invasive" else furthest


def _about_members(
    results: Sequence[Result], members: Sequence[Member], distinct: Sequence[Member]
) -> Iterator[str]:
    once = set(distinct)
    left_out = {
        "Failed and left out": [result for result in results if result.status == "failed"],
        "Not analyzed yet": [result for result in results if result.status == "pending"],
        "From an earlier run, since the latest failed": [m.result for m in members if m.result.error],
        "Excluded or lost": [result for result in results if result.status == "skipped"],
        "Without invasive tumor, and in no figure of the bed": [
            m.result for m in distinct if not (m.has_tumor or m.is_unfamiliar)
        ],
        "The models cannot read these, which may hold tumor and are in no automatic measurement": [
            member.result for member in members if member.is_unfamiliar
        ],
        "Closed with a verdict, and in no reviewed figure": [r for r in results if r.review.verdict],
        "The same slide or tissue as another result, and counted once": [
            member.result for member in members if member not in once
        ],
    }
    for words, some in left_out.items():
        if some:
            yield f"{words}: {', '.join(result.slide for result in some)}."
    models = {(model.task, model.sha256) for member in members for model in member.result.run.models}
    if len(models) > len({task for task, _ in models}):
        yield "The results come from different models."
    tumor = [member.figures for member in distinct if member.has_tumor]
    for name, words in (
        ("stroma_percent", "The stroma was measured"),
        ("mitoses", "Mitoses were counted"),
        ("tumor_cells", "Cells were counted"),
    ):
        if (known := sum(getattr(figures, name) is not None for figures in tumor)) < len(tumor):
            yield f"{words} in {known} of {len(tumor)} results."


def _about_score(figures: Measurements, distinct: Sequence[Member], which: str) -> Iterator[str]:
    small, short_mm2 = pool_small(distinct)
    if small and short_mm2 > 0:
        yield (
            f"The {which}beds too small for a hot spot hold {small.mitoses} mitoses in {small.area_mm2:.3f} "
            f"mm², {short_mm2:.3f} mm² short of the {small.area_mm2 + short_mm2:g} mm² that a score needs."
        )
    elif small:
        yield f"The {which}beds too small for a hot spot are pooled."
    if figures.hotspot_count is not None and figures.mitotic_score is None:
        yield "No score until a review: by the detector's findings it could be 1, 2 or 3."
