"""What the lists and maps of a call say, entered in the roster before any slide is read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from mitostroma.errors import MitostromaError
from mitostroma.inputs.entries import Input
from mitostroma.results.folder import ResultFolder
from mitostroma.results.output import stand_in
from mitostroma.results.roster import REGION_OPTIONS, Listing, Roster, RosterRow
from mitostroma.survey.cores.maps import read_map

NAMED_IN_A_LINE = 10


def enroll(roster: Roster, requests: Mapping[Input, RosterRow]) -> None:
    """Take the lists off what they name no more, and give each patient whom they name a row."""
    listed = [request for request in requests.values() if request.lists]
    with roster.editing():
        for listing in _lists_of(listed):
            own = {entry: request for entry, request in requests.items() if request.is_in([listing])}
            roster.save(_as_listed(roster, listing, own))
        roster.save(row for request in listed for row in stand_ins(request, rows_of(roster, request)))


def rows_of(roster: Roster, request: RosterRow) -> list[RosterRow]:
    """A list's row whose region file was not found still means the regions that it had."""
    unsure = request.lists if request.outcome and not request.roi else ()
    rows = (row for row in roster.rows(request.path) if row.in_tables)
    return [row for row in rows if row.roi == request.roi or row.is_in(unsure)]


def has_analysis(roster: Roster, row: RosterRow) -> bool:
    return row.shapes is not None and ResultFolder(roster.out / row.folder).has_analysis


def stand_ins(request: RosterRow, rows: Sequence[RosterRow]) -> list[RosterRow]:
    """Return a row for each patient of an input without one in `rows`, so that no case passes as whole."""
    cases = [request.case]
    if request.tma_map and not request.exclude:
        with suppress(MitostromaError, OSError):  # the run will say what is wrong with it
            cases = list(read_map(request.tma_map).cases)
    known = {row.case_key for row in rows}
    wanted = [request.but(case=case) for case in cases if case or not rows]
    return [stand_in(row) for row in wanted if row.case_key not in known]


def inherited(request: RosterRow, rows: Sequence[RosterRow], **content: str | None) -> list[RosterRow]:
    """Fill in what a request leaves unsaid from its slide's `rows`: only a list or a map changes a case.

    A slide that is named without its list is analyzed as the list has it, which may be as several inputs.
    """
    if request.outcome:  # a row that is wrong says nothing of the slide
        return [request]
    request = request.but(**content)
    inputs = {row.roi: _whole(row).but(**content) for row in rows if row.in_tables and row.is_vouched_for}
    if not (request.is_vouched_for or request.roi):
        return list(inputs.values()) or [request]
    if request.case or not (known := inputs.get(request.roi)):
        return [request]
    if not request.lists:
        own = request.model_dump(include=REGION_OPTIONS)
        own |= {"tma_map": request.tma_map, "case": None} if request.tma_map else {}
        return [known.but(**own)]
    if request.tma_map or request.is_in([listing for listing in known.lists if listing.gives_case]):
        return [request]
    return [request.but(case=known.case, specimen=request.specimen or known.specimen, tma_map=known.tma_map)]


def changes(before: Iterable[RosterRow], after: Sequence[RosterRow]) -> Iterator[str]:
    """Say which cases a run has changed."""
    then, now = ({row.folder: row for row in rows if row.has_result} for rows in (before, after))
    known, lines = {row.case_key for row in then.values()}, defaultdict(list)
    for old, new in ((then.get(folder), now.get(folder)) for folder in then | now):
        if old and new and old.case_key != new.case_key and (old.case or new.case_key in known):
            lines[f"Moved from {_whose(old)} to {_whose(new)}"].append(new.slide)
        elif old and not new and old.case:
            lines[f"Left {_whose(old)} and the tables"].append(old.slide)
        elif new and not old and new.case and new.case_key in known:
            lines[f"Added to {_whose(new)}"].append(new.slide)
    yield from (_line(words, slides) for words, slides in lines.items())


def kept_unlisted(rows: Sequence[RosterRow], requests: Sequence[RosterRow]) -> Iterator[str]:
    """Say what the call's lists lack of their cases and folders, or of a list that they may be a copy of."""
    ours, rows = _lists_of(requests), [row for row in rows if row.in_tables]
    others = _lists_of([row for row in rows if row.is_in(ours)])
    cases, lines = {row.case_key for row in requests if row.lists}, defaultdict(list)
    names, paths = " or ".join(listing.name for listing in ours), {row.path for row in requests}
    for row in rows:
        by = " and ".join(listing.name for listing in row.lists) or "an earlier run"
        if row.case and not row.is_in(ours) and (row.case_key in cases or row.is_in(others)):
            lines[f"Not in {names}, but kept because of {by}"].append(f"{row.slide} of {_whose(row)}")
        elif row.is_in(ours) and not (row.path in paths or row.path.exists()):
            lines["Missing, but kept until a row excludes it"].append(f"{row.slide} of {_whose(row)}")
    yield from (_line(words, slides) for words, slides in lines.items())


def _as_listed(roster: Roster, listing: Listing, requests: Mapping[Input, RosterRow]) -> Iterator[RosterRow]:
    """Yield the rows as they are once one list, with these requests, has had its say."""
    rows = [row for row in roster.rows() if row.in_tables]
    by_input = {(request.path, request.roi): request for request in requests.values()}
    # A study may have moved while one of its files is missing, so that its content cannot tell.
    unknown = by_input.keys() - {(row.path, row.roi) for row in rows}
    moved = {_likeness(by_input[key], key[0].name): by_input[key] for key in by_input if key in unknown}
    # Nor is a result dropped because its region file is missing, or its slide from the folder that is named.
    paths = {entry.path for entry in requests}
    unsure = {entry.path for entry in requests if entry.error and not entry.roi}
    folders = {entry.found_in or entry.path for entry in requests if not entry.exclude}
    for row in rows:
        own = next((each for each in row.lists if each.is_among([listing])), None)
        if request := by_input.get((row.path, row.roi)):
            if not own and (not request.case or request.case_key == row.case_key):
                yield row.with_lists([request])
        elif request := moved.get(_likeness(row, (own and own.slide) or row.path.name)):
            if own or (row.case and not row.lists and not row.path.exists()):
                yield row.but(path=request.path, roi=request.roi)
        elif own:
            is_meant = row.path in unsure if row.path in paths else folders.intersection(row.path.parents)
            if not (is_meant and has_analysis(roster, row)):
                yield row.without_lists([listing])


def _likeness(row: RosterRow, name: str) -> tuple[str, ...]:
    """A list finds a file in another letter case, but only while the file is there."""
    return name.casefold(), row.roi.name.casefold() if row.roi else "", row.owner


def _whole(row: RosterRow) -> RosterRow:
    """Return the request that a row came from."""
    case = None if row.core or row.tma_map else row.case
    return row.but(scene=None, region=None, is_microarray_core=False, case=case, shapes=None, outcome=None)


def _whose(row: RosterRow) -> str:
    return f"case {row.case}" if row.case else "no case"


def _lists_of(rows: Iterable[RosterRow]) -> list[Listing]:
    return list({listing.keys: listing for row in rows for listing in row.lists}.values())


def _line(words: str, names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED_IN_A_LINE} more" if len(names) > NAMED_IN_A_LINE else ""
    return f"{words}: {', '.join(names[:NAMED_IN_A_LINE])}{more}."
