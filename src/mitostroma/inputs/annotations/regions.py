"""Choosing, among a file's shapes, what to analyze and what to leave out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.errors import InputError
from mitostroma.inputs.annotations.reading import read_objects
from mitostroma.inputs.annotations.shapes import Annotation, DrawnCore, Malformed, only_areas
from mitostroma.inputs.tables import name_key

UNCLASSIFIED = "Unclassified"
EXCLUSION_CLASSES = {"ignore", "exclude", "excluded", "exclusion"}
NAMES_SHOWN = 30
NOTEWORTHY_OVERHANG = 0.01


@dataclass(frozen=True)
class Region:
    name: str | None  # only with `per_region`
    include_um: BaseGeometry | None  # on the slide, exclusions already cut out; None: find the bed
    exclude_um: BaseGeometry | None
    notes: tuple[str, ...] = ()  # what in the file was not used


def select_regions(
    path: Path,
    *,
    mpp: float,
    slide_size_px: tuple[int, int],
    roi_classes: Sequence[str] = (),
    exclude_classes: Sequence[str] = (),
    per_region: bool = False,
    origin_px: tuple[float, float] = (0, 0),
) -> list[Region]:
    """Return one region, or with `per_region` one for each chosen shape. See `read_annotations`."""
    objects = read_objects(path, origin_px)
    slide_px = shapely.box(0, 0, *slide_size_px)
    notes: list[str] = []
    try:
        areas = _areas(objects, notes)
        # Another slide's file explains every other complaint, so it is looked for first.
        if not any(_overlaps(annotation, slide_px) for annotation in areas):
            raise _off_slide(areas[0], slide_size_px)
        included, excluded = _choose(areas, roi_classes, exclude_classes, notes)
        for annotation in (*included, *excluded):
            if not _overlaps(annotation, slide_px):
                raise _off_slide(annotation, slide_size_px)
    except Malformed as error:
        raise InputError(f"{path}: {error}") from error

    def to_um(shape_px: BaseGeometry) -> BaseGeometry | None:
        return None if shape_px.is_empty else shapely.transform(shape_px, lambda points: points * mpp)

    exclude_px = _union(excluded)
    exclude_um = to_um(only_areas(exclude_px.intersection(slide_px)))
    if not included:
        return [Region(None, None, exclude_um, tuple(notes))]

    regions = []
    drawn = _name_each(included) if per_region else {None: _union(included)}
    for name, drawn_px in drawn.items():
        on_slide_px = only_areas(drawn_px.intersection(slide_px))
        include_um = to_um(only_areas(on_slide_px.difference(exclude_px)))
        if include_um is None:
            region = f"the region '{name}'" if name else "the region"
            raise InputError(f"{path}: the excluded shapes cover all of {region}. Check --exclude-class.")
        overhang = 1 - on_slide_px.area / drawn_px.area
        cut = [f"{overhang:.0%} of the region lies off the slide"] if overhang > NOTEWORTHY_OVERHANG else []
        regions.append(Region(name, include_um, exclude_um, (*notes, *cut)))
    return regions


def _areas(objects: Sequence[Annotation | DrawnCore], notes: list[str]) -> list[Annotation]:
    annotations = [each for each in objects if isinstance(each, Annotation)]
    areas = [annotation for annotation in annotations if annotation.is_area]
    if cores := len(objects) - len(annotations):
        if all(area.is_detection for area in areas):
            raise Malformed("holds microarray cores and no drawn region. Give it as --tma-map instead.")
        notes.append(f"microarray cores in the region file are not regions ({cores})")
    if not areas:
        held = "only points and lines, which enclose no area" if annotations else "no shapes"
        raise Malformed(f"holds {held}. Draw the region as a closed shape and export it again.")
    if len(areas) < len(annotations):
        notes.append(f"points and lines in the region file were not used ({len(annotations) - len(areas)})")
    return areas


def _choose(
    areas: list[Annotation], roi_classes: Sequence[str], exclude_classes: Sequence[str], notes: list[str]
) -> tuple[list[Annotation], list[Annotation]]:
    """Return the shapes to include and those to exclude, in the file's order."""
    matches = {wanted: _matching(areas, wanted) for wanted in (*roi_classes, *exclude_classes)}
    included = {each for wanted in roi_classes for each in matches[wanted]}
    excluded = {each for wanted in exclude_classes for each in matches[wanted]}
    if roi_classes and not included:
        raise Malformed(
            f"no area has the class {_listed(roi_classes)}. "
            f"Its classes are {_listed(map(_class_of, areas))}: give one of them as --roi-class."
        )
    if not roi_classes:
        included = _drawn_first(areas) - excluded
        names = [_class_of(each) for each in areas if each in included]
        if names and set(map(_key, names)) <= EXCLUSION_CLASSES:
            notes.append(f"shapes of class {_listed(names)} were cut out")
            included, excluded = set(), excluded | included
        elif len(set(map(_key, names))) > 1:
            raise Malformed(
                f"holds shapes of several classes: {_listed(names)}. "
                "Say which to analyze with --roi-class, and which to cut out with --exclude-class."
            )
        elif included and exclude_classes:
            notes.append(f"the region is the class {names[0]}")

    unused = set(areas) - included - excluded
    for wanted, found in matches.items():
        if not found:
            _refuse_misspelling(wanted, set(map(_class_of, unused if roi_classes else included)))
            notes.append(f"the region file has no area of class {wanted}")
    if absent := [wanted for wanted in exclude_classes if not matches[wanted]]:
        # What was to be cut out may be in the file under another name, and would then be analyzed.
        region = [each for each in areas if each in included]
        suspects = _inside(unused, region) if roi_classes else set() if excluded else included
        if classes := {each.class_name for each in suspects if each.class_name and not each.is_detection}:
            raise Malformed(
                f"no area has the class {_listed(absent)}, but the region would hold {_listed(classes)}. "
                "Name each of those with --roi-class or --exclude-class."
            )
    if unused:
        kinds = (_class_of(each) + (" detections" if each.is_detection else "") for each in unused)
        notes.append(f"not used from the region file: {_listed(kinds)}")
    kept = included - excluded or included
    return [each for each in areas if each in kept], [each for each in areas if each in excluded]


def _matching(areas: list[Annotation], wanted: str) -> set[Annotation]:
    """Find the shapes of a class or of its subclasses, or else those of that name."""
    parts = set(_key(wanted).split(":"))
    found = [each for each in areas if parts <= set(_key(_class_of(each)).split(":"))]
    return _drawn_first(found or [each for each in areas if each.name and _key(each.name) == _key(wanted)])


def _drawn_first(areas: list[Annotation]) -> set[Annotation]:
    return {each for each in areas if not each.is_detection} or set(areas)


def _refuse_misspelling(wanted: str, classes: set[str]) -> None:
    """One slide of a batch may well lack a class, but a typing error must not pass for that."""
    for present in sorted(classes):
        ours, theirs = _key(wanted), _key(present)
        is_close = sorted(ours) == sorted(theirs) or SequenceMatcher(None, ours, theirs).ratio() > 0.85
        if is_close and ours.rstrip("0123456789") != theirs.rstrip("0123456789"):
            raise Malformed(f"no area has the class {wanted}, but some have {present}. Check the spelling.")


def _inside(candidates: set[Annotation], region: list[Annotation]) -> set[Annotation]:
    region_px = _union(region)
    return {each for each in candidates if _overlaps(each, region_px) and not each.shape_px.covers(region_px)}


def _class_of(annotation: Annotation) -> str:
    return annotation.class_name or UNCLASSIFIED


def _key(class_name: str) -> str:
    return ":".join(part.strip().rstrip("*") for part in name_key(class_name).split(":"))


def _listed(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    return ", ".join(distinct[:NAMES_SHOWN]) + (", …" if len(distinct) > NAMES_SHOWN else "")


def _union(annotations: list[Annotation]) -> BaseGeometry:
    return shapely.union_all([annotation.shape_px for annotation in annotations])


def _overlaps(annotation: Annotation, area_px: BaseGeometry) -> bool:
    return bool(area_px.intersects(annotation.shape_px) and not area_px.touches(annotation.shape_px))


def _off_slide(annotation: Annotation, slide_size_px: tuple[int, int]) -> Malformed:
    left, top, right, bottom = annotation.shape_px.bounds
    called = annotation.name or annotation.class_name
    return Malformed(
        f"the region {f'{called!r} ' if called else ''}lies off the slide: x {left:.0f} to {right:.0f}, "
        f"y {top:.0f} to {bottom:.0f} is outside its {slide_size_px[0]} × {slide_size_px[1]} pixels. "
        "Check that the file belongs to this slide and is in full-resolution pixels."
    )


def _name_each(annotations: list[Annotation]) -> dict[str | None, BaseGeometry]:
    """Number the shapes whose names are absent or not unique, in the file's order."""
    names = [annotation.name or annotation.class_name or "Region" for annotation in annotations]
    totals = Counter(names)
    numbers: Counter[str] = Counter()
    shapes: dict[str | None, BaseGeometry] = {}
    for name, annotation in zip(names, annotations, strict=True):
        unique = name
        while totals[name] > 1 and (unique in totals or unique in shapes):
            numbers[name] += 1
            unique = f"{name} {numbers[name]}"
        shapes[unique] = annotation.shape_px
    return shapes
