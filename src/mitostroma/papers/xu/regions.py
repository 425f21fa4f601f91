"""Cutting an image into regions, and getting from regions to pixels and back."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage.segmentation import slic

from mitostroma.geometry import Rgb
from mitostroma.papers.xu.design import Design, Overlap
from mitostroma.papers.xu.ncut import ncut_superpixels

SLIC_REDUCTION = 4
SLIC_COMPACTNESS = 20


@dataclass(frozen=True)
class Regions:
    """Regions may overlap. A cell is a set of pixels that all lie in the same regions."""

    boxes_px: NDArray[np.int64]  # (regions, 4): left, top, right, bottom; windows reach beyond the image
    cell_of_pixel: NDArray[np.int32]  # (rows, columns)
    regions_of_cell: NDArray[np.int64]  # (cells, as many as overlap)

    def paint(self, probabilities: NDArray[np.float32], overlap: Overlap) -> NDArray[np.float32]:
        """Turn a probability for each region into one for each pixel."""
        votes = probabilities[self.regions_of_cell]
        if overlap == "mean":
            of_cell = votes.mean(axis=1)
        else:
            of_cell = votes[np.arange(len(votes)), np.abs(votes - 0.5).argmax(axis=1)]
        return of_cell[self.cell_of_pixel]

    def count(self, values: NDArray[np.uint8], kinds: int) -> NDArray[np.int64]:
        """Return (regions, kinds): how many of a region's pixels have each value below `kinds`."""
        keys = (self.cell_of_pixel * kinds + values).ravel()
        in_cell = np.bincount(keys, minlength=len(self.regions_of_cell) * kinds).reshape(-1, 1, kinds)
        counts = np.zeros((len(self.boxes_px), kinds), np.int64)
        np.add.at(counts, self.regions_of_cell, in_cell)
        return counts


def find_regions(rgb: Rgb, design: Design) -> Regions:
    height, width = rgb.shape[:2]
    if design.regions == "sw":
        return sliding_windows(width, height, design.size_px, design.step_px)
    count = round(height * width / design.size_px**2)
    if count < 2 or min(height, width) < design.size_px / 2:  # a sliver at a slide's edge
        return sliding_windows(width, height, design.size_px, design.size_px)
    coarse = (slic_superpixels if design.regions == "slic" else ncut_superpixels)(rgb, count)
    numbered = np.unique(coarse, return_inverse=True)[1].astype(np.int32)
    labels = cv2.resize(numbered, (width, height), interpolation=cv2.INTER_NEAREST_EXACT).astype(np.int32)
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(labels + 1)]
    return Regions(np.array(boxes), labels, np.arange(len(boxes))[:, None])


def sliding_windows(width: int, height: int, size_px: int, step_px: int) -> Regions:
    """Return every window of the grid that touches the image, so that its edge is covered like its middle."""
    depth = size_px // step_px
    columns, rows = (np.arange(side, dtype=np.int32) // step_px for side in (width, height))
    left, top = np.meshgrid(*(np.arange(1 - depth, cells[-1] + 1) * step_px for cells in (columns, rows)))
    boxes = np.stack([left, top, left + size_px, top + size_px], axis=-1).reshape(-1, 4)
    covering = sliding_window_view(np.arange(left.size).reshape(left.shape), (depth, depth))
    return Regions(boxes, rows[:, None] * covering.shape[1] + columns, covering.reshape(-1, depth**2))


def slic_superpixels(rgb: Rgb, count: int) -> NDArray[np.integer]:
    """Return SLIC labels (Achanta et al.) at reduced size, where they follow tissue rather than nuclei."""
    size = [-(-side // SLIC_REDUCTION) for side in rgb.shape[1::-1]]
    small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    # Lab is made here: scikit-image would first stretch each image's range, and so the contrast of glass.
    lab = cv2.cvtColor(small.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    compactness = SLIC_COMPACTNESS / max(float(np.ptp(lab)), 1)
    return np.asarray(slic(lab, count, compactness=compactness, sigma=1.5, convert2lab=False))


def sub_images(rgb: Rgb, boxes_px: NDArray[np.int64], side_px: int) -> NDArray[np.uint8]:
    """Return (count, side, side, 3): each box resized bicubically, mirrored where it leaves the image."""
    images = np.empty((len(boxes_px), side_px, side_px, 3), np.uint8)
    beyond = np.hstack([-boxes_px[:, :2], boxes_px[:, 2:] - rgb.shape[1::-1]])
    pad_px = int(beyond.max(initial=0))
    padded = Image.fromarray(cv2.copyMakeBorder(rgb, pad_px, pad_px, pad_px, pad_px, cv2.BORDER_REFLECT))
    for image, box in zip(images, (boxes_px + pad_px).tolist(), strict=True):
        image[:] = np.asarray(padded.crop(box).resize((side_px, side_px), Image.Resampling.BICUBIC))
    return images
