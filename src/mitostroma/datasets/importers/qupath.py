"""Slides with QuPath's GeoJSON beside them, cut into labelled images.

What was not annotated never becomes a label. Masks are 0 there, only an area that was searched for
mitoses gives a field with points, and only a frame with its nuclei marked gives a field with cells.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.datasets import LOOKALIKE, MITOSIS, TISSUE_OF_LABEL, Sample, Split
from mitostroma.datasets.importers.classes import CELL_OF_CLASS, COUNTED, IGNORE, REGION, our_class
from mitostroma.datasets.importers.job import ImportJob
from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points, Rgb
from mitostroma.inputs.annotations.matching import match_by_name
from mitostroma.inputs.annotations.reading import ANNOTATION_SUFFIXES, read_annotations
from mitostroma.measure.outlines import Stencil
from mitostroma.slides import GLASS, Slide, open_slide, slides_in_folder

MAX_CELL_UM = 60.0
MAX_INFERRED_MM2 = 5.0  # a few marks in a whole tumor's outline do not say that all of it was searched
# Hardly any tissue has fewer nuclei, so these are examples and not all of them. A small frame may be fat.
MIN_NUCLEI_PER_MM2 = 100
SMALL_FRAME_MM2 = 0.25
UNCLASSIFIED = "Unclassified"
OTHER_POINTS = "other points"  # of no class of cell

TISSUE_MPP = 0.5  # or the slide's own scale, where that is coarser
TISSUE_TILE_PX = 1024
FIELD_PX = 2048
PATCH_UM = 64.0

Shapes = Mapping[str, list[BaseGeometry]]  # by our class, in µm


@dataclass(frozen=True)
class Cutter:
    """Adds the images that it cuts from one slide to the job."""

    job: ImportJob
    slide: Slide
    file: Path  # the slide's annotations
    case: str
    split: Split

    def add_masks(self, shapes: Shapes, ignored: BaseGeometry) -> None:
        # Large shapes first: nests are usually drawn on top of the stroma around them.
        layers = [(shape, int(kind)) for label, kind in TISSUE_OF_LABEL.items() for shape in shapes[label]]
        layers.sort(key=lambda layer: -layer[0].area)
        tree = shapely.STRtree([shape for shape, _ in layers])
        mpp = max(TISSUE_MPP, self.slide.mpp)
        stencils = [(Stencil(shape, mpp), value) for shape, value in (*layers, (ignored, 0))]
        for box in _even_tiles(_whole_pixels(self.slide, mpp), TISSUE_TILE_PX):
            if not len(touching := np.sort(tree.query(shapely.box(*box.bounds_um(mpp)), "intersects"))):
                continue
            mask = np.zeros((box.height, box.width), np.uint8)
            for stencil, value in (stencils[at] for at in (*touching, -1)):
                mask[stencil.mask(box)] = value
            if mask.any():
                place = f"_tissue_x{box.x}_y{box.y}"
                saved = self.job.save_image(self.slide.path, f"{place}.mask", mask)
                self._add(place, self.slide.read(box, mpp), mpp, mask=saved)

    def add_fields(self, area_um: BaseGeometry, marks_um: dict[str, Points], *, of_cells: bool) -> None:
        """Save an area in which all nuclei or else all mitoses are marked, with glass around it."""
        kind, column, what = ("cells", "cells", "nuclei") if of_cells else ("field", "points", "mitoses")
        mpp, count = self.slide.mpp, 0
        for part in (part for part in shapely.get_parts(area_um) if part.area):
            # A mark on the far edge of the area belongs to its last pixel.
            bounds = PixelBox.covering(part.bounds, mpp).intersection(_whole_pixels(self.slide, mpp))
            first_px, last_px = (bounds.x, bounds.y), np.array([bounds.right, bounds.bottom]) - 0.01
            marks_px = {
                label: np.clip(points[shapely.intersects_xy(part, points)] / mpp, first_px, last_px)
                for label, points in marks_um.items()
            }
            count += sum(len(points) for label, points in marks_px.items() if label != LOOKALIKE)
            stencil = Stencil(part, mpp)
            for box in _even_tiles(bounds, FIELD_PX):
                if (covered := stencil.mask(box)).any():
                    rgb, place = self.slide.read(box, mpp), f"_{kind}_x{box.x}_y{box.y}"
                    rgb[~covered] = GLASS
                    own = {label: xy[box.contains(xy)] - (box.x, box.y) for label, xy in marks_px.items()}
                    self._add(place, rgb, mpp, **{column: self.job.save_points(self.slide.path, place, own)})
        if area_mm2 := area_um.area / UM2_PER_MM2:
            self.note(f"{area_mm2:.3g} mm² is taken to hold no {what} but the {count} marked there.")

    def add_patches(self, centres_um: Points, label: str) -> None:
        mpp = self.slide.mpp
        for x, y in np.round(centres_um / mpp).astype(int).tolist():
            rgb = self.slide.read(PixelBox(x, y, 0, 0).grown(round(PATCH_UM / mpp / 2)), mpp)
            self._add(f"_figure_x{x}_y{y}", rgb, mpp, label=label)

    def note(self, text: str) -> None:
        self.job.notes.append(f"{self.file.name}: {text}")

    def problem(self, text: str) -> None:
        self.job.problems.append(f"{self.file}: {text}")

    def _add(self, place: str, rgb: Rgb, mpp: float, **labels: Any) -> None:
        image = self.job.save_image(self.slide.path, place, rgb)
        self.job.samples.append(Sample(image, self.case, self.job.folder.name, self.split, mpp, **labels))


def _whole_pixels(slide: Slide, mpp: float) -> PixelBox:
    width, height = (int(round(side * slide.mpp / mpp, 6)) for side in (slide.width_px, slide.height_px))
    return PixelBox(0, 0, width, height)


def _even_tiles(box: PixelBox, max_px: int) -> Iterator[PixelBox]:
    """Divide a box evenly, which leaves no sliver at its edge."""
    xs = np.linspace(box.x, box.right, math.ceil(box.width / max_px) + 1).astype(int).tolist()
    ys = np.linspace(box.y, box.bottom, math.ceil(box.height / max_px) + 1).astype(int).tolist()
    for (top, bottom), (left, right) in product(pairwise(ys), pairwise(xs)):
        yield PixelBox(left, top, right - left, bottom - top)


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
    for path, file in matches.items():
        with job.reporting():
            if isinstance(file, InputError):
                raise file
            split, folders = job.split_and_folders(path)
            case = job.case_of(path, case_folder=folders[-1] if in_case_folders and folders else None)
            with open_slide(path, mpp=job.mpp) as slide:
                _import_slide(Cutter(job, slide, file, case, split or "train"))
    job.missing_images(sorted(set(files) - set(matches.values())))
    if bare := [slide for slide in slides if slide not in matches]:
        job.notes.append(f"Not used (no annotations of the same name): {job.listed(bare)}")


def _import_slide(cutter: Cutter) -> None:
    job, shapes = cutter.job, _shapes_by_class(cutter)
    before = len(job.samples), len(job.problems)
    ignored = shapely.union_all([shape for shape in shapes[IGNORE] if shape.area > 0])
    cutter.add_masks(shapes, ignored)
    cell_frames = _add_cells(cutter, shapes, ignored)

    marks = {label: _centres(shapes[label], cutter.file, label) for label in (MITOSIS, LOOKALIKE)}
    searched = _searched_area(shapes, marks[MITOSIS], cell_frames).difference(ignored)
    shapely.prepare(searched)
    cutter.add_fields(searched, marks, of_cells=False)
    for label, points in marks.items():
        is_ignored = shapely.intersects_xy(ignored, points)
        if len(loose := points[~shapely.intersects_xy(searched, points) & ~is_ignored]):
            cutter.add_patches(loose, label)
            cutter.note(f"{len(loose)} {label} marks outside searched areas became patches.")
        if is_ignored.any():
            cutter.note(f"{is_ignored.sum()} {label} marks in ignored areas were not used.")
    if (len(job.samples), len(job.problems)) == before:
        cutter.problem("it gave no labels. Classify its shapes, as Tumor, Stroma or Mitosis.")


def _add_cells(cutter: Cutter, shapes: Shapes, ignored: BaseGeometry) -> list[BaseGeometry]:
    """Save the frames whose nuclei are all marked, and return every frame that was drawn for nuclei."""
    nuclei_um = {cell.key: _points_outside(ignored, shapes[cell.key]) for cell in CELL_OF_CLASS.values()}
    all_um, others_um = np.concatenate([*nuclei_um.values()]), _points_outside(ignored, shapes[OTHER_POINTS])
    counts = dict(_frames_around(sorted(shapes[REGION] + shapes[COUNTED], key=shapely.area), all_um))
    complete = []
    for frame, count in counts.items():
        x_px, y_px = np.divide(frame.bounds[:2], cutter.slide.mpp)
        area_mm2 = frame.difference(ignored).area / UM2_PER_MM2
        left_out = f"the nuclei in the frame at x = {x_px:.0f}, y = {y_px:.0f} were left out"
        if shapely.intersects_xy(frame, others_um).any():
            cutter.problem(
                f"{left_out}, since some of its points have no class of cell. Class each as Tumor, "
                "Immune cells or Stroma, or say what your class means, as in --class Other=stroma."
            )
        elif area_mm2 > SMALL_FRAME_MM2 and count < MIN_NUCLEI_PER_MM2 * area_mm2:
            cutter.problem(
                f"{left_out}, since {count} in {area_mm2:.3g} mm² cannot be all of them. "
                "Draw a smaller frame, and mark every nucleus in it."
            )
        else:
            complete.append(frame)
    if loose := len(all_um) - sum(counts.values()):
        cutter.problem(
            f"{loose} points on nuclei lie in no frame, so they were left out. "
            "Draw an unclassified rectangle around them, and mark every nucleus in it."
        )
    cutter.add_fields(shapely.union_all(complete).difference(ignored), nuclei_um, of_cells=True)
    return list(counts)


def _shapes_by_class(cutter: Cutter) -> Shapes:
    slide, shapes_px, unknown, unused = cutter.slide, defaultdict(list), set(), 0
    slide_px = shapely.box(0, 0, slide.width_px, slide.height_px)
    for annotation in read_annotations(cutter.file, origin_px=slide.origin_px):
        shape_px, name = annotation.shape_px, annotation.class_name or UNCLASSIFIED
        is_frame = annotation.class_name is None and annotation.is_area
        ours = our_class(name, cutter.job.class_names) or (REGION if is_frame else None)
        is_mark = ours in (MITOSIS, LOOKALIKE)
        is_dot = not (is_mark or annotation.is_detection or shape_px.length or ours == IGNORE)
        parts_px = shapely.get_parts(shape_px) if is_mark or is_dot else []
        if not slide_px.intersects([shape_px, *parts_px]).all():
            raise InputError(
                f"{cutter.file}: a shape lies off the slide, which is {slide.width_px} × {slide.height_px} "
                f"pixels. Check that the file belongs to {slide.path.name}."
            )
        if is_dot:
            shapes_px[CELL_OF_CLASS[ours].key if ours in CELL_OF_CLASS else OTHER_POINTS].append(shape_px)
        if annotation.is_detection and not is_mark:  # cells take their classes from a program, not the user
            unused += 1
        elif ours is None:
            unknown.add(name)
        elif is_mark or annotation.is_area:
            shapes_px[ours].append(shape_px if is_mark else shape_px.intersection(slide_px))
        elif not (is_dot and ours in CELL_OF_CLASS):
            unused += 1
    for name in sorted(unknown):
        cutter.job.unknown_class(name, cutter.file)
    if unused:
        cutter.note(f"{unused} detections, points or lines that mark no cell were not used.")
    if shapes_px[REGION]:
        cutter.note(f"{len(shapes_px[REGION])} unclassified or Region areas label no tissue.")
    to_um = partial(shapely.transform, transformation=lambda points: points * slide.mpp)
    return defaultdict(list, {ours: list(map(to_um, own)) for ours, own in shapes_px.items()})


def _centres(shapes: list[BaseGeometry], file: Path, label: str) -> Points:
    """A mark may be a point, one of a set of points, or a small outline, which may have several parts."""
    marks = []
    for shape in shapes:
        is_small = np.ptp(shapely.get_coordinates(shape), axis=0).max() <= MAX_CELL_UM
        marks += [shape] if is_small and shape.length else list(shapely.get_parts(shape))
    bounds = shapely.bounds(marks).reshape(-1, 4)
    if (bounds[:, 2:] - bounds[:, :2] > MAX_CELL_UM).any():
        raise InputError(
            f"{file}: a shape of class {label} is over {MAX_CELL_UM:g} µm wide, too large for one cell. "
            "Mark each with a point, and check the slide's scale."
        )
    return np.unique(shapely.get_coordinates(shapely.centroid(marks)), axis=0)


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
