"""One file's rows of the roster: those that are its own, where its results go, and what they replace."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import shapely

from mitostroma.analysis.naming import has_analysis, rows_of, stand_ins
from mitostroma.analysis.run import AnalysisRun
from mitostroma.errors import MitostromaError
from mitostroma.results.folder import REVIEW, ResultFolder
from mitostroma.results.identities import state_of
from mitostroma.results.output import folder_name, forget_slide, stand_in
from mitostroma.results.records import StoreError
from mitostroma.results.result import Result
from mitostroma.results.roster import Outcome, Roster, RosterRow
from mitostroma.results.upgrade.slides import is_of_slide
from mitostroma.slides import open_slide, pixels_of, scenes_of

SAME_REGION_SHARE = 0.98  # of the larger; outlines are stored simplified
EDITED_REGION_SHARE = 0.5  # of the smaller
OTHER, EDITED, SAME = range(3)


@dataclass
class Entry:
    """One result of a request, on its way from planned to finished."""

    request: RosterRow
    row: RosterRow  # a stand-in for what failed or was skipped before it had a shape
    result: Result


def recognize(run: AnalysisRun, path: Path, fingerprint: str, state: str | None) -> str | None:
    """Bring the rows of a slide to where it now is. Return the hash of its pixels, if it can be opened."""
    roster, requests = run.roster, run.requests[path]
    pixels = next((row.pixels for row in roster.rows(fingerprint) if row.pixels), None)
    with suppress(MitostromaError):
        pixels = pixels or pixels_of(path)
    is_known = any(row.fingerprint == fingerprint for row in roster.rows(path))
    old = [] if is_known else _of_old_format(run, path)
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


def place(run: AnalysisRun, entries: Sequence[Entry]) -> None:
    """Give each planned result its folder. A new one stays off the tables until it replaces something."""
    if not entries:
        return
    roster, first = run.roster, entries[0].result
    with roster.editing():
        here = roster.rows(first.path)
        earlier = [row for row in here if row.fingerprint == first.fingerprint and row.shapes is not None]
        if not any(entry.request.is_vouched_for for entry in entries):
            earlier = [row for row in earlier if not row.is_vouched_for]
        found = _find_folders(run.out, [entry.result for entry in entries], earlier)
        damaged = {row.folder for row in here if row.shapes is None}  # whose record no longer tells
        rows: dict[str, RosterRow] = {}
        for at, entry in enumerate(entries):
            old, names = found.get(at), _names(entry.result)
            free = (name for name in names if name in damaged or not (name in rows or roster.row(name)))
            folder = old.folder if old else next(free)
            entry.row = entry.row.but(folder=folder, shapes=entry.result.run.shapes_sha256 or "")
            entry.result = entry.result.model_copy(update={"folder": run.out / folder})
            rows[folder] = entry.row.with_lists([old]).but(in_tables=bool(old and old.in_tables))
        # Earlier regions of a slide go with it to its new case, so that `remove` finds them there.
        left = {old.case_key: rows[old.folder] for old in found.values() if old.case and not old.core}
        for row in (*rows.values(), *(row for row in earlier if row.in_tables and row.folder not in rows)):
            left.pop(row.case_key, None)
        for row in earlier:
            if row.folder not in rows and (new := left.get(row.case_key)):
                rows[row.folder] = row.but(case=new.case, specimen=new.specimen, extra=new.extra)
        roster.save(rows.values())


def settle(run: AnalysisRun, entries: Sequence[Entry]) -> None:
    """Put a file's finished results on the tables in place of what they replace, in one change."""
    roster, rows, path = run.roster, dict[str, RosterRow](), entries[0].row.path
    requests = {id(entry.request): entry.request for entry in entries}.values()
    is_vouched_for = any(given.is_vouched_for for given in run.requests[path])
    with roster.editing():
        # A row that is wrong comes last, and means only what no other does.
        for request in sorted(requests, key=lambda request: bool(request.outcome)):
            named = [row for row in rows_of(roster, request) if row.folder not in rows]
            if not is_vouched_for:  # then the call speaks only for the very slide that it has read
                read = [request.fingerprint] if request.is_vouched_for else []
                named = [row for row in named if not row.is_vouched_for or row.fingerprint in read]
            own = [entry for entry in entries if entry.request is request]
            rows |= {row.folder: row for row in _settled(roster, own, named)}
        # What no list names gives way to the slide's latest regions.
        has_results = any(entry.result.status != "failed" for entry in entries)
        is_listed = any(given.lists for given in run.requests[path])
        for row in (row for row in roster.rows(path) if row.in_tables and row.folder not in rows):
            if not row.lists and (is_listed or not row.is_vouched_for):
                rows[row.folder] = row.but(in_tables=not has_results and has_analysis(roster, row))
        roster.save(rows.values())


def _settled(roster: Roster, entries: Sequence[Entry], earlier: Sequence[RosterRow]) -> Iterator[RosterRow]:
    """Yield the rows of one request, whose input had the `earlier` ones."""
    request, own = entries[0].request, {entry.row.folder for entry in entries if entry.row.shapes is not None}
    sound = {entry.row.scene for entry in entries if entry.result.status != "failed"}
    failures = {each.row.scene: Outcome.of(each.result) for each in entries if each.row.scene not in sound}
    held, replaced = [], []
    for row in earlier:
        failure = failures.get(row.scene) or failures.get(None)
        is_other = row.fingerprint != request.fingerprint and row.owner != request.owner
        if failure and (has_analysis(roster, row) or (row.core and row.outcome and not row.outcome.error)):
            held.append(row if row.shapes is None else row.but(outcome=failure))
        elif row.folder in own:
            replaced.append(row)
        elif is_other and row.lists and has_analysis(roster, row) and (request.case or not request.exclude):
            yield row.without_lists(request.lists)  # another list may still mean the slide that was here
        else:
            replaced.append(row)
            yield row.but(in_tables=False)
    yield from held
    replaced = [row for row in replaced if row.shapes is not None or row.case_key == request.case_key]
    listed = request.with_lists(replaced)
    for entry in entries:
        row = entry.row.with_lists([listed, roster.row(entry.row.folder)])
        row = row.but(outcome=Outcome.of(entry.result))
        if row.scene in sound:
            yield row
        elif row.shapes is None:
            yield from stand_ins(row, [each for each in held if each.scene == row.scene or not row.scene])
        elif not any(each.scene == row.scene and each.case_key == row.case_key for each in held):
            yield row


def _names(result: Result) -> Iterator[str]:
    """The same in every run, and wherever the slide lies."""
    key = result.fingerprint, result.scene, result.region, result.region_wkt_um
    return (folder_name(result, key, number) for number in count())


def _find_folders(
    out: Path, planned: Sequence[Result], earlier: Collection[RosterRow]
) -> dict[int, RosterRow]:
    """Return the `earlier` row that each result takes over: a review follows its region, never a path."""
    unchanged = defaultdict(list)
    for row in sorted(earlier, key=lambda row: (ResultFolder(out / row.folder).holds(REVIEW), row.in_tables)):
        unchanged[row.scene, row.roi, row.region, row.shapes].append(row)
    found = {
        at: rows.pop()
        for at, result in enumerate(planned)
        if (rows := unchanged[result.scene, result.roi, result.region, result.run.shapes_sha256 or ""])
    }
    others = {at: result for at, result in enumerate(planned) if at not in found}
    free = [row for rows in unchanged.values() for row in rows] if others else []
    taken: set[str] = set()
    for (likeness, *_), at, row in sorted(_fits(out, others, free), key=lambda fit: fit[0], reverse=True):
        if likeness != OTHER and at not in found and row.folder not in taken:
            found[at] = row
            taken.add(row.folder)
    return found


def _fits(
    out: Path, planned: dict[int, Result], rows: Sequence[RosterRow]
) -> Iterator[tuple[tuple[int, ...], int, RosterRow]]:
    """Yield how alike each two regions are that touch, and then what tells equal ones apart."""
    stored = []
    for row in rows:
        with suppress(StoreError):
            stored.append((row, _shape_px(ResultFolder(out / row.folder).analysis())))
    tree = shapely.STRtree([shape_px for _, shape_px in stored])
    whole = [pair for pair in stored if pair[1] is None]
    for at, result in planned.items():
        shape_px = _shape_px(result)
        for row, stored_px in whole if shape_px is None else [stored[near] for near in tree.query(shape_px)]:
            if row.scene == result.scene:
                has_same_labels = _labels(result) == _labels(row)
                may_be_edited = SAME if result.core and row.core else EDITED if has_same_labels else OTHER
                likeness = SAME if shape_px is None else _likeness(shape_px, stored_px, may_be_edited)
                is_reviewed = ResultFolder(out / row.folder).holds(REVIEW)
                has_same_shapes = row.shapes == (result.run.shapes_sha256 or "")
                yield (likeness, has_same_shapes, has_same_labels, is_reviewed, row.in_tables), at, row


def _labels(source: Result | RosterRow) -> tuple[object, ...]:
    return source.roi and source.roi.name, source.region, sorted(map(str.casefold, source.roi_classes))


def _likeness(one_px: shapely.Geometry, other_px: shapely.Geometry, if_overlapping: int) -> int:
    shared, (smaller, larger) = (one_px & other_px).area, sorted([one_px.area, other_px.area])
    if shared >= SAME_REGION_SHARE * larger:
        return SAME
    return OTHER if shared < EDITED_REGION_SHARE * smaller else if_overlapping


def _shape_px(result: Result) -> shapely.Geometry | None:
    shape_um, mpp = shapely.from_wkt(result.region_wkt_um), result.run.mpp
    return shapely.make_valid(shapely.transform(shape_um, lambda points_um: points_um / mpp))


def _has_moved(run: AnalysisRun, row: RosterRow, requests: Sequence[RosterRow], fingerprint: str) -> bool:
    """A slide that is at its old place too has moved, unless it is another row or patient there."""
    if row.path not in run.requests:
        cases = {each.case_key for each in (row, *requests) if each.case and not each.core}
        if len(cases) < 2 or row.path.name == requests[0].path.name:
            return True
    there = run.fingerprint_at(row.path)
    if there in (fingerprint, row.fingerprint) and there:
        return False
    with suppress(MitostromaError):
        return not (there and row.pixels == pixels_of(row.path))
    return True


def _of_old_format(run: AnalysisRun, path: Path) -> list[RosterRow]:
    """Return the rows without a hash of pixels that are of the slide at `path`."""
    # Format 1 has no fingerprint either, so its slide is sought by its name, and then among the lost ones.
    strays = [row for row in run.unhashed if not row.fingerprint]
    near = [row for row in run.unhashed if row.path == path]
    near += [row for row in strays if row.path.name == path.name and row.path not in run.requests]
    lost = (row for row in strays if (run.out / row.folder / REVIEW).exists() and not row.path.exists())
    return list(_showing(run, path, near)) or list(_showing(run, path, lost))


def _showing(run: AnalysisRun, path: Path, rows: Iterable[RosterRow]) -> Iterator[RosterRow]:
    for folder in (ResultFolder(run.out / row.folder) for row in rows):
        if (now := folder.row) and not now.pixels:
            with suppress(MitostromaError):
                result = folder.analysis()
                for scene in scenes_of(path):
                    with open_slide(path, scene=scene, override_mpp=result.mpp) as slide:
                        if is_of_slide(result, slide):
                            yield now.but(scene=scene)
                            break
