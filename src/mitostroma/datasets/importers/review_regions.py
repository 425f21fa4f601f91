"""The regions that a review has put into the tumor bed or taken out of it, as images with a lesion label."""

from collections.abc import Callable

import numpy as np
import shapely

from mitostroma.classes import Lesion, Tissue
from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.sample import Sample
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measure.outlines import Stencil
from mitostroma.raster import SparseMap
from mitostroma.results.folder import open_slide_of
from mitostroma.results.result import Result
from mitostroma.results.session import ReviewSession
from mitostroma.review import Draw

COHORT = "reviews"
MPP = 1.0  # finer than the tissue model and the lesion model run
CORE_UM, CONTEXT_UM = 512, 128
MIN_REGION_EPITHELIUM_MM2 = 0.001  # about one small duct
MOST_CORRECTED, MOST_CONFIRMED = 48, 12  # images per label and review, so that no large tumor drowns the rest


def add_regions(job: ImportJob, session: ReviewSession, case_of: Callable[[Result], str]) -> None:
    """Add squares with their surroundings, each with outlines of where its label holds."""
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
    if "bed" in session.folder.result().review.signed:
        # A reader who corrected some regions and then signed agrees with the others.
        layout, corrected_um = session.current().layout, shapely.union_all(list(shapes_um.values()))
        out_um = shapely.union_all([region.shape_um for region in layout.lesions])
        labelled += [
            ("invasive", layout.bed.envelope_um - (corrected_um | out_um), MOST_CONFIRMED),
            ("not_invasive", out_um - (corrected_um | layout.bed.envelope_um), MOST_CONFIRMED),
        ]
    labels, mpp = session.measurer(result).findings.labels, max(result.run.mpp, MPP)
    with open_slide_of(result) as slide:
        for label, shape_um, most in labelled:
            for core in _cores(labels, shape_um, most):
                core_um = core.bounds_um(labels.mpp)
                box = PixelBox.covering(core_um, mpp).grown(round(CONTEXT_UM / mpp))
                box = box.intersection(slide.extent(mpp))
                ending = f"_{label}_x{round(box.x * mpp / slide.mpp)}_y{round(box.y * mpp / slide.mpp)}"
                image = job.save_image(result.path, ending, slide.read_marked(box, mpp)[0])
                holds = Stencil(shape_um & shapely.box(*core_um), mpp).mask(box) * np.uint8(255)
                saved = job.save_image(result.path, f"{ending}_outlines", holds)
                sample = Sample(image, case_of(result), COHORT, "train", mpp, outlines=saved, label=label)
                job.samples.append(sample)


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
