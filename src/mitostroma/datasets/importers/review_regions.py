"""The regions that a review has put into the tumor bed or taken out of it, as images with a lesion label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Lesion, Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Rgb
from mitostroma.measure.outlines import Stencil
from mitostroma.raster import SparseMap
from mitostroma.results.folder import ResultFolder, open_slide_of
from mitostroma.results.session import ReviewSession
from mitostroma.review import Draw

MPP = 1.0  # finer than the tissue model and the lesion model run
CORE_UM, CONTEXT_UM = 512, 128
MIN_REGION_EPITHELIUM_MM2 = 0.001  # about one small duct
MOST_CORRECTED, MOST_CONFIRMED = 48, 12  # images per label and review, so that no large tumor drowns the rest


@dataclass(frozen=True)
class LesionImage:
    label: str
    corner_px: tuple[int, int]  # on the slide
    mpp: float
    rgb: Rgb
    holds: NDArray[np.bool_]  # where the label applies; the rest is context


def corrected_regions(folder: ResultFolder) -> Iterator[LesionImage]:
    session = ReviewSession(folder)
    result, review = session.on_disk()
    kinds = [row.key for row in Lesion.rows()]
    if not (draws := [draw for draw in review.all_of(Draw) if draw.kind in kinds]):
        return
    shapes_um: dict[str, shapely.Geometry] = dict.fromkeys(kinds, shapely.Polygon())
    for draw in draws:  # a later correction paints over an earlier one
        shapes_um = {
            kind: shape | draw.shape_um if kind == draw.kind else shape - draw.shape_um
            for kind, shape in shapes_um.items()
        }
    labelled = [(kind, shape_um, MOST_CORRECTED) for kind, shape_um in shapes_um.items()]
    if "bed" in folder.result().review.figures:
        # A reader who corrected some regions and then signed agrees with the others.
        layout, corrected_um = session.current().layout, shapely.union_all(list(shapes_um.values()))
        out_um, bed_um = (
            shapely.union_all([region.shape_um for region in layout.lesions]),
            layout.bed.envelope_um,
        )
        labelled += [
            ("invasive", bed_um - (corrected_um | out_um), MOST_CONFIRMED),
            ("not_invasive", out_um - (corrected_um | bed_um), MOST_CONFIRMED),
        ]
    labels, mpp = session.measurer(result).findings.labels, max(result.run.mpp, MPP)
    with open_slide_of(result) as slide:
        for label, shape_um, most in labelled:
            for core in _cores(labels, shape_um, most):
                core_um = core.bounds_um(labels.mpp)
                box = PixelBox.covering(core_um, mpp).grown(round(CONTEXT_UM / mpp))
                box = box.intersection(slide.extent(mpp))
                x_px, y_px = (round(edge * mpp / slide.mpp) for edge in (box.x, box.y))
                holds = Stencil(shape_um & shapely.box(*core_um), mpp).mask(box)
                yield LesionImage(label, (x_px, y_px), mpp, slide.read_marked(box, mpp)[0], holds)


def _cores(labels: SparseMap, shape_um: shapely.Geometry, most: int) -> list[PixelBox]:
    """Return evenly chosen squares of the label grid in which the shape holds epithelium."""
    if shape_um.is_empty:
        return []
    stencil, least_px = Stencil(shape_um, labels.mpp), MIN_REGION_EPITHELIUM_MM2 * UM2_PER_MM2 / labels.mpp**2
    around = PixelBox.covering(shape_um.bounds, labels.mpp).intersection(labels.extent)
    cores = [
        core
        for core in around.tiles(round(CORE_UM / labels.mpp))
        if np.count_nonzero(labels.read(core)[stencil.mask(core)] == Tissue.EPITHELIUM.value) >= least_px
    ]
    return [cores[index] for index in np.linspace(0, len(cores) - 1, min(most, len(cores))).astype(int)]
