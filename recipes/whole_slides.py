"""Rows for the sets that come without a manifest: whole slides with model-labelled regions, and BreakHis.

A vision-language model drew the polygons of `model_labelled_slides.csv`, as x y x y … in µm, on training
slides alone. No pathologist has checked them, and no figure is measured on them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mitostroma.datasets import Sample, read_manifests
from mitostroma.datasets.loading import image_size
from mitostroma.inputs.tables import read_table

POLYGONS = Path(__file__).with_name("model_labelled_slides.csv")
LEFT_OUT = (
    "kidneyoncocytoma-HE",  # its nuclei measure half of what they should, so its stated scale is wrong
)
BREAKHIS_MPP = 0.8
BREAKHIS_VAL = ("14134", "29960", "3411", "11031", "16196", "18842", "15687")


def slides(data: Path) -> list[Sample]:
    """Return the Pathology Atlas's slides of train and val, and the frozen section."""
    found = [sample for sample in read_manifests([data / "pieces/pieces.csv"]) if sample.cohort == "HER2ST"]
    for row in read_table(data / "slides.csv", required=("repository", "image", "mpp", "split", "label")):
        case = row.text("repository").split("/")[1]
        name, stated_mpp = f"{case}-{row.text('image')}", row.number("mpp")
        if row.text("split") != "test" and name not in LEFT_OUT:
            mpp = stated_mpp if stated_mpp > 0.3 else 2 * stated_mpp  # a 40x scan is stored at half its size
            image, label = data / f"slides/{name}.tif", row.text("label") or None
            found.append(Sample(image, f"atlas-{case}", "Atlas", row.text("split"), mpp, label=label))
    return found


def breakhis(data: Path) -> Iterator[Sample]:
    """A file's name gives its tumor type and its patient, whose number may have letters after it."""
    for image in sorted((data / "breakhis").glob("SOB_*.png")):
        kind, _, slide, *_ = image.stem.split("-")
        case = slide.rstrip("ABCDEFG")
        split, label = "val" if case in BREAKHIS_VAL else "train", "benign" if "_B_" in kind else "invasive"
        yield Sample(image, f"breakhis-{case}", "BreakHis", split, BREAKHIS_MPP, label=label)


def painted(slide: Sample, values: Mapping[str, int], mpp: float, folder: Path) -> Path | None:
    """Write a reduced label image of the slide's polygons of some classes, if it has any."""
    rows = read_table(POLYGONS, required=("image", "class", "xy_um"))
    rows = [row for row in rows if row.text("image") == slide.image.stem and row.text("class") in values]
    if not rows:
        return None
    plane = np.zeros(
        [round(side_px * slide.mpp / mpp) for side_px in image_size(slide.image)[::-1]], np.uint8
    )
    for row in rows:
        corners_px = np.array(row.text("xy_um").split(), float).reshape(-1, 2) / mpp - 0.5
        cv2.fillPoly(plane, [np.rint(corners_px).astype(np.int32)], values[row.text("class")])
    path = folder / f"{slide.image.stem}-{'-'.join(values)}.png"
    Image.fromarray(plane).save(path)
    return path


def region_of(slide: Sample, label: str, folder: Path) -> list[Sample]:
    """Return a row that gives `label` to the slide's regions of that class, if it has any."""
    outlines = painted(slide, {label: 1}, 8, folder)
    return [replace(slide, label=label, outlines=outlines)] if outlines else []
