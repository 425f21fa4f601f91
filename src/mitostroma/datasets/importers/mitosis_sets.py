"""The public mitosis sets, each with its own idea of a coordinate."""

import re
from collections import defaultdict
from operator import attrgetter
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from mitostroma.datasets.importers.job import IMAGE_SUFFIXES, ImportJob
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS
from mitostroma.datasets.loading import check_inside, image_size
from mitostroma.errors import InputError
from mitostroma.geometry import Points
from mitostroma.inputs.tables import read_numbers, read_text
from mitostroma.slides import read_whole_image
from mitostroma.strict import describe_faults

# The first letter of a frame's name is its scanner: Aperio or Hamamatsu.
ICPR2012_MPP = {"A": 0.2456, "H": 0.2273}
ATYPIA14_MPP = {"A": 0.2455, "H": 0.2273}
TUPAC16_MPP = 0.25
MIDOG_UNLABELLED = range(151, 201)
MIDOG21_LAST = 200
MIDOG_CATEGORIES = (1, 2)  # a mitosis, a look-alike
MIDOG_HAMAMATSU = range(1, 101)
MAX_MIDOG_JSON_MB = 100

NO_POINTS = np.empty((0, 2))


def import_icpr2012(job: ImportJob) -> None:
    """A00_01.bmp beside A00_01.csv, which has a line per mitosis that lists its pixels."""
    images, tables = (_named(job, r"[AH]\d\d_\d\d", suffixes) for suffixes in (IMAGE_SUFFIXES, (".csv",)))
    for image, table in job.pairs(images, tables, _stem):
        with job.reporting():
            mitoses = [_pixel_list(table, line, numbers) for line, numbers in read_numbers(table)]
            name, size = _stem(image), image_size(image)
            pixels = np.concatenate([NO_POINTS, *mitoses]).astype(int)
            check_inside(pixels + 0.5, size, table, image)
            columns, rows = np.clip(pixels, 0, np.array(size) - 1).T
            if len(pixels) and image.suffix.lower() in (".jpg", ".jpeg"):
                _refuse_overlay(image, read_whole_image(image)[rows, columns])
            painted = np.zeros(size[::-1], np.uint8)
            painted[rows, columns] = 255
            centres = np.reshape([mitosis.mean(axis=0) + 0.5 for mitosis in mitoses], (-1, 2))
            points, outlines = _saved(job, image, table, centres), job.save_image(image, ".outlines", painted)
            case, mpp = f"icpr-{name[1:3]}", ICPR2012_MPP[name[0]]
            job.add_public(image, case, "ICPR2012", mpp, points=points, outlines=outlines)
    job.note_unused(images + tables, "not named like A00_01 or H00_01")


def _pixel_list(table: Path, line: int, numbers: list[float]) -> Points:
    if len(numbers) % 2:
        raise InputError(f"{table}, line {line}: an odd count of numbers. Each pixel needs x and y.")
    return np.reshape(numbers, (-1, 2))


def _refuse_overlay(image: Path, colors: np.ndarray) -> None:
    """The set's JPEGs have the mitoses painted yellow, which a network would learn at once."""
    red, green, blue = np.median(colors, axis=0)
    if min(red, green) - blue > 80:
        raise InputError(f"{image}: its mitoses are painted over. Put the set's .bmp file beside it.")


def import_atypia14(job: ImportJob) -> None:
    """A03_00Aa.tiff with A03_00Aa_mitosis.csv and A03_00Aa_not_mitosis.csv, of x,y,confidence."""
    frame = r"[AH]\d\d_\d\d[A-D][A-D]"  # at 40x; the names of the 10x and 20x frames are shorter
    images = _named(job, frame, IMAGE_SUFFIXES)
    positive, negative = (_named(job, frame + ending, (".csv",)) for ending in ("_mitosis", "_not_mitosis"))
    lookalikes = job.index(negative, _frame)
    for image, table in job.pairs(images, positive, _frame):
        with job.reporting():
            name = _frame(image)
            points = _saved(job, image, table, _first_two(table), _first_two(lookalikes.get(name)))
            job.add_public(image, f"atypia-{name[1:3]}", "ATYPIA14", ATYPIA14_MPP[name[0]], points=points)
    reported = set(map(_frame, images + positive))
    job.missing_images(path for name, path in lookalikes.items() if name not in reported)
    job.note_unused(images + positive + negative, "not a 40x frame or its mitoses")


def import_tupac16(job: ImportJob) -> None:
    """CASE/01.tif with CASE/01.csv of row,column, which may be in a tree of its own."""
    images, tables = (_named(job, r"\d+", suffixes) for suffixes in (IMAGE_SUFFIXES, (".csv",)))
    if images and not tables:
        raise InputError(
            f"{job.folder}: there is no file such as 01/01.csv, so every image would count as free of "
            "mitoses. Unpack the set's ground truth into this folder too."
        )
    fields, marks = (job.index(paths, attrgetter("parent.name", "stem")) for paths in (images, tables))
    for name, image in fields.items():
        table = marks.pop(name, None)
        with job.reporting():
            points = _saved(job, image, table or image, _first_two(table)[:, ::-1])
            job.add_public(image, f"TUPAC16-{image.parent.name}", "TUPAC16", TUPAC16_MPP, points=points)
    job.missing_images(marks.values())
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


class MidogFile(BaseModel):
    images: list[MidogImage]
    annotations: list[MidogMark]
    categories: list[dict[str, object]] = []


def import_midog(job: ImportJob) -> None:
    """001.tiff and so on, with one JSON file for them all."""
    source, content = _midog_file(job)
    images = job.index(job.with_suffix(*IMAGE_SUFFIXES), _stem)
    marks = defaultdict(list)
    for mark in content.annotations:
        marks[mark.image_id].append(mark)
    unlabelled = []
    for entry in content.images:
        own, name = marks.pop(entry.id, []), _stem(Path(entry.file_name))
        number, image = int(name) if name.isdecimal() else entry.id, images.pop(name, None)
        if not own and number in MIDOG_UNLABELLED:
            unlabelled.append(entry.file_name)
        elif image is None:
            job.problems.append(f"{source}: {entry.file_name} is missing or repeated, so it was left out.")
        else:
            with job.reporting():
                _check_midog_image(source, content, entry, image, own)
                boxes = ([mark.bbox for mark in own if mark.category_id == kind] for kind in MIDOG_CATEGORIES)
                points = _saved(job, image, source, *(np.reshape(each, (-1, 2, 2)).mean(1) for each in boxes))
                cohort = "MIDOG21" if number <= MIDOG21_LAST else "MIDOG"
                mpp = 0.23 if number in MIDOG_HAMAMATSU else 0.25
                job.add_public(image, f"{cohort}-{number:03}", cohort, mpp, points=points)
    job.problems += [f"{source}: there are marks for image {id_}, which it does not list." for id_ in marks]
    for name, image in images.items():
        if name.isdecimal() and int(name) in MIDOG_UNLABELLED:
            unlabelled.append(image.name)
        else:
            job.problems.append(f"{image}: {source.name} does not list it, so it was left out.")
    if unlabelled:
        job.notes.append(f"Not used (unlabelled, which is not free of mitoses): {', '.join(unlabelled)}")


def _midog_file(job: ImportJob) -> tuple[Path, MidogFile]:
    files = job.with_suffix(".json")
    if len(files) != 1:
        found = job.listed(files) or "none"
        raise InputError(f"{job.folder}: needs one JSON file of labels, such as MIDOG.json, and has {found}.")
    try:
        return files[0], MidogFile.model_validate_json(read_text(files[0], max_mb=MAX_MIDOG_JSON_MB))
    except ValidationError as error:
        cause = describe_faults(error).partition("; ")[0]  # one of what may be thousands
        raise InputError(f"{files[0]}: not MIDOG's JSON ({cause}). Download it again.") from error


def _check_midog_image(
    source: Path, content: MidogFile, entry: MidogImage, image: Path, marks: list[MidogMark]
) -> None:
    for mark in marks:
        if (kind_id := mark.category_id) not in MIDOG_CATEGORIES:
            name = next((kind.get("name") for kind in content.categories if kind.get("id") == kind_id), "")
            raise InputError(
                f"{source}: unknown class {kind_id} ('{name}') in {entry.file_name}, which was "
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


def _named(job: ImportJob, pattern: str, suffixes: tuple[str, ...]) -> list[Path]:
    return [path for path in job.with_suffix(*suffixes) if re.fullmatch(pattern, path.stem, re.IGNORECASE)]


def _stem(path: Path) -> str:
    return path.stem.upper()


def _frame(path: Path) -> str:
    return _stem(path)[: len("A03_00Aa")]


def _first_two(table: Path | None) -> Points:
    lines = read_numbers(table) if table else []
    for line, numbers in lines:
        if len(numbers) not in (2, 3):
            raise InputError(
                f"{table}, line {line}: expected two coordinates and perhaps a confidence, "
                f"but there are {len(numbers)} numbers. Check that the format is the set's."
            )
    return np.reshape([numbers[:2] for _, numbers in lines], (-1, 2))


def _saved(job: ImportJob, image: Path, source: Path, mitoses: Points, others: Points = NO_POINTS) -> Path:
    """Return a new points file of the mitoses and the look-alikes that `source` marks, in pixels."""
    check_inside(np.concatenate([mitoses, others]), image_size(image), source, image)
    return job.save_points(image, "", {MITOSIS: mitoses, LOOKALIKE: others})
