"""Manifests from the native layouts of labelled sets."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from mitostroma.datasets.importers import folders, mitosis_sets, qupath, reviews, tissue_sets
from mitostroma.datasets.importers.classes import parse_class_names
from mitostroma.datasets.importers.destination import Destination
from mitostroma.datasets.importers.job import ImportJob
from mitostroma.datasets.importers.splitting import split_by_case
from mitostroma.datasets.manifest import MPP_RANGE
from mitostroma.errors import InputError, UsageError
from mitostroma.files import PARTIAL_PREFIX

# An importer adds samples to the job, and leaves their split to `split_by_case`.
FORMATS: Mapping[str, Callable[[ImportJob], None]] = {
    "icpr2012": mitosis_sets.import_icpr2012,
    "atypia14": mitosis_sets.import_atypia14,
    "tupac16": mitosis_sets.import_tupac16,
    "midog": mitosis_sets.import_midog,
    "beck2011": tissue_sets.import_beck2011,
    "bcss": tissue_sets.import_bcss,
    "folders": folders.import_folders,
    "qupath": qupath.import_qupath,
    "reviews": reviews.import_reviews,
}


def import_dataset(
    format_name: str,
    folder: Path,
    manifest: Path,
    *,
    mpp: float | None = None,
    cohort: str | None = None,
    case_pattern: str | None = None,
    class_names: Iterable[str] = (),
    overwrite: bool = False,
) -> ImportJob:
    """Write `manifest`, and beside it a folder of the masks, points and crops that it names."""
    format_name = format_name.lower()
    if format_name not in FORMATS:
        raise UsageError(f"Unknown format '{format_name}'. Use one of {', '.join(FORMATS)}.")
    if not folder.is_dir():
        raise UsageError(f"{folder}: not a folder. Give the folder that holds the images and their labels.")
    if mpp is not None and not MPP_RANGE[0] <= mpp <= MPP_RANGE[1]:
        raise UsageError(f"--mpp {mpp:g} is no microscope's scale. Give µm/px, such as 0.25 for 40x.")
    try:
        pattern = re.compile(case_pattern) if case_pattern else None
    except re.error as error:
        raise UsageError(f"--case-pattern is not a regular expression ({error}).") from error
    classes = parse_class_names(class_names)

    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a link keeps the name that the user gave it)
    destination = Destination(manifest, source=f"{format_name} {folder.resolve()}", overwrite=overwrite)
    manifest.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=manifest.parent) as scratch:
        job = ImportJob(folder, Path(scratch), manifest, mpp=mpp, case_pattern=pattern, class_names=classes)
        FORMATS[format_name](job)
        if not job.samples:
            nothing = f"{folder}: nothing in the layout '{format_name}' could be imported."
            hint = [] if job.problems else ["`mitostroma import --help` shows what each layout holds."]
            raise InputError("\n".join([*job.notes, *job.problems, nothing, *hint]))
        if example := next(iter(job.guessed_cases.items()), None):
            job.notes.append(
                f"Cases were read from names: {job.listed([example[0]])} is case '{example[1]}'. "
                "If one patient has several cases, val and test will flatter the model: give --case-pattern."
            )
        samples = [replace(sample, cohort=cohort or sample.cohort) for sample in job.samples]
        return replace(job, samples=destination.publish(split_by_case(samples, job.notes), job.scratch))
