"""The public mitosis sets, each with its own idea of a coordinate."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from mitostroma.datasets.importers.job import IMAGE_SUFFIXES, ImportJob
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS
from mitostroma.datasets.loading import check_inside, image_size, read_image
from mitostroma.datasets.sample import Sample
from mitostroma.errors import InputError
from mitostroma.geometry import Points
from mitostroma.inputs.tables import read_numbers, read_text

# The first letter of a frame's name is its scanner: Aperio or Hamamatsu.
ICPR2012_MPP = {"A": 0.2456, "H": 0.2273}
ATYPIA14_MPP = {"A": 0.2455, "H": 0.2273}
TUPAC16_MPP = 0.25
MIDOG_UNLABELLED = range(151, 201)
MIDOG21_LAST = 200
MIDOG_HAMAMATSU = range(1, 101)
MAX_MIDOG_JSON_MB = 100

NO_POINTS = np.empty((0, 2))


def import_icpr2012(job: ImportJob) -> None:
    """A00_01.bmp beside A00_01.csv, which has a line per figure that lists its pixels."""
    images, tables = (_named(job, r"[AH]\d\d_\d\d", suffixes) for suffixes in (IMAGE_SUFFIXES, (".csv",)))
    for image, table in job.pairs(job.index(images, _stem), job.index(tables, _stem)):
        with job.reporting():
            figures = [_pixel_list(table, line, numbers) for line, numbers in read_numbers(table)]
            size = image_size(image)
            pixels = np.concatenate([NO_POINTS, *figures]).astype(int)
            check_inside(pixels + 0.5, size, table, image)
            pixels = np.clip(pixels, 0, np.array(size) - 1)
            outlines = np.zeros(size[::-1], np.uint8)
            outlines[pixels[:, 1], pixels[:, 0]] = 255
            centres = np.array([figure.mean(axis=0) + 0.5 for figure in figures]).reshape(-1, 2)
            name = _stem(image)
            sample = Sample(image, f"icpr-{name[1:3]}", "ICPR2012", "train", job.mpp or ICPR2012_MPP[name[0]])
            if len(pixels) and image.suffix.lower() in (".jpg", ".jpeg"):
                _refuse_overlay(sample, outlines > 0)
            sample = replace(sample, outlines=job.save_image(image, ".outlines", outlines))
            _add(job, sample, table, centres, NO_POINTS)
    job.note_unused(images + tables, "not named like A00_01 or H00_01")


def _pixel_list(table: Path, line: int, numbers: list[float]) -> Points:
    if len(numbers) % 2:
        raise InputError(f"{table}, line {line}: an odd count of numbers. Each pixel needs x and y.")
    return np.reshape(numbers, (-1, 2))


def _refuse_overlay(sample: Sample, outlines: np.ndarray) -> None:
    """The set's JPEGs have the mitoses painted yellow, which a network would learn at once."""
    red, green, blue = np.median(read_image(sample)[outlines], axis=0)
    if min(red, green) - blue > 80:
        raise InputError(f"{sample.image}: its mitoses are painted over. Put the set's .bmp file beside it.")


def import_atypia14(job: ImportJob) -> None:
    """A03_00Aa.tiff with A03_00Aa_mitosis.csv and A03_00Aa_not_mitosis.csv, of x,y,confidence."""
    frame = r"[AH]\d\d_\d\d[A-D][A-D]"  # at 40x; the names of the 10x and 20x frames are shorter
    images = _named(job, frame, IMAGE_SUFFIXES)
    positive, negative = (_named(job, frame + ending, (".csv",)) for ending in ("_mitosis", "_not_mitosis"))
    frames, mitoses, lookalikes = (
        job.index(paths, lambda path: _stem(path)[:8]) for paths in (images, positive, negative)
    )
    for image, table in job.pairs(frames, mitoses):
        with job.reporting():
            name = _stem(image)
            sample = Sample(
                image, f"atypia-{name[1:3]}", "ATYPIA14", "train", job.mpp or ATYPIA14_MPP[name[0]]
            )
            _add(job, sample, table, _first_two(table), _first_two(lookalikes.get(name)))
    job.missing_images(
        path for name, path in lookalikes.items() if name not in frames and name not in mitoses
    )
    job.note_unused(images + positive + negative, "not a 40x frame or its mitoses")


def import_tupac16(job: ImportJob) -> None:
    """CASE/01.tif with CASE/01.csv of row,column, which may be in a tree of its own."""
    images, tables = (_named(job, r"\d+", suffixes) for suffixes in (IMAGE_SUFFIXES, (".csv",)))
    if images and not tables:
        raise InputError(
            f"{job.folder}: there is no file such as 01/01.csv, so every image would count as free of "
            "mitoses. Unpack the set's ground truth into this folder too."
        )
    fields, marks = (
        job.index(paths, lambda path: (path.parent.name, path.stem)) for paths in (images, tables)
    )
    for key, image in fields.items():
        with job.reporting():
            sample = Sample(image, f"TUPAC16-{image.parent.name}", "TUPAC16", "train", job.mpp or TUPAC16_MPP)
            _add(job, sample, marks.get(key, image), _first_two(marks.get(key))[:, ::-1], NO_POINTS)
    job.missing_images(path for key, path in marks.items() if key not in fields)
    job.note_unused(images + tables, "not named like 01.tif or 01.csv")


class MidogImage(BaseModel):
    id: int
    file_name: str
    width: int | None = None
    height: int | None = None


class MidogMark(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]  # two corners, unlike COCO's


class MidogCategory(BaseModel):
    id: int
    name: str


class MidogFile(BaseModel):
    images: list[MidogImage]
    annotations: list[MidogMark]
    categories: list[MidogCategory] = []


def import_midog(job: ImportJob) -> None:
    """001.tiff and so on, with one JSON file for them all."""
    source, content = _midog_file(job)
    images = job.index(job.with_suffix(*IMAGE_SUFFIXES), _stem)
    marks = defaultdict(list)
    for mark in content.annotations:
        marks[mark.image_id].append(mark)
    unlabelled, listed = [], set()
    for entry in content.images:
        own, name = marks.pop(entry.id, []), _stem(Path(entry.file_name))
        number = int(name) if name.isdecimal() else entry.id
        listed.add(name)
        if not own and number in MIDOG_UNLABELLED:
            unlabelled.append(entry.file_name)
        elif name not in images:
            job.problems.append(f"{source}: the image {entry.file_name} is missing, so it was left out.")
        else:
            with job.reporting():
                cohort = "MIDOG21" if number <= MIDOG21_LAST else "MIDOG"
                mpp = job.mpp or (0.23 if number in MIDOG_HAMAMATSU else 0.25)
                sample = Sample(images[name], f"{cohort}-{number:03}", cohort, "train", mpp)
                _check_midog_image(source, content, entry, sample.image, own)
                _add(job, sample, source, _box_centres(own, category=1), _box_centres(own, category=2))
    job.problems += [f"{source}: there are marks for image {id_}, which it does not list." for id_ in marks]
    job.problems += [
        f"{path}: {source.name} does not list it, so it was left out."
        for name, path in images.items()
        if name not in listed and not _is_unlabelled(name)
    ]
    unlabelled += [path.name for name, path in images.items() if name not in listed and _is_unlabelled(name)]
    if unlabelled:
        job.notes.append(f"Not used (unlabelled, which is not free of mitoses): {', '.join(unlabelled)}")


def _is_unlabelled(name: str) -> bool:
    return name.isdecimal() and int(name) in MIDOG_UNLABELLED


def _midog_file(job: ImportJob) -> tuple[Path, MidogFile]:
    files = job.with_suffix(".json")
    if len(files) != 1:
        raise InputError(
            f"{job.folder}: needs one JSON file of labels, such as MIDOG.json, "
            f"and has {job.listed(files) or 'none'}."
        )
    try:
        return files[0], MidogFile.model_validate_json(read_text(files[0], max_mb=MAX_MIDOG_JSON_MB))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(
            f"{files[0]}: not MIDOG's JSON ({where}: {first['msg']}). Download it again."
        ) from error


def _check_midog_image(
    source: Path, content: MidogFile, entry: MidogImage, image: Path, marks: list[MidogMark]
) -> None:
    for mark in marks:
        if mark.category_id not in (1, 2):
            name = next((kind.name for kind in content.categories if kind.id == mark.category_id), "unnamed")
            raise InputError(
                f"{source}: unknown class {mark.category_id} ('{name}') in {entry.file_name}, which was "
                "left out. MIDOG's categories are 1, a mitosis, and 2, a look-alike."
            )
        if mark.bbox[2] < mark.bbox[0] or mark.bbox[3] < mark.bbox[1]:
            raise InputError(
                f"{source}: a bbox in {entry.file_name} is not x1,y1,x2,y2, so the image was left out. "
                "Use the set's own file, not a copy converted to COCO."
            )
    width, height = image_size(image)
    if (entry.width or width, entry.height or height) != (width, height):
        raise InputError(
            f"{image}: it is {width} × {height} pixels, but was labelled at {entry.width} × {entry.height}. "
            "Use the set's own image."
        )


def _box_centres(marks: list[MidogMark], *, category: int) -> Points:
    return np.reshape([mark.bbox for mark in marks if mark.category_id == category], (-1, 2, 2)).mean(axis=1)


def _named(job: ImportJob, pattern: str, suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in job.with_suffix(*suffixes) if re.fullmatch(pattern, path.stem, re.IGNORECASE)]


def _stem(path: Path) -> str:
    return path.stem.upper()


def _first_two(table: Path | None) -> Points:
    lines = read_numbers(table) if table else []
    for line, numbers in lines:
        if len(numbers) not in (2, 3):
            raise InputError(
                f"{table}, line {line}: expected two coordinates and perhaps a confidence, "
                f"but there are {len(numbers)} numbers. Check that the format is the set's."
            )
    return np.reshape([numbers[:2] for _, numbers in lines], (-1, 2))


def _add(job: ImportJob, sample: Sample, source: Path, mitoses_px: Points, lookalikes_px: Points) -> None:
    check_inside(np.concatenate([mitoses_px, lookalikes_px]), image_size(sample.image), source, sample.image)
    points = job.save_points(sample.image, "", {MITOSIS: mitoses_px, LOOKALIKE: lookalikes_px})
    job.samples.append(replace(sample, points=points))
