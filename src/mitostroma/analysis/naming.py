"""What the lists and maps of a call say, entered in the roster before any slide is read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mitostroma.errors import MitostromaError
from mitostroma.inputs.tables import name_key
from mitostroma.results.output import stand_in
from mitostroma.results.roster import Listing, Roster, Row
from mitostroma.survey.cores import read_map

NAMED_IN_A_LINE = 10


def enroll(roster: Roster, requests: Sequence[Row]) -> None:
    """Take the lists off what they name no more, and give each patient whom they name a row."""
    by_list: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for request in requests:
        for listing in request.lists:
            by_list[listing.keys].append(request.but(lists=(listing,)))
    with roster.editing():
        for own in by_list.values():
            roster.save(_as_listed([row for row in roster.rows() if row.in_tables], own))
        roster.save(
            row
            for request in requests
            if request.lists
            for row in stand_ins(request, rows_of(roster, request))
        )


def rows_of(roster: Roster, request: Row) -> list[Row]:
    return [row for row in roster.rows(request.path) if row.in_tables and row.roi == request.roi]


def stand_ins(request: Row, rows: Sequence[Row]) -> list[Row]:
    """Return a row for each patient of an input without one in `rows`, so that no case passes as whole."""
    cases = [request.case]
    if request.tma_map and not request.exclude:
        with suppress(MitostromaError, OSError):  # the run will say what is wrong with it
            cases = list(read_map(request.tma_map).cases)
    known = {case_key(row) for row in rows}
    wanted = [request.but(case=case) for case in cases if case or not rows]
    return [stand_in(row) for row in wanted if case_key(row) not in known]


def inherited(request: Row, rows: Sequence[Row]) -> list[Row]:
    """Fill in what a request leaves unsaid from its slide's `rows`: only a list or a map changes a case.

    A slide that is named without its list is analyzed as the list has it, which may be as several inputs.
    """
    inputs = {row.roi: row for row in rows if row.in_tables and row.is_vouched_for}
    if not (request.is_vouched_for or request.roi):
        return [_whole(row).but(pixels=request.pixels) for row in inputs.values()] or [request]
    if request.case or not (known := inputs.get(request.roi)):
        return [request]
    if not request.lists:
        own = {name: getattr(request, name) for name in ("roi_classes", "exclude_classes", "per_region")}
        own |= {"tma_map": request.tma_map, "case": None} if request.tma_map else {}
        return [_whole(known).but(**own)]
    if request.tma_map or any(
        listing.gives_case and listing.is_among(request.lists) for listing in known.lists
    ):
        return [request]
    known = _whole(known)
    return [request.but(case=known.case, specimen=request.specimen or known.specimen, tma_map=known.tma_map)]


def changes(before: Iterable[Row], after: Sequence[Row]) -> Iterator[str]:
    """Say which cases a run has changed."""
    then, now = ({row.folder: row for row in rows if row.has_result} for rows in (before, after))
    known, lines = {case_key(row) for row in then.values()}, defaultdict(list)
    for old, new in ((then.get(folder), now.get(folder)) for folder in then | now):
        if old and new and case_key(old) != case_key(new) and (old.case or case_key(new) in known):
            lines[f"Moved from {_whose(old)} to {_whose(new)}"].append(new.slide)
        elif old and not new and old.case:
            lines[f"Left {_whose(old)} and the tables"].append(old.slide)
        elif new and not old and new.case and case_key(new) in known:
            lines[f"Added to {_whose(new)}"].append(new.slide)
    yield from (_line(words, slides) for words, slides in lines.items())


def kept_unlisted(rows: Sequence[Row], requests: Sequence[Row]) -> Iterator[str]:
    """Say what the call's lists lack of their own cases, or of a list that they may be a copy of."""
    ours, rows = _lists_of(requests), [row for row in rows if row.in_tables]
    others = _lists_of([row for row in rows if _is_in(row, ours)])
    cases, lines = {case_key(row) for row in requests if row.lists}, defaultdict(list)
    for row in rows:
        if row.case and not _is_in(row, ours) and (case_key(row) in cases or _is_in(row, others)):
            by = " and ".join(listing.name for listing in row.lists) or "an earlier run"
            lines[by].append(f"{row.slide} of {_whose(row)}")
    names = " or ".join(listing.name for listing in ours)
    yield from (_line(f"Not in {names}, but kept because of {by}", slides) for by, slides in lines.items())


def case_key(row: Row) -> str:
    return name_key(row.case or "")


def without_lists(row: Row, lists: Sequence[Listing]) -> Row:
    rest = tuple(listing for listing in row.lists if not listing.is_among(lists))
    return row.but(lists=rest, in_tables=bool(rest))


def _as_listed(rows: Sequence[Row], requests: Sequence[Row]) -> Iterator[Row]:
    """Yield the rows as they are once one list, with these requests, has had its say."""
    lists = requests[0].lists
    by_input = {(request.path, request.roi): request for request in requests}
    # A study may have moved while one of its files is missing, so that its content cannot tell.
    unknown = by_input.keys() - {(row.path, row.roi) for row in rows}
    moved = {_likeness(by_input[key], key[0].name): by_input[key] for key in by_input if key in unknown}
    for row in rows:
        request = by_input.get((row.path, row.roi))
        own = next((listing for listing in row.lists if listing.is_among(lists)), None)
        if request:
            if not own and (not request.case or case_key(request) == case_key(row)):
                yield row.but(lists=(*row.lists, *request.lists))
        elif request := moved.get(_likeness(row, (own and own.slide) or row.path.name)):
            if own or (row.case and not row.lists and not row.path.exists()):
                yield row.but(path=request.path, roi=request.roi)
        elif own:
            yield without_lists(row, lists)


def _likeness(row: Row, name: str) -> tuple[str | Path, ...]:
    return name, row.roi.name if row.roi else "", row.tma_map.name if row.tma_map else case_key(row)


def _whole(row: Row) -> Row:
    """Return the request that a row came from."""
    case = None if row.core or row.tma_map else row.case
    return row.but(scene=None, region=None, is_microarray_core=False, case=case, shapes=None, outcome=None)


def _whose(row: Row) -> str:
    return f"case {row.case}" if row.case else "no case"


def _lists_of(rows: Iterable[Row]) -> list[Listing]:
    return list({listing.keys: listing for row in rows for listing in row.lists}.values())


def _is_in(row: Row, lists: Sequence[Listing]) -> bool:
    return any(listing.is_among(lists) for listing in row.lists)


def _line(words: str, names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED_IN_A_LINE} more" if len(names) > NAMED_IN_A_LINE else ""
    return f"{words}: {', '.join(names[:NAMED_IN_A_LINE])}{more}."
