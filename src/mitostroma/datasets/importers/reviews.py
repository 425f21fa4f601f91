"""What reviews have decided: figures as patches, whose pixels the results keep, and corrected regions."""

import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.importers.review_regions import corrected_regions
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS
from mitostroma.datasets.sample import Sample
from mitostroma.errors import InputError, MitostromaError
from mitostroma.measure.mitoses import SAME_FIGURE_UM
from mitostroma.results.crops import figure_crops
from mitostroma.results.folder import REVIEW, ResultFolder, open_slide_of
from mitostroma.results.result import Result
from mitostroma.results.session import ReviewSession
from mitostroma.review import Decide

COHORT = "reviews"


@dataclass(frozen=True)
class Figure:
    result: Result
    point_um: tuple[float, float]
    label: str
    jpeg: bytes


def import_reviews(job: ImportJob) -> None:
    by_slide: defaultdict[Path, list[tuple[Result, ResultFolder]]] = defaultdict(list)
    for review in (
        path for path in job.files if path.name == REVIEW and ResultFolder(path.parent).is_in_tables
    ):
        with _failing_alone(job):
            folder = ResultFolder(review.parent)
            result = folder.result()
            by_slide[result.path].append((result, folder))
    guessed = {}
    for slide, reviewed in by_slide.items():
        figures, regions = [], []
        for result, folder in reviewed:
            with _failing_alone(job):
                figures += _decided_figures(job, folder)
                regions += [(result, image) for image in corrected_regions(folder)]
        if not (figures or regions):
            continue
        named = job.folder / slide.name
        slide_case = next((result.case for result, _ in reviewed if result.case), None)
        if slide_case is None:  # all regions and cores of the slide stay together: they may be one patient's
            slide_case = guessed[named] = job.case_of(named)
        for figure in _once_each(job, figures) if figures else []:
            mpp = figure.result.run.mpp
            x_px, y_px = (round(value / mpp) for value in figure.point_um)
            rgb = np.asarray(Image.open(io.BytesIO(figure.jpeg), formats=["JPEG"]))
            image = job.save_image(slide, f"_figure_x{x_px}_y{y_px}", rgb)
            case = figure.result.case or slide_case
            job.samples.append(Sample(image, case, COHORT, "train", mpp, label=figure.label))
        for result, region in regions:
            ending = "_{}_x{}_y{}".format(region.label, *region.corner_px)
            image = job.save_image(slide, ending, region.rgb)
            holds = job.save_image(slide, f"{ending}_outlines", region.holds * np.uint8(255))
            case = result.case or slide_case
            job.samples.append(
                Sample(image, case, COHORT, "train", region.mpp, outlines=holds, label=region.label)
            )
    if not job.samples and not job.problems:
        raise InputError(
            f"{job.folder}: no figure has been decided, and no region corrected. Give the folder that "
            "`mitostroma analyze -o` wrote, after reviewing some slides in `mitostroma view`."
        )
    job.note_cases(guessed)


@contextmanager
def _failing_alone(job: ImportJob) -> Iterator[None]:
    try:
        yield
    except MitostromaError as error:
        job.problems.append(str(error))


def _decided_figures(job: ImportJob, folder: ResultFolder) -> list[Figure]:
    session = ReviewSession(folder)
    result, review = session.on_disk()
    if not review.all_of(Decide):
        return []
    mitoses = session.current().mitoses
    is_decided = mitoses.verdicts != ""
    points_um, verdicts = mitoses.points_um[is_decided], mitoses.verdicts[is_decided]
    crops = figure_crops(result.files, points_um)
    if None in crops:
        with suppress(InputError), open_slide_of(result) as slide:
            crops = figure_crops(result.files, points_um, slide)
    if lost := crops.count(None):
        job.problems.append(
            f"{result.path} has moved or changed, and {lost} of its decided figures were not kept in "
            f"{folder.path}. Put the slide back, and import again."
        )
    return [
        Figure(result, (x_um, y_um), LOOKALIKE if verdict == "rejected" else MITOSIS, jpeg)
        for (x_um, y_um), verdict, jpeg in zip(points_um.tolist(), verdicts, crops, strict=True)
        if jpeg
    ]


def _once_each(job: ImportJob, figures: list[Figure]) -> list[Figure]:
    """Regions of one slide may overlap. A figure that two of their reviews disagree on teaches nothing."""
    pairs = KDTree([figure.point_um for figure in figures]).query_pairs(SAME_FIGURE_UM)
    twins = [(a, b) for a, b in pairs if figures[a].result.folder != figures[b].result.folder]
    disputed = {first for first, second in twins if figures[first].label != figures[second].label}
    dropped = disputed | {second for _, second in twins}
    if disputed:
        name = figures[0].result.path.name
        job.notes.append(f"{name}: {len(disputed)} figures that two reviews disagree on were left out.")
    return [figure for index, figure in enumerate(figures) if index not in dropped]
