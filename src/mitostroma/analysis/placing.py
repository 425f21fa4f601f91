"""One file's rows of the roster: those that are its own, where its results go, and what they replace."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from mitostroma.analysis.naming import case_key, rows_of, stand_ins, without_lists
from mitostroma.analysis.run import Run
from mitostroma.errors import MitostromaError
from mitostroma.results.catalog import find_folders
from mitostroma.results.folder import REVIEW, ResultFolder
from mitostroma.results.identities import state_of
from mitostroma.results.output import folder_name, forget_slide, stand_in
from mitostroma.results.result import Result
from mitostroma.results.roster import Listing, Outcome, Row
from mitostroma.results.upgrade.slides import is_of_slide
from mitostroma.slides import open_slide, pixels_of, scenes_of


@dataclass
class Entry:
    """One result of a request, on its way from planned to finished."""

    request: Row
    result: Result
    folder: str | None = None  # None for what failed or was skipped before it had a shape
    shapes: str = ""

    def row(self) -> Row:
        row = self.request.but(**dict(self.result.source))
        if self.folder is None:
            return stand_in(row)
        return row.but(folder=self.folder, shapes=self.shapes)


def recognize(run: Run, path: Path, fingerprint: str, state: str | None) -> str | None:
    """Bring the rows of a slide to where it now is. Return the hash of its pixels, if it can be opened."""
    roster, requests = run.roster, run.requests[path]
    pixels = next((row.pixels for row in roster.rows(fingerprint) if row.pixels), None)
    with suppress(MitostromaError):
        pixels = pixels or pixels_of(path)
    is_known = any(row.fingerprint == fingerprint for row in roster.rows(path))
    old = [] if is_known else list(_of_old_format(run, path))
    if state_of(path) != state:  # the two hashes may be of two slides
        return None
    with roster.editing():
        same = [*old, *roster.rows(pixels or fingerprint), *roster.rows(fingerprint)]
        here = [row for row in same if row.path == path]
        has_rows = any(row.has_result for row in here)
        others = (row for row in same if row.path != path and not (has_rows and row.in_tables))
        moved = [row for row in others if _has_moved(run, row, requests, fingerprint)]
        # Of several copies that have moved, each file takes one.
        shown = (row.path for row in moved if row.in_tables)
        origin = max(shown, key=lambda other: other.name == path.name, default=None)
        moved = [row for row in moved if row.path == origin or not row.in_tables]
        outdated = {row.fingerprint for row in (*here, *moved) if row.fingerprint} - {fingerprint}
        rows = [row.but(pixels=pixels) for row in same if row.fingerprint == fingerprint and not row.pixels]
        rows += [row.but(path=path, fingerprint=fingerprint, pixels=pixels) for row in (*here, *moved)]
        for earlier in outdated:
            forget_slide(run.out, earlier)
        # A list that still names the old place has a gap there.
        gaps = [
            stand_in(row.but(fingerprint=None, pixels=None))
            for row in moved
            if row.has_result and any(each.lists for each in run.requests.get(row.path, ()))
        ]
        roster.save([*rows, *gaps])
    return pixels


def place(run: Run, entries: Sequence[Entry]) -> None:
    """Give each planned result its folder. A new one stays off the tables until it replaces something."""
    if not entries:
        return
    roster, first = run.roster, entries[0].result
    with roster.editing():
        here = roster.rows(first.path)
        earlier = [row for row in here if row.fingerprint == first.fingerprint and row.shapes is not None]
        if not any(entry.request.is_vouched_for for entry in entries):
            earlier = [row for row in earlier if not row.is_vouched_for]
        found = find_folders(run.out, [entry.result for entry in entries], earlier)
        damaged = {row.folder for row in here if row.shapes is None}  # whose record no longer tells
        rows: dict[str, Row] = {}
        for at, entry in enumerate(entries):
            old = found.get(at)
            free = (
                name
                for name in _names(entry.result)
                if name in damaged or not (name in rows or roster.row(name))
            )
            entry.folder = old.folder if old else next(free)
            entry.shapes = entry.result.run.shapes_sha256 or ""
            entry.result = entry.result.model_copy(update={"folder": run.out / entry.folder})
            is_shown = bool(old and old.in_tables)
            rows[entry.folder] = entry.row().but(
                in_tables=is_shown, lists=_lists(entry.request, [old] if old and is_shown else [])
            )
        # Earlier regions of a slide go with it to its new case, so that `remove` finds them there.
        left = {case_key(old): rows[old.folder] for old in found.values() if old.case and not old.core}
        for row in (*rows.values(), *(row for row in earlier if row.in_tables and row.folder not in rows)):
            left.pop(case_key(row), None)
        for row in earlier:
            if row.folder not in rows and (new := left.get(case_key(row))):
                rows[row.folder] = row.but(case=new.case, specimen=new.specimen, extra=new.extra)
        roster.save(rows.values())


def settle(run: Run, entries: Sequence[Entry]) -> None:
    """Put a file's finished results on the tables in place of what they replace, in one change."""
    roster, rows = run.roster, dict[str, Row]()
    requests = list({id(entry.request): entry.request for entry in entries}.values())
    given = run.requests[requests[0].path]
    with roster.editing():
        earlier = [row for row in roster.rows(requests[0].path) if row.in_tables]
        for request in requests:
            own = [entry for entry in entries if entry.request is request]
            # Without a list or a map, a call speaks only for the very slide that it has read.
            named = [
                row
                for row in rows_of(roster, request)
                if any(each.is_vouched_for for each in given)
                or not row.is_vouched_for
                or (request.is_vouched_for and row.fingerprint == request.fingerprint)
            ]
            rows |= {row.folder: row for row in _settled(run, own, named, rows)}
        # What no list names gives way to the slide's latest regions.
        has_results = any(entry.result.status != "failed" for entry in entries)
        is_listed = any(request.lists for request in given)
        for row in earlier:
            if row.folder not in rows and not row.lists and (is_listed or not row.is_vouched_for):
                rows[row.folder] = row.but(in_tables=not has_results and _has_figures(run, row))
        roster.save(rows.values())


def _settled(
    run: Run, entries: Sequence[Entry], earlier: Sequence[Row], done: dict[str, Row]
) -> Iterator[Row]:
    """Yield the rows of one request, whose input had the `earlier` ones."""
    request, own = entries[0].request, {entry.folder for entry in entries}
    sound = {entry.result.scene for entry in entries if entry.result.status != "failed"}
    failures = {entry.result.scene: entry for entry in entries if entry.result.scene not in sound}
    held, replaced = [], []
    for row in (row for row in earlier if row.folder not in done):
        failure = failures.get(row.scene) or failures.get(None)
        is_other = row.fingerprint != request.fingerprint and _owner(row) != _owner(request)
        if failure and (_has_figures(run, row) or (row.core and row.outcome and not row.outcome.error)):
            held.append(row.but(outcome=_outcome(failure.result)) if row.shapes is not None else row)
        elif row.folder in own:
            replaced.append(row)
        elif is_other and row.lists and _has_figures(run, row) and (request.case or not request.exclude):
            yield without_lists(row, request.lists)  # another list may still mean the slide that was here
        else:
            replaced.append(row)
            yield row.but(in_tables=False)
    yield from held
    lists = _lists(
        request, [row for row in replaced if row.shapes is not None or case_key(row) == case_key(request)]
    )
    for entry in entries:
        row = entry.row().but(outcome=_outcome(entry.result), lists=lists)
        if stored := run.roster.row(row.folder):
            row = row.but(lists=_lists(row, [stored] if stored.in_tables else []))
        if entry.result.scene in sound:
            yield row
        elif entry.folder is None:
            yield from stand_ins(row, [each for each in held if each.scene == row.scene or not row.scene])
        elif not any(each.scene == row.scene and case_key(each) == case_key(row) for each in held):
            yield row


def _outcome(result: Result) -> Outcome | None:
    return None if result.status == "ok" else Outcome(**result.model_dump(include=set(Outcome.model_fields)))


def _has_figures(run: Run, row: Row) -> bool:
    return row.shapes is not None and ResultFolder(run.out / row.folder).has_analysis


def _owner(row: Row) -> str:
    return row.tma_map.name if row.tma_map else case_key(row)


def _lists(request: Row, earlier: Sequence[Row]) -> tuple[Listing, ...]:
    lists = list(request.lists)
    for listing in (listing for row in earlier for listing in row.lists):
        if not listing.is_among(lists):
            lists.append(listing)
    return tuple(sorted(lists, key=lambda listing: (listing.name, listing.keys)))


def _names(result: Result) -> Iterator[str]:
    """The same in every run, and wherever the slide lies."""
    key = result.fingerprint, result.scene, result.region, result.region_wkt_um
    return (folder_name(result, key, number) for number in count())


def _has_moved(run: Run, row: Row, requests: Sequence[Row], fingerprint: str) -> bool:
    """A slide that is at its old place too has moved, unless it is another row or patient there."""
    if row.path not in run.requests:
        cases = {case_key(each) for each in (row, *requests) if each.case and not each.core}
        if len(cases) < 2 or row.path.name == requests[0].path.name:
            return True
    there = run.fingerprint_at(row.path)
    if there in (fingerprint, row.fingerprint) and there:
        return False
    with suppress(MitostromaError):
        return not (there and row.pixels == pixels_of(row.path))
    return True


def _of_old_format(run: Run, path: Path) -> Iterator[Row]:
    """Yield the rows without a hash of pixels that are of the slide at `path`."""
    for row in run.unhashed:
        folder = ResultFolder(run.out / row.folder)
        is_namesake = not row.fingerprint and row.path.name == path.name and row.path not in run.requests
        is_lost = not row.fingerprint and folder.holds(REVIEW) and not row.path.exists()
        if (row.path == path or is_namesake or is_lost) and (now := folder.row) and not now.pixels:
            with suppress(MitostromaError):
                result = folder.analysis()
                for scene in scenes_of(path):
                    with open_slide(path, scene=scene, override_mpp=result.mpp) as slide:
                        if is_of_slide(result, slide):
                            yield now.but(scene=scene)
                            break
