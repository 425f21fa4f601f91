"""Slides with QuPath's GeoJSON beside them, cut into labelled images.

What was not annotated never becomes a label. Masks are 0 there, only an area that was searched for
mitoses gives a field with points, and only a frame with its nuclei marked gives a field with cells.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.datasets.importers.classes import CELL_OF_CLASS, COUNTED, IGNORE, REGION, our_class
from mitostroma.datasets.importers.cutting import MakeSample, Shapes, add_fields, add_masks, add_patches
from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS, TISSUE_OF_LABEL
from mitostroma.datasets.sample import Sample
from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, Points
from mitostroma.inputs.annotations import ANNOTATION_SUFFIXES, Annotation, match_by_name, read_annotations
from mitostroma.slides import Slide, open_slide, slides_in_folder

MAX_FIGURE_UM = 60.0
MAX_INFERRED_MM2 = 5.0  # a few marks in a whole tumor's outline do not say that all of it was searched
# Hardly any tissue has fewer nuclei, so these are examples and not all of them. A small frame may be fat.
MIN_NUCLEI_PER_MM2 = 100
SMALL_FRAME_MM2 = 0.25
UNCLASSIFIED = "Unclassified"
OTHER_POINTS = "other points"  # of no class of cell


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
    shapes = _shapes_by_class(job, slide, file)
    before = len(job.samples), len(job.problems)
    ignored = shapely.union_all([shape for shape in shapes[IGNORE] if shape.area > 0])
    add_masks(job, slide, shapes, ignored, make_sample)
    cell_frames = _add_cells(job, slide, file, shapes, ignored, make_sample)

    marks = {label: _centres(shapes[label], file, label) for label in (MITOSIS, LOOKALIKE)}
    searched = _searched_area(shapes, marks[MITOSIS], cell_frames).difference(ignored)
    shapely.prepare(searched)
    inside = {label: points[shapely.intersects_xy(searched, points)] for label, points in marks.items()}
    add_fields(job, slide, searched, inside, "points", make_sample)
    if searched.area:
        job.notes.append(
            f"{file.name}: {searched.area / UM2_PER_MM2:.3g} mm² is taken to hold no mitoses "
            f"but the {len(inside[MITOSIS])} marked there."
        )
    for label, points in marks.items():
        is_ignored = shapely.intersects_xy(ignored, points)
        loose = points[~shapely.intersects_xy(searched, points) & ~is_ignored]
        add_patches(job, slide, loose, partial(make_sample, label=label))
        if len(loose):
            job.notes.append(
                f"{file.name}: {len(loose)} {label} marks outside searched areas became patches."
            )
        if is_ignored.any():
            job.notes.append(f"{file.name}: {is_ignored.sum()} {label} marks in ignored areas were not used.")
    if (len(job.samples), len(job.problems)) == before:
        job.problems.append(f"{file}: it gave no labels. Classify its shapes, as Tumor, Stroma or Mitosis.")


def _add_cells(
    job: ImportJob, slide: Slide, file: Path, shapes: Shapes, ignored: BaseGeometry, make: MakeSample
) -> list[BaseGeometry]:
    """Save the frames whose nuclei are all marked, and return every frame that was drawn for nuclei."""
    nuclei_um = {cell.key: _points_outside(ignored, shapes[cell.key]) for cell in CELL_OF_CLASS.values()}
    all_um, others_um = np.concatenate([*nuclei_um.values()]), _points_outside(ignored, shapes[OTHER_POINTS])
    counts = dict(_frames_around(sorted(shapes[REGION] + shapes[COUNTED], key=shapely.area), all_um))
    complete = []
    for frame, count in counts.items():
        x_px, y_px = np.divide(frame.bounds[:2], slide.mpp)
        area_mm2 = frame.difference(ignored).area / UM2_PER_MM2
        left_out = f"{file}: the nuclei in the frame at x = {x_px:.0f}, y = {y_px:.0f} were left out"
        if shapely.intersects_xy(frame, others_um).any():
            job.problems.append(
                f"{left_out}, since some of its points have no class of cell. Class each as Tumor, "
                "Immune cells or Stroma, or say what your class means, as in --class Other=stroma."
            )
        elif area_mm2 > SMALL_FRAME_MM2 and count < MIN_NUCLEI_PER_MM2 * area_mm2:
            job.problems.append(
                f"{left_out}, since {count} in {area_mm2:.3g} mm² cannot be all of them. "
                "Draw a smaller frame, and mark every nucleus in it."
            )
        else:
            complete.append(frame)
    if loose := len(all_um) - sum(counts.values()):
        job.problems.append(
            f"{file}: {loose} points on nuclei lie in no frame, so they were left out. "
            "Draw an unclassified rectangle around them, and mark every nucleus in it."
        )
    marked = shapely.union_all(complete).difference(ignored)
    add_fields(job, slide, marked, nuclei_um, "cells", make)
    if marked.area:
        job.notes.append(
            f"{file.name}: {marked.area / UM2_PER_MM2:.3g} mm² is taken to hold no nuclei "
            f"but the {shapely.intersects_xy(marked, all_um).sum()} marked there."
        )
    return list(counts)


def _shapes_by_class(job: ImportJob, slide: Slide, file: Path) -> Shapes:
    annotations = read_annotations(file, origin_px=slide.origin_px)
    slide_px = shapely.box(0, 0, slide.width_px, slide.height_px)
    shapes = defaultdict(list)
    unknown, unused = set(), 0
    for annotation in annotations:
        ours = _class_of(job, annotation)
        is_mark = ours in (MITOSIS, LOOKALIKE)
        is_dot = not (is_mark or annotation.is_detection or annotation.shape_px.length or ours == IGNORE)
        if not slide_px.intersects(annotation.shape_px) or (
            (is_mark or is_dot) and not all(slide_px.intersects(shapely.get_parts(annotation.shape_px)))
        ):
            raise InputError(
                f"{file}: a shape lies off the slide, which is {slide.width_px} × {slide.height_px} pixels. "
                f"Check that the file belongs to {slide.path.name}."
            )
        if is_dot:
            kind = CELL_OF_CLASS[ours].key if ours in CELL_OF_CLASS else OTHER_POINTS
            shapes[kind].append(shapely.transform(annotation.shape_px, lambda points: points * slide.mpp))
        if annotation.is_detection and not is_mark:  # cells take their classes from a program, not the user
            unused += 1
        elif ours is None:
            unknown.add(annotation.class_name or UNCLASSIFIED)
        elif is_mark or annotation.is_area:
            shape_px = annotation.shape_px if is_mark else annotation.shape_px.intersection(slide_px)
            shapes[ours].append(shapely.transform(shape_px, lambda points: points * slide.mpp))
        elif not (is_dot and ours in CELL_OF_CLASS):
            unused += 1
    for name in sorted(unknown):
        job.unknown_class(name, file)
    if unused:
        job.notes.append(
            f"{file.name}: {unused} detections, points or lines that mark no cell were not used."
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


def _points_outside(ignored: BaseGeometry, shapes: list[BaseGeometry]) -> Points:
    points_um = np.unique(shapely.get_coordinates(shapes), axis=0)
    return points_um[~shapely.intersects_xy(ignored, points_um)]


def _searched_area(shapes: Shapes, mitoses_um: Points, cell_frames: list[BaseGeometry]) -> BaseGeometry:
    """Return the Counted areas or, without any, the smallest frame or tissue area around each mitosis."""
    # Whoever counted nuclei in a frame need not have looked for mitoses there.
    if counted := [
        area
        for area in shapes[COUNTED]
        if area not in cell_frames or shapely.intersects_xy(area, mitoses_um).any()
    ]:
        return shapely.union_all(counted)
    frames = sorted(shapes[REGION], key=shapely.area)
    tissue = sorted((shape for label in TISSUE_OF_LABEL for shape in shapes[label]), key=shapely.area)
    small = [shape for shape in frames + tissue if shape.area <= MAX_INFERRED_MM2 * UM2_PER_MM2]
    return shapely.union_all([shape for shape, _ in _frames_around(small, mitoses_um)])


def _frames_around(frames: list[BaseGeometry], points_um: Points) -> Iterator[tuple[BaseGeometry, int]]:
    """Give each point to the first frame that holds it, and yield the frames that got any, with how many."""
    for frame in frames:
        if (held := shapely.intersects_xy(frame, points_um)).any():
            yield frame, int(held.sum())
            points_um = points_um[~held]
