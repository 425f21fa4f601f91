"""What each kind of label says about each pixel, and the loss that holds a network to it."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional

from mitostroma.classes import Cell, Tissue
from mitostroma.datasets import MITOSIS, NO_EPITHELIUM, TISSUE_OF_LABEL, Sample
from mitostroma.datasets.loading import read_cells, read_mask, read_outlines, read_points, resize_labels
from mitostroma.geometry import Rgb
from mitostroma.training.store import Pixels

# Targets are bytes. The first planes are each `Tissue` class's share, and that of "any but epithelium".
# Then come the peaks of each `Cell` class, and whether all nuclei there are marked.
NOT_EPITHELIUM = len(Tissue)  # as a label, beside the `Tissue` values
MAP_PLANES = NOT_EPITHELIUM
ONE_HOT = 255 * np.eye(1 + MAP_PLANES, dtype=np.uint8)[:, 1:]

PEAK_SIGMA_UM = 1.8
MITOSIS_RADIUS_UM = 15  # around a mitosis, taken as epithelium
NUCLEUS_RADIUS_UM = 6  # around a marked nucleus, taken as the tissue of its class
CYTOPLASM_RADIUS_UM = 18  # no epithelium lies further from an epithelial nucleus
EMPTY_FROM_UM = 22  # a clear space this wide is a fat cell, a lumen or glass

LEAST_LABELLED = 0.04  # of a crop: sparser labels are weighted up no further
SMOOTHING = 0.02
# Lymphocytes lie in nests and tumor cells in stroma. Added to a probability, this caps what they cost.
STRAY_CELLS = 0.05
CENTRE_WEIGHT, CLASS_WEIGHT, IMPLIED_CLASS_WEIGHT = 5, 0.8, 0.25  # against the map's loss
KEPT_WEIGHT = 1.0  # of the squared change in the logits of cells that nobody marked


def read_labels(sample: Sample, shape: tuple[int, ...], mpp: float) -> Pixels:
    """Return a `Tissue` value or NOT_EPITHELIUM for each pixel of the image at `shape` and `mpp`."""
    height, width = shape[:2]
    if sample.mask:
        return resize_labels(read_mask(sample), shape)
    if sample.cells:
        return _around_nuclei(_distances_um(sample, shape, mpp))
    if sample.label == NO_EPITHELIUM:
        is_meant = read_outlines(sample) if sample.outlines else np.ones((1, 1), bool)
        return resize_labels(is_meant * NOT_EPITHELIUM, shape)
    labels = np.full((height, width), TISSUE_OF_LABEL.get(sample.label or "", Tissue.NONE), np.uint8)
    centres_px = read_points(sample)[0] * sample.mpp / mpp if sample.points else np.zeros((0, 2))
    for x, y in [(width / 2, height / 2)] if sample.label == MITOSIS else centres_px:
        cv2.circle(labels, (int(x), int(y)), round(MITOSIS_RADIUS_UM / mpp), Tissue.EPITHELIUM, cv2.FILLED)
    return labels


def read_peaks(sample: Sample, shape: tuple[int, ...], mpp: float) -> Pixels:
    """Return the cells' planes of the targets."""
    distances_um = _distances_um(sample, shape, mpp)
    is_nearest = distances_um == distances_um.min(axis=2, keepdims=True)
    peaks = is_nearest * np.exp(-0.5 * (distances_um / PEAK_SIGMA_UM) ** 2)
    return np.rint(255 * np.dstack([peaks, np.ones(shape[:2])])).astype(np.uint8)


def find_empty(rgb: Rgb, mpp: float) -> NDArray[np.bool_]:
    darkest = np.minimum.reduce(cv2.split(rgb))
    clear = darkest > max(np.percentile(darkest[::4, ::4], 99.5) - 20, 200)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(EMPTY_FROM_UM / mpp) | 1,) * 2)
    return np.asarray(cv2.morphologyEx(clear.astype(np.uint8), cv2.MORPH_OPEN, disc), bool)


def _distances_um(sample: Sample, shape: tuple[int, ...], mpp: float) -> NDArray[np.float64]:
    """Return how far each pixel's centre lies from the nearest nucleus of each class."""
    centres_um = (np.indices(shape[:2])[::-1].transpose(1, 2, 0) + 0.5) * mpp
    trees = (KDTree(points_px * sample.mpp) for points_px in read_cells(sample).values())
    return np.dstack(
        [tree.query(centres_um, distance_upper_bound=2 * CYTOPLASM_RADIUS_UM)[0] for tree in trees]
    )


def _around_nuclei(distances_um: NDArray[np.float64]) -> Pixels:
    """Other cells close to an epithelial one may lie inside its nest, and so say nothing."""
    epithelial_um = distances_um[..., Cell.EPITHELIAL - 1]
    other_um = np.delete(distances_um, Cell.EPITHELIAL - 1, axis=2).min(axis=2)
    cases = (
        (epithelial_um < NUCLEUS_RADIUS_UM) & (epithelial_um < other_um),
        (other_um < NUCLEUS_RADIUS_UM) & (epithelial_um > 2 * NUCLEUS_RADIUS_UM),
        epithelial_um > CYTOPLASM_RADIUS_UM,
    )
    return np.select(cases, [Tissue.EPITHELIUM, Tissue.STROMA, NOT_EPITHELIUM]).astype(np.uint8)


def tissue_loss(
    logits: tuple[Tensor, Tensor], planes: Tensor, rgb: Tensor, *, with_cells: bool, start: nn.Module | None
) -> Tensor:
    """`start` is the network whose cells are to be kept, where the labels mark none.

    It sees the very same crops. Stored guesses alone would let the classes drift to the lab's usual ones.
    """
    targets, (of_map, of_cells) = planes / 255, (each.float() for each in logits)
    loss = map_loss(of_map, targets)
    if start:
        targets[:, MAP_PLANES:] = 0
        with torch.no_grad():
            kept = start(rgb)[1].float()
        loss += KEPT_WEIGHT * functional.mse_loss(of_cells, kept)
    return loss + cell_loss(of_cells, targets) if with_cells else loss


def cell_loss(cell_logits: Tensor, targets: Tensor) -> Tensor:
    """`targets` are in 0–1, at the size of the logits."""
    tissue, peaks, is_marked = targets[:, :MAP_PLANES], targets[:, MAP_PLANES:-1], targets[:, -1]
    centres, classes = cell_logits[:, 0], cell_logits[:, 1:].log_softmax(dim=1)
    missed = functional.binary_cross_entropy_with_logits(
        centres, peaks.sum(dim=1).clamp(max=1), reduction="none"
    )
    # Where nobody marked the nuclei, the tissue around one still tells whether it is epithelial.
    epithelial, found = classes[:, 0].exp(), centres.detach().sigmoid() * (1 - is_marked)
    implied = tissue[:, 0] * torch.log(epithelial + STRAY_CELLS)
    implied += tissue[:, 1:].sum(dim=1) * torch.log(1 - epithelial + STRAY_CELLS)
    return (
        CENTRE_WEIGHT * (missed * is_marked).sum() / is_marked.sum().clamp(min=is_marked[0].numel())
        - CLASS_WEIGHT * (peaks * classes).sum() / peaks.sum().clamp(min=100)
        - IMPLIED_CLASS_WEIGHT * (found * implied).sum() / (found.sum() + peaks.sum()).clamp(min=100)
    )


def map_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, in which sparse labels count for more than their area: they mark the hard cases."""
    targets = functional.adaptive_avg_pool2d(targets[:, :MAP_PLANES], logits.shape[-1])
    logs = logits.log_softmax(dim=1)
    logs = torch.cat([logs, logs[:, 1:].logsumexp(dim=1, keepdim=True)], dim=1)
    labelled = targets.sum(dim=1, keepdim=True)
    weights = labelled.mean(dim=(2, 3), keepdim=True).clamp(min=LEAST_LABELLED) ** -0.5
    smoothed = (1 - SMOOTHING) * targets + SMOOTHING * labelled / targets.shape[1]
    return -(weights * smoothed * logs).sum() / (weights * labelled).sum().clamp(min=1)
