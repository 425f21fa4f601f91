"""Which folder a result belongs in. A review follows its slide's content and its region, never a path."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, takewhile
from pathlib import Path

import shapely

from mitostroma.slides import Slide
from mitostroma.store.folder import FAILURE, RESULT, REVIEW, ResultFolder
from mitostroma.store.output import plain_name, result_folders
from mitostroma.store.records import StoreError
from mitostroma.store.result import Result
from mitostroma.store.upgrade import records as format1
from mitostroma.tables import name_key

SAME_REGION_SHARE = 0.98  # of the larger; outlines are stored simplified
EDITED_REGION_SHARE = 0.5  # of the smaller
OTHER, EDITED, SAME = range(3)


class Catalog:
    """The results that an output folder held when a run began. Claim a slide before placing its results."""

    def __init__(self, out: Path, named: set[Path], fingerprint: Callable[[Path], str | None]) -> None:
        """`named` are the slides of the whole call."""
        self._out, self._named, self._fingerprint = out, named, fingerprint
        self._index: dict[object, list[Path]] = defaultdict(list)
        for folder in result_folders(out):
            if record := _record(folder.path):
                content, keys = record.fingerprint, list[object]()
                if not folder.holds(RESULT, FAILURE):
                    keys.append(("retired", content))
                if content is None and folder.holds(REVIEW) and not record.path.exists():
                    keys.append("lost")
                for key in (*keys, record.path, content, (content, record.path), (content, record.path.name)):
                    self._index[key].append(folder.path)

    def place(self, planned: Sequence[Result], slides: Sequence[Slide]) -> tuple[list[Result], list[Result]]:
        """Return one file's results with their folders, and the earlier results that they replace."""
        earlier = list(self._earlier(planned, slides))
        pairs = [
            (_fit(result, record), at, record.folder)
            for at, result in enumerate(planned)
            for record in earlier
        ]
        placed: dict[int, Path] = {}
        for (likeness, *_), at, folder in sorted(pairs, key=lambda pair: pair[0], reverse=True):
            if likeness != OTHER and at not in placed and folder not in placed.values():
                placed[at] = folder
        for at, result in enumerate(planned):
            free = (name for name in self._names(result) if not (_is_in_use(name) or name in placed.values()))
            placed[at] = placed.get(at) or next(free)
        replaced = [record for record in earlier if record.folder not in placed.values()]
        return [
            result.model_copy(update={"folder": placed[at]}) for at, result in enumerate(planned)
        ], replaced

    def _earlier(self, planned: Sequence[Result], slides: Sequence[Slide]) -> Iterator[Result]:
        """Yield the results at this path and those of this content, as they are on disk now."""
        first, index = planned[0], self._index
        path, content = first.path, first.fingerprint
        # The nearest only, or thousands of copies of one file would each look through all the others.
        nearest = index[content, path] or index[content, path.name] or index[content]
        folders = [*index[path], *index[None, path.name], *index["lost"]]
        folders += [*nearest, *index["retired", content]] if content else []
        folders += [name for result in planned for name in takewhile(_is_in_use, self._names(result))]
        for record in filter(None, map(_record, dict.fromkeys(folders))):
            if content and not record.fingerprint and (record.path == path or record.path not in self._named):
                record = _identified(record, first, slides)
            if record.path == path or self._has_moved(record, first):
                yield record

    def _has_moved(self, record: Result, planned: Result) -> bool:
        """A slide that is at its old place too has moved, unless it is another row or patient there."""
        if planned.fingerprint is None or record.fingerprint != planned.fingerprint:
            return False
        cases = {name_key(result.case) for result in (record, planned) if result.case and not result.core}
        is_other = record.path in self._named or (len(cases) > 1 and record.path.name != planned.path.name)
        return not (is_other and self._fingerprint(record.path) == planned.fingerprint)

    def _names(self, result: Result) -> Iterator[Path]:
        """The same in every run, so that two runs at once find each other's folders."""
        name = plain_name(result.path, result.region or result.scene)
        key = result.fingerprint or result.path, result.scene, result.region, result.region_wkt_um
        for number in count():
            yield self._out / f"{name}-{hashlib.sha256(ascii((key, number)).encode()).hexdigest()[:10]}"


def _is_in_use(folder: Path) -> bool:
    """A record that cannot be read is written again, in the folder that holds its review."""
    return _record(folder) is not None


def _record(folder: Path) -> Result | None:
    with suppress(StoreError):
        return ResultFolder(folder).record()
    return None


def _identified(record: Result, planned: Result, slides: Sequence[Slide]) -> Result:
    """Give a record without a fingerprint that of the planned slide, if it is of that slide."""
    known: dict[str, object] = {"fingerprint": planned.fingerprint}
    if record.provenance is None:
        is_same = (record.path.name, record.case, record.extra) == (
            planned.path.name,
            planned.case,
            planned.extra,
        )
        return record.model_copy(update=known) if is_same else record
    if slide := next((slide for slide in slides if format1.is_of_slide(record, slide)), None):
        record = record.model_copy(update=known | {"scene": slide.scene})
        ResultFolder(record.folder).amend(record)
    return record


def _fit(planned: Result, stored: Result) -> tuple[int, ...]:
    """Return how alike their regions are, and then what tells equal ones apart."""
    labels = [(r.scene, r.roi and r.roi.name, r.region, r.roi_classes) for r in (planned, stored)]
    contents = {planned.fingerprint, stored.fingerprint}
    if planned.provenance is None or stored.provenance is None:  # a failure has no shape to go by
        is_same = labels[0][:3] == labels[1][:3] and len(contents - {None}) < 2
        return (EDITED if is_same else OTHER,)
    if len(contents) > 1 or planned.scene != stored.scene:
        return (OTHER,)
    return (
        _likeness(planned, stored, has_same_labels=labels[0] == labels[1]),
        planned.run.shapes_sha256 == stored.run.shapes_sha256,
        labels[0] == labels[1],
        planned.path == stored.path,
        ResultFolder(stored.folder).holds(REVIEW),
    )


def _likeness(planned: Result, stored: Result, *, has_same_labels: bool) -> int:
    if planned.region_wkt_um is None or stored.region_wkt_um is None:
        return SAME if planned.region_wkt_um == stored.region_wkt_um else OTHER
    shapes_px = [_shape_px(result.region_wkt_um, result.run.mpp) for result in (planned, stored)]
    shared, (smaller, larger) = shapely.intersection(*shapes_px).area, sorted(shapely.area(shapes_px))
    if shared >= SAME_REGION_SHARE * larger:
        return SAME
    if shared < EDITED_REGION_SHARE * smaller:
        return OTHER
    return SAME if planned.core and stored.core else EDITED if has_same_labels else OTHER


@lru_cache(maxsize=2048)
def _shape_px(wkt_um: str, mpp: float) -> shapely.Geometry:
    return shapely.make_valid(shapely.transform(shapely.from_wkt(wkt_um), lambda points_um: points_um / mpp))
