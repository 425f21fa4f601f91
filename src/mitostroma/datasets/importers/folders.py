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
    unknown: dict[str, Path] = {}
    cases = {}
    for image in job.with_suffix(*IMAGE_SUFFIXES):
        split, folders = job.split_and_folders(image)
        if not folders:
            job.problems.append(f"{image}: it is in no class's folder, so it was left out.")
            continue
        named = next((name for name in folders if our_class(name, job.class_names)), None)
        label = our_class(named, job.class_names) if named else None
        if named is None or label not in (*LABELS, IGNORE):
            unknown.setdefault(named or "/".join(folders), image.parent)
        elif label != IGNORE:
            folders.remove(named)
            case = job.case_of(image, case_folder=folders[0] if folders else None)
            if case == image.stem and split:
                case = f"{split}-{case}"  # numbering starts again in each split's folder
            with job.reporting():
                image_size(image)
                job.samples.append(
                    Sample(image, case, job.folder.name, split or "train", job.mpp, label=label)
                )
                cases[image] = case
    for name, where in unknown.items():
        job.unknown_class(name, where)
    job.note_cases(cases)
    if others := [path for path in job.files if path.suffix.lower() not in IMAGE_SUFFIXES]:
        job.notes.append(f"Not used (not images): {job.listed(others)}")
