"""Make the mitosis model's further rows: slides without carcinoma, model-labelled candidates, and gliomas.

A vision-language model looked at the best candidates in the training images that nobody had marked, and
named those that it was sure of in `model_labelled_candidates.csv`. So these labs give mitoses as well as
look-alikes. No pathologist has checked them, and no measurement rests on them.
"""

import base64
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import whole_slides
from PIL import Image

from mitostroma import open_slide
from mitostroma.datasets import LOOKALIKE, MITOSIS, Sample
from mitostroma.geometry import PixelBox
from mitostroma.inputs.tables import read_table

CANDIDATES = Path(__file__).with_name("model_labelled_candidates.csv")
PATCH_UM = 48
COARSEST_MPP = 0.6
# The gliomas state no scale. Their outlines are half as wide in the images of these numbers.
GLIOMA_MPP, GLIOMAS_AT_HALF_SIZE = 0.25, range(179, 379)


def mitosis_rows(samples: Iterable[Sample], data: Path, folder: Path) -> list[Sample]:
    slides = [row for row in whole_slides.slides(data) if row.split == "train" and row.mpp <= COARSEST_MPP]
    return [
        *(slide for slide in slides if slide.label == "no_carcinoma"),
        *_candidates([*samples, *slides], folder),
        *_gliomas(data, folder),
    ]


def _candidates(samples: Iterable[Sample], folder: Path) -> Iterator[Sample]:
    by_name = {sample.image.stem: sample for sample in samples if sample.split == "train"}
    for number, row in enumerate(read_table(CANDIDATES, required=("image", "x_um", "y_um", "label"))):
        source, path = by_name[row.text("image")], folder / f"candidate-{number}.png"
        x_px, y_px = (round(row.number(name) / source.mpp) for name in ("x_um", "y_um"))
        with open_slide(source.image, override_mpp=source.mpp) as slide:
            reach_px = min(
                round(PATCH_UM / 2 / source.mpp), x_px, y_px, slide.width_px - x_px, slide.height_px - y_px
            )
            Image.fromarray(slide.read(PixelBox(x_px, y_px, 0, 0).grown(reach_px), source.mpp)).save(path)
        yield replace(source, image=path, label=row.text("label"), mask=None, cells=None)


def _gliomas(data: Path, folder: Path) -> Iterator[Sample]:
    """Their patients are unknown, so all are for training. Neighbouring numbers share a stain."""
    for labels in sorted((data / "glioma").glob("training*.json")):
        drawn, number = json.loads(labels.read_bytes()), int(labels.stem.removeprefix("training"))
        bgr = cv2.imdecode(np.frombuffer(base64.b64decode(drawn["imageData"]), np.uint8), cv2.IMREAD_COLOR)
        mpp = GLIOMA_MPP * (2 if number in GLIOMAS_AT_HALF_SIZE else 1)
        for index, shape in enumerate(drawn["shapes"]):
            corners_px, path = np.array(shape["points"]), folder / f"glioma-{number}-{index}.png"
            x, y = np.rint((corners_px.min(axis=0) + corners_px.max(axis=0)) / 2).astype(int)
            reach_px = min(round(PATCH_UM / 2 / mpp), x, y, bgr.shape[1] - x, len(bgr) - y)
            if reach_px * mpp >= PATCH_UM / 5:
                cv2.imwrite(str(path), bgr[y - reach_px : y + reach_px, x - reach_px : x + reach_px])
                label = MITOSIS if shape["label"] == "Mitosis" else LOOKALIKE
                yield Sample(path, f"glioma-{number // 20}", "Glioma-MDC", "train", mpp, label=label)
