"""The pixels and points that a manifest's row names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mitostroma.datasets.labels import LOOKALIKE, MITOSIS
from mitostroma.datasets.sample import Sample
from mitostroma.errors import InputError
from mitostroma.geometry import Points, Rgb
from mitostroma.raster import Tissue
from mitostroma.tables import read_table


def read_image(sample: Sample, mpp: float | None = None) -> Rgb:
    """Return the whole image, as stored or resampled to `mpp`."""
    with _opened(sample.image) as stored:
        image = ImageOps.exif_transpose(stored).convert("RGB")
    if mpp is not None and mpp != sample.mpp:
        size = [max(round(side * sample.mpp / mpp), 1) for side in image.size]
        image = image.resize((size[0], size[1]), Image.Resampling.BILINEAR)
    return np.array(image)


def read_mask(sample: Sample) -> NDArray[np.uint8]:
    """Return a `Tissue` value for each pixel of the image as stored."""
    values = _read_plane(sample, sample.mask, "mask")
    if values.min() < 0 or values.max() > max(Tissue):
        found = ", ".join(map(str, np.unique(values)[:10]))
        raise InputError(
            f"{sample.mask}: the mask holds the values {found}. "
            "Use 0 for unlabelled, 1 for epithelium, 2 for stroma and 3 for other, in a PNG."
        )
    return values.astype(np.uint8)


def read_outlines(sample: Sample) -> NDArray[np.bool_]:
    """Return which pixels of the image as stored belong to a mitosis."""
    return _read_plane(sample, sample.outlines, "outlines") != 0


def read_points(sample: Sample) -> tuple[Points, Points]:
    """Return the mitoses and the look-alikes, in pixels of the image as stored."""
    if sample.points is None:
        raise InputError(f"{sample.image}: its row has no points. Fill the manifest's points column.")
    found: dict[str, list[tuple[float, float]]] = {MITOSIS: [], LOOKALIKE: []}
    for row in read_table(sample.points, required=("x", "y", "label")):
        x, y, label = row.number("x"), row.number("y"), row.text("label").lower().replace("-", "")
        if x is None or y is None:
            raise row.error("x or y is empty. Give both, in the image's pixels.")
        if label not in found:
            raise row.error(f"unknown label '{row.text('label')}'. Use {MITOSIS} or {LOOKALIKE}.")
        found[label].append((x, y))
    return np.array(found[MITOSIS]).reshape(-1, 2), np.array(found[LOOKALIKE]).reshape(-1, 2)


def _read_plane(sample: Sample, path: Path | None, column: str) -> NDArray[np.integer]:
    if path is None:
        raise InputError(f"{sample.image}: its row has no {column}. Fill the manifest's {column} column.")
    with _opened(path) as image:
        values = np.array(image)  # a palette image gives its indices
    return values


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image ({error}). Export it again.") from error
