"""What reviews have decided: candidates as patches, whose pixels the results keep, and corrected regions."""

import io
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.importers.review_regions import COHORT, add_regions
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS
from mitostroma.datasets.sample import Sample
from mitostroma.errors import InputError
from mitostroma.measure.mitoses import SAME_CANDIDATE_UM
from mitostroma.results.folder import REVIEW, ResultFolder, crops_of
from mitostroma.results.result import Result
from mitostroma.results.session import ReviewSession
from mitostroma.review import Decide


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
            add_regions(job, session, case_of)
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
