"""Which folder a result belongs in. A review follows its slide's content and its region, never a path."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import shapely

from mitostroma.results.folder import REVIEW, ResultFolder
from mitostroma.results.records import StoreError
from mitostroma.results.result import Result
from mitostroma.results.roster import RosterRow

SAME_REGION_SHARE = 0.98  # of the larger; outlines are stored simplified
EDITED_REGION_SHARE = 0.5  # of the smaller
OTHER, EDITED, SAME = range(3)


def find_folders(
    out: Path, planned: Sequence[Result], earlier: Collection[RosterRow]
) -> dict[int, RosterRow]:
    """Return the row, if any, that each planned result of a slide takes over from that slide's `earlier`."""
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
