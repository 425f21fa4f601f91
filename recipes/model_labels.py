"""Make the tissue model's further rows: model-labelled masks on fields, whole slides, and BreakHis.

The only masks drawn by people come from two microarrays, and leave out necrosis and most inflamed stroma. To
add those, and other labs, a vision-language model looked at some training images. In the top-left 250 µm of
some it named the 50 µm squares that are plainly epithelium (E) or stroma (S), row by row. In others it drew
polygons, given as x y x y … in percent of the image's width and height. In a polygon of
`tumor_cells`, nearly all nuclei are those of single tumor cells. No pathologist has checked these labels.
They are for training only: no figure is measured on them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import whole_slides
from PIL import Image

from mitostroma.classes import Tissue
from mitostroma.datasets import NO_EPITHELIUM, Sample, read_image
from mitostroma.datasets.loading import image_size
from mitostroma.inputs.tables import read_table

SQUARES = Path(__file__).with_name("model_labelled_squares.csv")
POLYGONS = Path(__file__).with_name("model_labelled_polygons.csv")
SQUARE_UM = 50
RIM_UM = 5  # left unlabelled: a square's edge is where another class reaches in
CLASSES = {"E": Tissue.EPITHELIUM, "S": Tissue.STROMA, ".": Tissue.NONE}


def tissue_rows(samples: Iterable[Sample], data: Path, folder: Path) -> list[Sample]:
    rows = list(whole_slides.breakhis(data))
    rows += _fields([*samples, *rows], folder)
    for slide in whole_slides.slides(data):
        if slide.split == "train":
            mask = whole_slides.painted(slide, {row.key: row.value for row in Tissue.rows()}, 4, folder)
            rows += [replace(slide, mask=mask, label=None)] if mask else []
            rows += whole_slides.region_of(slide, NO_EPITHELIUM, folder)
            # Without a label, a field is one for the teacher to label.
            rows += [replace(slide, label=None)] if slide.label != "no_carcinoma" else []
    return rows


def _fields(samples: Iterable[Sample], folder: Path) -> list[Sample]:
    squares = {
        row.text("image"): row.text("squares") for row in read_table(SQUARES, required=("image", "squares"))
    }
    polygons = defaultdict(list)
    for line in read_table(POLYGONS, required=("image", "class", "xy_percent")):
        corners = np.array(line.text("xy_percent").split(), float).reshape(-1, 2) / 100
        polygons[line.text("image")].append((line.text("class"), corners))
    labelled = []
    for sample in samples:
        if sample.split != "train" or not (sample.image.stem in squares or sample.image.stem in polygons):
            continue
        mask = np.zeros(image_size(sample.image)[::-1], np.uint8)
        for row, letters in enumerate(squares.get(sample.image.stem, "").split("/")):
            for column, letter in enumerate(letters):
                mask[_span_px(row, sample.mpp), _span_px(column, sample.mpp)] = CLASSES[letter]
        for name, corners in polygons.get(sample.image.stem, []):
            inside = (
                cv2.fillPoly(np.zeros_like(mask), [np.rint(corners * mask.shape[::-1]).astype(np.int32)], 1)
                > 0
            )
            if name == "tumor_cells":
                mask[_round_nuclei(sample, inside)] = Tissue.EPITHELIUM
            else:
                mask[inside] = Tissue[name.upper()]
        path = folder / f"{sample.image.stem}.png"
        Image.fromarray(mask).save(path)
        labelled.append(replace(sample, mask=path, points=None))
    return labelled


def _round_nuclei(sample: Sample, inside: np.ndarray) -> np.ndarray:
    """Return the dark blobs of a polygon that are too wide for a fibroblast's nucleus, with a rim."""
    red = cv2.GaussianBlur(read_image(sample)[..., 0], (0, 0), 1.2 / sample.mpp)
    level, _ = cv2.threshold(red[inside & (red < np.percentile(red[inside], 75))], 0, 1, cv2.THRESH_OTSU)
    narrowest, rim = (
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(width_um / sample.mpp) | 1,) * 2)
        for width_um in (5, 4)
    )
    return (
        cv2.dilate(cv2.morphologyEx((inside & (red <= level)).view(np.uint8), cv2.MORPH_OPEN, narrowest), rim)
        > 0
    )


def _span_px(index: int, mpp: float) -> slice:
    return slice(round((index * SQUARE_UM + RIM_UM) / mpp), round(((index + 1) * SQUARE_UM - RIM_UM) / mpp))
