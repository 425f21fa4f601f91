"""Tiles or patches in a folder per class."""

from pathlib import Path

from mitostroma.datasets.importers.classes import IGNORE, our_class
from mitostroma.datasets.importers.job import IMAGE_SUFFIXES, ImportJob
from mitostroma.datasets.labels import LABELS
from mitostroma.datasets.loading import image_size
from mitostroma.datasets.sample import Sample
from mitostroma.errors import UsageError


def import_folders(job: ImportJob) -> None:
    """[SPLIT/]CLASS/[CASE/]image, or CASE/CLASS/image."""
    if job.mpp is None:
        raise UsageError(f"{job.folder}: tiles do not record their scale. Give their µm/px with --mpp.")
    cohort, unknown = job.folder.name, dict[str, Path]()
    for image in job.with_suffix(*IMAGE_SUFFIXES):
        split, folders = job.split_and_folders(image)
        named = next((name for name in folders if our_class(name, job.class_names)), "")
        label = our_class(named, job.class_names)
        if not folders:
            job.problems.append(f"{image}: it is in no class's folder, so it was left out.")
        elif label in LABELS:
            folders.remove(named)
            case = job.case_of(image, case_folder=folders[0] if folders else None)
            if case == image.stem and split:
                case = f"{split}-{case}"  # numbering starts again in each split's folder
            with job.reporting():
                image_size(image)  # refuses a damaged file
                job.samples.append(Sample(image, case, cohort, split or "train", job.mpp, label=label))
        elif label != IGNORE:
            unknown.setdefault(named or "/".join(folders), image.parent)
    for name, where in unknown.items():
        job.unknown_class(name, where)
    if others := [path for path in job.files if path.suffix.lower() not in IMAGE_SUFFIXES]:
        job.notes.append(f"Not used (not images): {job.listed(others)}")
