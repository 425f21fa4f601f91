"""Cutting a slide into the labelled images that its shapes and marks give."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.labels import TISSUE_OF_LABEL
from mitostroma.datasets.sample import Sample
from mitostroma.geometry import PixelBox, Points
from mitostroma.measure.outlines import Stencil
from mitostroma.slides import GLASS, Slide

TISSUE_MPP = 0.5  # or the slide's own scale, where that is coarser
TISSUE_TILE_PX = 1024
FIELD_PX = 2048
PATCH_UM = 64.0

Shapes = Mapping[str, list[BaseGeometry]]  # by our class, in µm
MakeSample = Callable[..., Sample]


def add_masks(job: ImportJob, slide: Slide, shapes: Shapes, ignored: BaseGeometry, make: MakeSample) -> None:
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


def add_fields(
    job: ImportJob,
    slide: Slide,
    area_um: BaseGeometry,
    marks_um: dict[str, Points],
    column: Literal["points", "cells"],
    make: MakeSample,
) -> None:
    """Save an area in which everything of one kind is marked, with glass around it."""
    mpp, extent = slide.mpp, _whole_pixels(slide, slide.mpp)
    for part in shapely.get_parts(area_um):
        if not part.area:
            continue
        # A mark on the far edge of the area belongs to its last pixel.
        bounds = PixelBox.covering(part.bounds, mpp).intersection(extent)
        last_px = np.array([bounds.right, bounds.bottom]) - 0.01
        marks_px = {
            label: np.clip(points[shapely.intersects_xy(part, points)] / mpp, (bounds.x, bounds.y), last_px)
            for label, points in marks_um.items()
        }
        stencil = Stencil(part, mpp)
        for box in _even_tiles(bounds, FIELD_PX):
            own = {label: points[box.contains(points)] - (box.x, box.y) for label, points in marks_px.items()}
            if (covered := stencil.mask(box)).any():
                rgb = slide.read(box, mpp)
                rgb[~covered] = GLASS
                place = f"_{'cells' if column == 'cells' else 'field'}_x{box.x}_y{box.y}"
                image = job.save_image(slide.path, place, rgb)
                job.samples.append(make(image, mpp=mpp, **{column: job.save_points(slide.path, place, own)}))


def add_patches(job: ImportJob, slide: Slide, centres_um: Points, make: MakeSample) -> None:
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
