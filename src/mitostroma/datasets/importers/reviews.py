"""What reviews have decided: candidates as patches, whose pixels the results keep, and corrected regions."""

import io
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image
from scipy.spatial import KDTree

from mitostroma.classes import Lesion, Tissue
from mitostroma.datasets import LOOKALIKE, MITOSIS, Sample
from mitostroma.datasets.importers.job import ImportJob
from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measure.outlines import Stencil
from mitostroma.raster import SparseMap
from mitostroma.results.folder import REVIEW, ResultFolder, crops_of, open_slide_of
from mitostroma.results.result import Result
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import SAME_CANDIDATE_UM, Decide, Draw

COHORT = "reviews"
MPP = 1.0  # finer than the tissue model and the lesion model run
CORE_UM, CONTEXT_UM = 512, 128
MIN_REGION_EPITHELIUM_MM2 = 0.001  # about one small duct
MOST_CORRECTED, MOST_CONFIRMED = 48, 12  # images per label and review, so that no large tumor drowns the rest


class Decided(NamedTuple):
    result: Result
    point_um: list[float]
    label: str
    jpeg: bytes


def import_reviews(job: ImportJob) -> None:
    by_slide: defaultdict[Path, list[Result]] = defaultdict(list)
    for folder in (ResultFolder(path.parent) for path in job.files if path.name == REVIEW):
        with job.reporting():
            if folder.is_in_tables:
                result = folder.result()
                by_slide[result.path].append(result)
    for results in by_slide.values():
        _import_slide(job, results)
    if not job.samples and not job.problems:
        raise InputError(
            f"{job.folder}: no candidate has been decided, and no region corrected. Give the folder that "
            "`mitostroma analyze -o` wrote, after reviewing some slides in `mitostroma view`."
        )


def _import_slide(job: ImportJob, results: list[Result]) -> None:
    """Regions and cores without a case stay with the rest of their slide: they may be one patient's."""
    slide, listed = results[0].path, next((result.case for result in results if result.case), None)

    def case_of(result: Result) -> str:
        return result.case or listed or job.case_of(job.folder / slide.name)

    decided = []
    for result in results:
        with job.reporting():
            session = ReviewSession(ResultFolder(result.folder))
            decided += _decided(job, session)
            _add_regions(job, session, case_of)
    for result, point_um, label, jpeg in _once_each(job, decided) if decided else []:
        x_px, y_px = (round(value / result.run.mpp) for value in point_um)
        rgb = np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))
        image = job.save_image(slide, f"_figure_x{x_px}_y{y_px}", rgb)
        job.samples.append(Sample(image, case_of(result), COHORT, "train", result.run.mpp, label=label))


def _decided(job: ImportJob, session: ReviewSession) -> list[Decided]:
    result, review = session.on_disk()
    if not review.all_of(Decide):
        return []
    mitoses = session.current().mitoses
    is_decided = mitoses.verdicts != ""
    points_um, verdicts = mitoses.points_um[is_decided], mitoses.verdicts[is_decided]
    crops = crops_of(result, points_um)
    if lost := crops.count(None):
        job.problems.append(
            f"{result.path} has moved or changed, and {lost} of its decided candidates were not kept in "
            f"{result.folder}. Put the slide back, and import again."
        )
    return [
        Decided(result, point_um, LOOKALIKE if verdict == "rejected" else MITOSIS, jpeg)
        for point_um, verdict, jpeg in zip(points_um.tolist(), verdicts, crops, strict=True)
        if jpeg
    ]


def _once_each(job: ImportJob, decided: list[Decided]) -> list[Decided]:
    """Regions of one slide may overlap. A candidate that two of their reviews disagree on teaches nothing."""
    pairs = KDTree([each.point_um for each in decided]).query_pairs(SAME_CANDIDATE_UM)
    twins = [(a, b) for a, b in pairs if decided[a].result.folder != decided[b].result.folder]
    if disputed := {first for first, second in twins if decided[first].label != decided[second].label}:
        name = decided[0].result.path.name
        job.notes.append(f"{name}: {len(disputed)} candidates that two reviews disagree on were left out.")
    dropped = disputed | {second for _, second in twins}
    return [each for index, each in enumerate(decided) if index not in dropped]


def _add_regions(job: ImportJob, session: ReviewSession, case_of: Callable[[Result], str]) -> None:
    """Add squares of what was put into the bed or taken out of it, with outlines of where the label holds."""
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
