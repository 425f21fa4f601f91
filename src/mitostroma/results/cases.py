"""The rows of `cases.csv`: the results of each case and specimen, taken together."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import get_args

from mitostroma.inputs.tables import name_key
from mitostroma.measure.columns import MEASUREMENTS, REVIEWED, Measurements, Part, Reason
from mitostroma.measure.score import nottingham_grade
from mitostroma.results.pooling import Member, pool_measurements, pool_small, without_repeats
from mitostroma.results.result import Result
from mitostroma.review.signatures import reason_after

POOLED = [name for name, row in MEASUREMENTS.items() if row.pooled]
SIGNED = [*REVIEWED, "tubules", "pleomorphism", "grade"]  # the reader's columns of both tables
COLUMNS = ["case", "specimen", "slides", "reason", *POOLED, "review_state", *SIGNED, "notes"]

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
    analyzed, automatic = [member.result for member in members], pool_measurements(members)
    notes = list(_about_members(results, members))
    if unmapped:
        notes.append(
            f"Microarray cores ({len(unmapped)}) without a map are not pooled: each may be another's."
        )
    has_gaps = any(result.status in ("failed", "pending") for result in results)
    if has_gaps and any(result.review.signed for result in analyzed):
        notes.append("No reviewed measurements until every slide is analyzed, or excluded in the list.")
    signed = {} if has_gaps else dict(_signed_parts(members, notes))
    reviewed = {part: pool_measurements(some) for part, some in signed.items()}
    small, short_mm2 = pool_small(without_repeats(signed.get("mitoses", members)))
    if small and (area_mm2 := small.hotspot_mm2) and short_mm2 > 0:
        notes.append(
            f"The beds too small for a hot spot hold {small.hotspot_count} mitoses in {area_mm2:.3f} mm², "
            f"{short_mm2:.3f} mm² short of the {area_mm2 + short_mm2:g} mm² that a score needs."
        )
    elif small:
        notes.append("The beds too small for a hot spot are pooled.")

    row: Row = {name: getattr(automatic, name) for name in POOLED}
    for column, name in REVIEWED.items():
        row[column] = getattr(reviewed.get(MEASUREMENTS[name].part), name, None)
    if "mitoses" in reviewed and (score := reviewed["mitoses"].mitotic_score):
        row |= _grade(score, analyzed, notes)
    return row | {
        "slides": len({result.content for result in analyzed}),
        "review_state": _review_state(analyzed, has_gaps=has_gaps),
        "reason": _reason(results, automatic, reviewed),
        "notes": " ".join(notes),
    }


def _review_state(results: Sequence[Result], *, has_gaps: bool) -> str | None:
    states = {result.review_state for result in results}
    if "lapsed" in states:
        return "lapsed"
    if len(states) > 1 or (has_gaps and "reviewed" in states):
        return "partial"
    return next(iter(states), None)


def _signed_parts(members: Sequence[Member], notes: list[str]) -> Iterator[tuple[Part, list[Member]]]:
    """Yield each part with what is signed of it, once every result that could enter it is."""
    reviews = {member: member.result.review for member in members}
    # A verdict, or a signed bed without tumor, leaves nothing to measure.
    closed = {
        m for m, review in reviews.items() if review.verdict or (review.signed and not review.has_tumor)
    }
    needed = [
        member
        for member in without_repeats(members)
        if member not in closed
        and (member.has_tumor or member.is_unfamiliar or reviews[member].stage != "unreviewed")
    ]
    for part in get_args(Part):
        signed = [
            Member(m.result, r.signed[part], r.has_tumor) for m, r in reviews.items() if part in r.signed
        ]
        waiting = sum(part not in reviews[member].signed for member in needed)
        if signed and waiting:
            notes.append(f"No reviewed measurements of the {part} until {waiting} more are signed off.")
        elif (signed or closed) and not waiting:
            yield part, signed


def _grade(score: int, results: Sequence[Result], notes: list[str]) -> Row:
    signed = [result for result in results if "mitoses" in result.review.signed]
    highest = {}
    for name in ("tubules", "pleomorphism"):
        entered = {getattr(result, name) for result in signed} - {None}
        highest[name] = max(entered, default=None)
        if len(entered) > 1:
            notes.append(f"The entries for {name} differ, and the highest is taken.")
    return {**highest, "grade": nottingham_grade(highest["tubules"], highest["pleomorphism"], score)}


def _reason(
    results: Sequence[Result], automatic: Measurements, reviewed: Mapping[Part, Measurements]
) -> Reason | None:
    """Go by the reader, and otherwise by the results that came furthest."""
    order = [*get_args(Reason), None].index
    if reviewed and not any(signed.tumor_bed_mm2 for signed in reviewed.values()):
        verdicts = (result.review.verdict for result in results if result.review.verdict)
        return min(verdicts, key=order, default="no_invasive")
    if automatic.mitoses is not None:
        return reason_after(automatic.why_empty, reviewed)
    reasons: list[Reason | None] = ["failed" if r.status == "pending" else r.reviewed_reason for r in results]
    furthest = max(reasons, key=order)
    is_open = furthest == "no_invasive" and "unfamiliar" in reasons
    return "unfamiliar" if is_open else reason_after(furthest, reviewed)


def _about_members(results: Sequence[Result], members: Sequence[Member]) -> Iterator[str]:
    distinct = without_repeats(members)
    once = set(distinct)
    left_out = {
        "Failed and left out": [result for result in results if result.status == "failed"],
        "Not analyzed yet": [result for result in results if result.status == "pending"],
        "From an earlier run, since the latest failed": [m.result for m in members if m.result.error],
        "Excluded or lost": [result for result in results if result.status == "skipped"],
        "Without invasive tumor, and in no measurement of the bed": [
            m.result for m in distinct if not (m.has_tumor or m.is_unfamiliar or m.result.review.has_tumor)
        ],
        "The models cannot read these, which may hold tumor and are in no automatic measurement": [
            member.result for member in members if member.is_unfamiliar and not member.result.reviewer
        ],
        "Only in the reviewed measurements, with the reader's bed": [
            member.result for member in members if member.result.review.has_tumor and not member.has_tumor
        ],
        "Closed with a verdict, and in no reviewed measurement": [r for r in results if r.review.verdict],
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
    tumor = [member.measurements for member in distinct if member.has_tumor]
    for name, words in (
        ("stroma_percent", "The stroma was measured"),
        ("mitoses", "Mitoses were counted"),
        ("tumor_cells", "Cells were counted"),
    ):
        if (known := sum(getattr(measurements, name) is not None for measurements in tumor)) < len(tumor):
            yield f"{words} in {known} of {len(tumor)} results."
