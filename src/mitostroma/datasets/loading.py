"""The pixels and points that a manifest's row names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mitostroma.classes import Cell, Tissue
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS
from mitostroma.datasets.sample import Sample
from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points, Rgb
from mitostroma.inputs.tables import read_table
from mitostroma.slides import describe_slide, open_slide, read_whole_image

EDGE_TOLERANCE_PX = 1  # sets differ on whether pixels count from 0 or from 1
WHOLE_SLIDE_FROM_MM2 = 4.0  # a larger image is read field by field, and its label images may be reduced


def read_image(sample: Sample, mpp: float | None = None) -> Rgb:
    """Return the whole image or the sample's field of it, as stored or resampled to `mpp`."""
    if sample.field_px:
        mpp = mpp or sample.mpp
        with open_slide(sample.image, override_mpp=sample.mpp) as slide:
            return slide.read_marked(PixelBox.covering(sample.field_px.bounds_um(sample.mpp), mpp), mpp)[0]
    rgb = read_whole_image(sample.image)
    if mpp is None or mpp == sample.mpp:
        return rgb
    height, width = (max(round(side * sample.mpp / mpp), 1) for side in rgb.shape[:2])
    interpolation = cv2.INTER_AREA if mpp > sample.mpp else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(rgb, (width, height), interpolation=interpolation), np.uint8)


def read_mask(sample: Sample) -> NDArray[np.uint8]:
    """Return a `Tissue` value for each pixel of the image as stored."""
    values = _aligned_plane(sample, "mask")
    if values.min() < 0 or values.max() > max(Tissue):
        found = ", ".join(map(str, np.unique(values)[:10]))
        known = ", ".join(f"{row:d} for {row.key}" for row in Tissue.rows())
        raise InputError(f"{sample.mask}: the mask holds the values {found}. Use 0 for unlabelled, {known}.")
    return values.astype(np.uint8)


def read_outlines(sample: Sample) -> NDArray[np.bool_]:
    """Return which pixels of the image as stored belong to a mitosis, or deserve its lesion label."""
    return _aligned_plane(sample, "outlines") != 0


def read_points(sample: Sample) -> tuple[Points, Points]:
    """Return the mitoses and the look-alikes, in pixels of the image as stored."""
    mitoses, lookalikes = _read_marks(sample, "points", (MITOSIS, LOOKALIKE))
    return mitoses, lookalikes


def read_cells(sample: Sample) -> dict[Cell, Points]:
    """Return the nuclei of each class, in pixels of the image as stored."""
    by_class = _read_marks(sample, "cells", [row.key for row in Cell.rows()])
    return dict(zip(Cell.rows(), by_class, strict=True))


def is_whole_slide(sample: Sample) -> bool:
    width_px, height_px = _size_if_readable(sample.image) or (0, 0)
    return width_px * height_px * sample.mpp**2 > WHOLE_SLIDE_FROM_MM2 * UM2_PER_MM2


def image_size(path: Path) -> tuple[int, int]:
    """Return the width and the height, without decoding the pixels."""
    info = describe_slide(path)
    return info.width_px, info.height_px


def check_inside(points_px: Points, size: tuple[int, int], source: Path, image: Path) -> None:
    outside = points_px[np.maximum(-points_px, points_px - size).max(axis=1) > EDGE_TOLERANCE_PX]
    if len(outside):
        raise InputError(
            f"{source}: the point x = {outside[0, 0]:g}, y = {outside[0, 1]:g} lies outside {image.name}, "
            f"which is {size[0]} × {size[1]} pixels. Check the order of x and y, and the image's scale."
        )


def load_plane(path: Path) -> NDArray[np.integer]:
    """Return a label image's values: its grey levels, or the indices into its palette."""
    try:
        with Image.open(path) as image:
            values, kind = np.array(image), image.format
            color_bands = len(image.getbands()) - ("A" in image.getbands())
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error}). Export it again.") from error
    if kind == "JPEG":
        raise InputError(f"{path}: JPEG changes a label image's values. Export it as a PNG.")
    if values.ndim == 3:
        if (values[..., :color_bands] != values[..., :1]).any():
            raise InputError(f"{path}: it has colors, not class numbers. Export it as a grey or indexed PNG.")
        values = values[..., 0]
    if values.dtype.kind == "f" and (values != values.round()).any():
        raise InputError(f"{path}: it has fractions, not class numbers. Export it as a grey or indexed PNG.")
    return values if values.dtype.kind in "iu" else values.astype(np.int32)


def resize_labels(labels: NDArray[Any], shape: Sequence[int]) -> NDArray[np.uint8]:
    """Resample to the rows and columns of `shape`, without mixing classes."""
    size = shape[1], shape[0]
    return np.asarray(cv2.resize(labels.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT))


def _size_if_readable(image: Path) -> tuple[int, int] | None:
    """The labels of a damaged image still count, as missed. Whoever reads its pixels reports the damage."""
    try:
        return image_size(image)
    except InputError:
        return None


def _read_marks(sample: Sample, column: str, labels: Sequence[str]) -> list[Points]:
    found: dict[str, list[tuple[float, float]]] = {label: [] for label in labels}
    path = _named(sample, column)
    for row in read_table(path, required=("x", "y", "label")):
        x, y, label = row.number("x"), row.number("y"), row.text("label").lower().replace("-", "")
        if x is None or y is None:
            raise row.error("x or y is empty. Give both, in the image's pixels.")
        if label not in found:
            raise row.error(f"unknown label '{row.text('label')}'. Use {' or '.join(labels)}.")
        found[label].append((x, y))
    marks = [np.reshape(found[label], (-1, 2)) for label in labels]
    if size := _size_if_readable(sample.image):
        check_inside(np.concatenate(marks), size, path, sample.image)
    if field := sample.field_px:
        return [points_px[field.contains(points_px)] - (field.x, field.y) for points_px in marks]
    return marks


def _aligned_plane(sample: Sample, column: str) -> NDArray[np.integer]:
    values = load_plane(path := _named(sample, column))
    width_px, height_px = _size_if_readable(sample.image) or values.shape[::-1]
    reduction = width_px / values.shape[1]
    is_reduced = reduction > 1 and abs(height_px / reduction - len(values)) <= 2 and is_whole_slide(sample)
    if values.shape != (height_px, width_px) and not is_reduced:
        raise InputError(
            f"{path}: it is {values.shape[1]} × {values.shape[0]} pixels, but {sample.image.name} is "
            f"{width_px} × {height_px}. Export both at one size."
        )
    if field := sample.field_px:
        rows = (np.arange(field.y, field.bottom) + 0.5) * len(values) / height_px
        columns = (np.arange(field.x, field.right) + 0.5) / reduction
        return values[rows.astype(int)][:, columns.astype(int)]
    return values


def _named(sample: Sample, column: str) -> Path:
    if (path := getattr(sample, column)) is None:
        raise InputError(f"{sample.image}: its row has no {column}. Fill the manifest's {column} column.")
    return Path(path)
