"""Taking fields from a whole slide, which is too large to train on in one piece."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.datasets.loading import is_whole_slide, read_cells, read_mask, read_outlines, read_points
from mitostroma.datasets.sample import Sample
from mitostroma.geometry import PixelBox
from mitostroma.slides import open_slide

LOOK_PX = 16  # a side of a field, in the small picture that fields are chosen on
LEAST_STAIN_LEVELS = 3  # a field's mean green below that of glass: fat has about this much


def fields_of(sample: Sample, side_um: float, most: int, random: np.random.Generator) -> list[Sample]:
    """Return an ordinary image as it is, or some labelled squares of a whole slide's tissue.

    The more stain a square holds, the likelier it is taken, since the hard cases lie among many nuclei.
    """
    if not is_whole_slide(sample):
        return [sample]
    side_px = round(side_um / sample.mpp)
    with open_slide(sample.image, override_mpp=sample.mpp) as slide:
        extent = PixelBox(0, 0, slide.width_px, slide.height_px)
        look_mpp = side_px * sample.mpp / LOOK_PX
        green = slide.read_marked(slide.extent(look_mpp), look_mpp)[0][..., 1]
    # A label counts however pale or small its place is. Only a label for the whole slide must avoid glass.
    stain, labelled = (np.percentile(green, 98) - green).clip(0), _labelled(sample, extent, green.shape)
    weights = stain if labelled is None else (stain + 1) * labelled
    squares = list(extent.tiles(side_px))
    odds = np.array(
        [weights[PixelBox.covering(box.bounds_um(sample.mpp), look_mpp).slices].mean() for box in squares]
    )
    odds[odds < (LEAST_STAIN_LEVELS if labelled is None else 0)] = 0
    if not odds.any():
        return []
    chosen = random.choice(len(squares), min(most, int(np.count_nonzero(odds))), False, odds / odds.sum())
    return [replace(sample, field_px=squares[index].intersection(extent)) for index in sorted(chosen)]


def _labelled(sample: Sample, extent: PixelBox, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
    """Return which share of each pixel of a small picture of the slide has labels, if they are in files."""
    shares = []
    marks = list(read_points(sample)) if sample.points else []
    marks += read_cells(sample).values() if sample.cells else []
    if marks:
        x_px, y_px = np.concatenate(marks).T
        counts = np.histogram2d(y_px, x_px, shape, [(0, extent.height), (0, extent.width)])[0]
        shares.append(counts.clip(0, 1))
    for path, read in ((sample.mask, read_mask), (sample.outlines, read_outlines)):
        if path:
            plane = (read(sample) > 0) * np.uint8(255)
            shares.append(cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA) / 255)
    return np.max(shares, axis=0) if shares else None
