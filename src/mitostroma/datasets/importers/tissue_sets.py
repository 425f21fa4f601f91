"""The public sets of tissue masks."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.datasets.importers.job import IMAGE_SUFFIXES, ImportJob
from mitostroma.datasets.loading import image_size, load_plane, resize_labels
from mitostroma.errors import InputError
from mitostroma.geometry import Rgb
from mitostroma.slides import read_whole_image

LABEL_FOLDER = re.compile(r"label|mask", re.IGNORECASE)

BECK_MPP = 0.5
BECK_COLORS = {Tissue.EPITHELIUM: (190, 0, 0), Tissue.STROMA: (0, 255, 0)}
BECK_UNLABELLED = ((0, 0, 0), (160, 160, 164), (0, 0, 255))
BECK_COLOR_TOLERANCE = 8
BECK_WATERMARK = np.s_[690:, 1080:]
BECK_CORE = re.compile(r"\d+_(?P<array>\d+)_\d+_\d+")

BCSS_MPP = 0.25
BCSS_SIZE_TOLERANCE = 0.01  # its images and masks were rescaled apart, and rounded differently
BCSS_CODES = {
    Tissue.NONE: (0, 7, 8, 15),  # outside the region, exclude, metaplasia, undetermined
    Tissue.EPITHELIUM: (1, 13, 17, 19, 20),  # tumor, normal ducts, skin adnexa, angioinvasion, DCIS
    Tissue.STROMA: (2, 3, 10, 11, 14, 16, 18),  # stroma, three infiltrates, lymphatics, nerve, vessels
    Tissue.OTHER: (4, 5, 6, 9, 12, 21),  # necrosis, secretions, blood, fat, mucoid, other
}


def import_beck2011(job: ImportJob) -> None:
    """NKI_Training/0.1_110_10_4.jpg with the label image 1_110_10_4.jpg, or one name in two folders."""
    files = job.with_suffix(*IMAGE_SUFFIXES)
    labels = {path for path in files if _is_beck_label(job, path)}

    def key(path: Path) -> tuple[str, str]:
        cohorts = re.findall("NKI|VGH", str(path.relative_to(job.folder.parent)).upper()) or ["Beck2011"]
        return cohorts[-1], re.sub(r"^(0\.)?((NKI|VGH)_)?|[._-](LABEL|MASK)$", "", path.stem.upper())

    for image, label in job.pairs((path for path in files if path not in labels), sorted(labels), key):
        with job.reporting():
            cohort, name = key(image)
            case = f"array-{core['array']}" if (core := BECK_CORE.search(name)) else name
            mask = _saved(job, image, label, _beck_mask(read_whole_image(label)), size_tolerance=0)
            job.add_public(image, f"{cohort}-{case}", cohort, BECK_MPP, mask=mask)
    if job.samples and not job.case_pattern:
        job.notes.append("The set's names give no patient, so each microarray is taken as one case.")


def _is_beck_label(job: ImportJob, path: Path) -> bool:
    """Copies of the set are laid out in many ways, but no photograph has so few colors."""
    if path.name.startswith("0."):
        return False
    if _in_label_folder(job, path) or any(path.parent.glob("0.*")):
        return True
    try:
        pixels = read_whole_image(path)[::16, ::16].reshape(-1, 1, 3).astype(np.int16)
    except InputError:  # reported by name, as an image without labels
        return False
    distances = np.abs(pixels - [*BECK_COLORS.values(), *BECK_UNLABELLED]).max(axis=2).min(axis=1)
    return bool(np.median(distances) < BECK_COLOR_TOLERANCE)


def _beck_mask(colors: Rgb) -> NDArray[np.uint8]:
    """Label a pixel where its class's color clearly leads, so that JPEG's fringes make no false class."""
    mask = np.zeros(colors.shape[:2], np.uint8)
    for tissue, color in BECK_COLORS.items():
        channel = int(np.argmax(color))
        lead = colors[..., channel].astype(np.int16) - np.delete(colors, channel, axis=2).max(axis=2)
        mask[lead > max(color) / 2] = tissue
    mask[BECK_WATERMARK] = Tissue.NONE
    return mask


def import_bcss(job: ImportJob) -> None:
    """images/ or rgbs_colorNormalized/ beside masks/, with names such as TCGA-…_MPP-0.2500.png."""
    files = job.with_suffix(*IMAGE_SUFFIXES)

    def key(path: Path) -> str:
        return re.sub(r"_(MPP|MAG)-[\d.]+", "", path.stem.upper())

    images = (path for path in files if not _in_label_folder(job, path))
    for image, label in job.pairs(images, (path for path in files if _in_label_folder(job, path)), key):
        with job.reporting():
            mask = _saved(job, image, label, _bcss_mask(job, label), size_tolerance=BCSS_SIZE_TOLERANCE)
            job.add_public(image, job.case_of(image), "BCSS", _bcss_mpp(image), mask=mask)


def _bcss_mask(job: ImportJob, label: Path) -> NDArray[np.uint8]:
    codes = load_plane(label)
    for code in np.setdiff1d(codes, np.concatenate([*BCSS_CODES.values()])):
        job.problems.append(f"{label}: unknown class {code}, left unlabelled. BCSS's codes are 0 to 21.")
    return np.select([np.isin(codes, own) for own in BCSS_CODES.values()], [*map(np.uint8, BCSS_CODES)])


def _bcss_mpp(image: Path) -> float:
    match = re.search(r"_(MPP|MAG)-(\d+(\.\d+)?)", image.stem.upper())
    if not match or not (value := float(match[2])):  # MAG-0 is the scan's own scale
        return BCSS_MPP
    return value if match[1] == "MPP" else BCSS_MPP * 40 / value


def _in_label_folder(job: ImportJob, path: Path) -> bool:
    return bool(LABEL_FOLDER.search(str(path.parent.relative_to(job.folder))))


def _saved(job: ImportJob, image: Path, label: Path, mask: NDArray[np.uint8], size_tolerance: float) -> Path:
    size = image_size(image)
    if not np.allclose(mask.shape[::-1], size, rtol=size_tolerance):
        raise InputError(
            f"{label}: it is {mask.shape[1]} × {mask.shape[0]} pixels and its image {size[0]} × {size[1]}, "
            "so both were left out. Use the two at one scale."
        )
    return job.save_image(image, ".mask", resize_labels(mask, size[::-1]))
