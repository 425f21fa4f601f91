"""Slides with QuPath's GeoJSON beside them, cut into labelled images.

What was not annotated never becomes a label. Masks are 0 there, and only an area that was searched for
mitoses gives a field with points; the rest of that field is painted as glass.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.annotations import ANNOTATION_SUFFIXES, Annotation, match_by_name, read_annotations
from mitostroma.datasets.importers.classes import COUNTED, IGNORE, REGION, our_class
from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS, TISSUE_OF_LABEL
from mitostroma.datasets.sample import Sample
from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measures.outlines import Stencil
from mitostroma.slides import GLASS, Slide, open_slide, slides_in_folder

TISSUE_MPP = 0.5  # or the slide's own scale, where that is coarser
TISSUE_TILE_PX = 1024
FIELD_PX = 2048
PATCH_UM = 64.0
MAX_FIGURE_UM = 60.0
MAX_INFERRED_MM2 = 5.0  # a few marks in a whole tumor's outline do not say that all of it was searched
UNCLASSIFIED = "Unclassified"

Shapes = Mapping[str, list[BaseGeometry]]  # by our class, in µm
MakeSample = Callable[..., Sample]


def import_qupath(job: ImportJob) -> None:
    found = {
        slide: files
        for folder in dict.fromkeys(path.parent for path in job.files)
        for slide, files in slides_in_folder(folder).items()
    }
    parts = {file for files in found.values() for file in files[1:]}
    slides = [slide for slide in found if slide not in parts and not slide.name.startswith(".")]
    files = [path for path in job.with_suffix(*ANNOTATION_SUFFIXES) if path not in parts]
    matches = match_by_name(slides, files)
    in_case_folders = len({tuple(job.split_and_folders(slide)[1]) for slide in matches}) > 1
    cases = {}
    for path, file in matches.items():
        with job.reporting():
            if isinstance(file, InputError):
                raise file
            split, folders = job.split_and_folders(path)
            cases[path] = job.case_of(path, case_folder=folders[-1] if in_case_folders and folders else None)
            make_sample = partial(Sample, case=cases[path], cohort=job.folder.name, split=split or "train")
            with open_slide(path, mpp=job.mpp) as slide:
                _import_slide(job, slide, file, make_sample)
    job.missing_images(sorted(set(files) - set(matches.values())))
    if bare := [slide for slide in slides if slide not in matches]:
        job.notes.append(f"Not used (no annotations of the same name): {job.listed(bare)}")
    job.note_cases(cases)


def _import_slide(job: ImportJob, slide: Slide, file: Path, make_sample: MakeSample) -> None:
    before = len(job.samples)
    shapes = _shapes_by_class(job, slide, file)
    ignored = shapely.union_all([shape for shape in shapes[IGNORE] if shape.area > 0])
    _add_masks(job, slide, shapes, ignored, make_sample)

    marks = {label: _centres(shapes[label], file, label) for label in (MITOSIS, LOOKALIKE)}
    searched = _searched_area(shapes, marks[MITOSIS]).difference(ignored)
    shapely.prepare(searched)
    inside = {label: points[shapely.intersects_xy(searched, points)] for label, points in marks.items()}
    _add_fields(job, slide, searched, inside, make_sample)
    if searched.area:
        job.notes.append(
            f"{file.name}: {searched.area / UM2_PER_MM2:.3g} mm² is taken to hold no mitoses "
            f"but the {len(inside[MITOSIS])} marked there."
        )
    for label, points in marks.items():
        is_ignored = shapely.intersects_xy(ignored, points)
        loose = points[~shapely.intersects_xy(searched, points) & ~is_ignored]
        _add_patches(job, slide, loose, partial(make_sample, label=label))
        if len(loose):
            job.notes.append(
                f"{file.name}: {len(loose)} {label} marks outside searched areas became patches."
            )
        if is_ignored.any():
            job.notes.append(f"{file.name}: {is_ignored.sum()} {label} marks in ignored areas were not used.")
    if len(job.samples) == before:
        job.problems.append(f"{file}: it gave no labels. Classify its shapes, as Tumor, Stroma or Mitosis.")


def _shapes_by_class(job: ImportJob, slide: Slide, file: Path) -> Shapes:
    annotations = read_annotations(file, origin_px=slide.origin_px)
    slide_px = shapely.box(0, 0, slide.width_px, slide.height_px)
    shapes = defaultdict(list)
    unknown, unused = set(), 0
    for annotation in annotations:
        ours = _class_of(job, annotation)
        is_mark = ours in (MITOSIS, LOOKALIKE)
        if not slide_px.intersects(annotation.shape_px) or (
            is_mark and not all(slide_px.intersects(shapely.get_parts(annotation.shape_px)))
        ):
            raise InputError(
                f"{file}: a shape lies off the slide, which is {slide.width_px} × {slide.height_px} pixels. "
                f"Check that the file belongs to {slide.path.name}."
            )
        if annotation.is_detection and not is_mark:  # cells take their classes from a program, not the user
            unused += 1
        elif ours is None:
            unknown.add(annotation.class_name or UNCLASSIFIED)
        elif is_mark or annotation.is_area:
            shape_px = annotation.shape_px if is_mark else annotation.shape_px.intersection(slide_px)
            shapes[ours].append(shapely.transform(shape_px, lambda points: points * slide.mpp))
        else:
            unused += 1
    for name in sorted(unknown):
        job.unknown_class(name, file)
    if unused:
        job.notes.append(
            f"{file.name}: {unused} detections, points or lines that mark no figure were not used."
        )
    if shapes[REGION]:
        job.notes.append(f"{file.name}: {len(shapes[REGION])} unclassified or Region areas label no tissue.")
    return shapes


def _class_of(job: ImportJob, annotation: Annotation) -> str | None:
    ours = our_class(annotation.class_name or UNCLASSIFIED, job.class_names)
    return REGION if ours is None and annotation.class_name is None and annotation.is_area else ours


def _centres(shapes: list[BaseGeometry], file: Path, label: str) -> Points:
    """A figure may be a point, one of a set of points, or a small outline, which may have several parts."""
    figures = []
    for shape in shapes:
        left, top, right, bottom = shape.bounds
        is_small = max(right - left, bottom - top) <= MAX_FIGURE_UM
        figures += [shape] if is_small and shape.length else list(shapely.get_parts(shape))
    bounds = shapely.bounds(figures).reshape(-1, 4)
    if (bounds[:, 2:] - bounds[:, :2] > MAX_FIGURE_UM).any():
        raise InputError(
            f"{file}: a shape of class {label} is over {MAX_FIGURE_UM:g} µm wide, too large for one cell. "
            "Mark each figure with a point, and check the slide's scale."
        )
    return np.unique(shapely.get_coordinates(shapely.centroid(figures)), axis=0)


def _searched_area(shapes: Shapes, mitoses_um: Points) -> BaseGeometry:
    """Return the Counted areas or, without any, the smallest frame or tissue area around each mitosis."""
    if shapes[COUNTED]:
        return shapely.union_all(shapes[COUNTED])
    frames = sorted(shapes[REGION], key=shapely.area)
    tissue = sorted((shape for label in TISSUE_OF_LABEL for shape in shapes[label]), key=shapely.area)
    searched, remaining = [], mitoses_um
    for shape in (shape for shape in frames + tissue if shape.area <= MAX_INFERRED_MM2 * UM2_PER_MM2):
        if (held := shapely.intersects_xy(shape, remaining)).any():
            searched.append(shape)
            remaining = remaining[~held]
    return shapely.union_all(searched)


def _add_masks(job: ImportJob, slide: Slide, shapes: Shapes, ignored: BaseGeometry, make: MakeSample) -> None:
    # Large shapes first: nests are usually drawn on top of the stroma around them.
    layers = [(shape, int(tissue)) for label, tissue in TISSUE_OF_LABEL.items() for shape in shapes[label]]
    layers.sort(key=lambda layer: -layer[0].area)
    tree = shapely.STRtree([shape for shape, _ in layers])
    mpp = max(TISSUE_MPP, slide.mpp)
    stencils = [(Stencil(shape, mpp), value) for shape, value in (*layers, (ignored, 0))]
    for box in _even_tiles(_whole_pixels(slide, mpp), TISSUE_TILE_PX):
        if not len(touching := np.sort(tree.query(shapely.box(*box.bounds_um(mpp)), predicate="intersects"))):
            continue
        mask = np.zeros((box.height, box.width), np.uint8)
        for stencil, value in (stencils[at] for at in (*touching, -1)):
            mask[stencil.mask(box)] = value
        if mask.any():
            place = f"_tissue_x{box.x}_y{box.y}"
            image = job.save_image(slide.path, place, slide.read(box, mpp))
            job.samples.append(make(image, mpp=mpp, mask=job.save_image(slide.path, f"{place}.mask", mask)))


def _add_fields(
    job: ImportJob, slide: Slide, searched: BaseGeometry, marks_um: dict[str, Points], make: MakeSample
) -> None:
    mpp, extent = slide.mpp, _whole_pixels(slide, slide.mpp)
    for part in shapely.get_parts(searched):
        if not part.area:
            continue
        # A mark on the far edge of the area belongs to its last pixel.
        bounds = PixelBox.covering(part.bounds, mpp).intersection(extent)
        last_px = np.array([bounds.right, bounds.bottom]) - 0.01
        marks_px = [
            np.clip(points[shapely.intersects_xy(part, points)] / mpp, (bounds.x, bounds.y), last_px)
            for points in (marks_um[MITOSIS], marks_um[LOOKALIKE])
        ]
        stencil = Stencil(part, mpp)
        for box in _even_tiles(bounds, FIELD_PX):
            own = [points[box.contains(points)] - (box.x, box.y) for points in marks_px]
            if (covered := stencil.mask(box)).any():
                rgb = slide.read(box, mpp)
                rgb[~covered] = GLASS
                place = f"_field_x{box.x}_y{box.y}"
                image = job.save_image(slide.path, place, rgb)
                job.samples.append(make(image, mpp=mpp, points=job.save_points(slide.path, place, *own)))


def _add_patches(job: ImportJob, slide: Slide, centres_um: Points, make: MakeSample) -> None:
    half_px = round(PATCH_UM / slide.mpp / 2)
    for x, y in np.round(centres_um / slide.mpp).astype(int).tolist():
        rgb = slide.read(PixelBox(x, y, 0, 0).grown(half_px), slide.mpp)
        job.samples.append(make(job.save_image(slide.path, f"_figure_x{x}_y{y}", rgb), mpp=slide.mpp))


def _whole_pixels(slide: Slide, mpp: float) -> PixelBox:
    width, height = (int(round(side * slide.mpp / mpp, 6)) for side in (slide.width_px, slide.height_px))
    return PixelBox(0, 0, width, height)


def _even_tiles(box: PixelBox, max_px: int) -> Iterator[PixelBox]:
    """Divide a box evenly, which leaves no sliver at its edge."""
    columns, rows = (
        itertools.pairwise(
            np.linspace(start, start + size, math.ceil(size / max_px) + 1).astype(int).tolist()
        )
        for start, size in ((box.x, box.width), (box.y, box.height))
    )
    for (top, bottom), (left, right) in itertools.product(rows, columns):
        yield PixelBox(left, top, right - left, bottom - top)
