"""Cutting a slide into the labelled images that its shapes and marks give."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.labels import LOOKALIKE, TISSUE_OF_LABEL
from mitostroma.datasets.sample import Sample, Split
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points, Rgb
from mitostroma.measure.outlines import Stencil
from mitostroma.slides import GLASS, Slide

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
