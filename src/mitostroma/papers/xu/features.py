"""The features of sub-images. Each function takes (count, side, side, 3) bytes and gives a row per image.

OpenCV sees a batch as one tall image, and the rows where a filter mixes two images are cut away.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.models.dense import channels_first
from mitostroma.models.graph import Graph
from mitostroma.papers.xu.design import LBP_RINGS, VARIANCE_BINS, Design

Images = NDArray[np.uint8]
Features = NDArray[np.float32]

BATCH_PX = 100_000  # fits the processor's cache
COARSENESS_SIDES_PX = (2, 4, 8, 16)
ANGLE_BINS = 12
LINE_DISTANCE_PX = 4


def describe(images: Images, design: Design, network: Graph | None) -> Features:
    """Return the network's features or, without one, the handcrafted ones that `design` names."""

    def of_batch(batch: Images) -> Features:
        batch = without_color(batch) if design.grey else batch
        if network:
            return network(channels_first(batch))
        if design.features == "lbp":
            return lbp_features(batch, design.variance_edges)
        return color_features(batch) if design.features == "color" else perception_features(batch)

    size = max(BATCH_PX // images.shape[1] ** 2, 1)
    return np.concatenate([of_batch(images[start : start + size]) for start in range(0, len(images), size)])


def without_color(images: Images) -> Images:
    return np.repeat(_grey(images)[..., None], 3, axis=-1)


def color_features(images: Images) -> Features:
    """The mean and the standard deviation of each channel in RGB, HSV and Lab: 18 values."""
    tall = images.reshape(-1, *images.shape[2:])
    spaces = [tall, cv2.cvtColor(tall, cv2.COLOR_RGB2HSV), cv2.cvtColor(tall, cv2.COLOR_RGB2Lab)]
    channels = np.stack([channel for space in spaces for channel in cv2.split(space)])
    values = channels.reshape(len(channels), len(images), -1).astype(np.float32)
    return np.vstack([values.mean(axis=2), values.std(axis=2)]).T


def lbp_features(images: Images, variance_edges: Sequence[Sequence[float]]) -> Features:
    """Linder et al. 2012: for two rings, the joint histogram of pattern and local variance: 224 values."""
    histograms = []
    for (neighbours, radius), edges in zip(LBP_RINGS, variance_edges, strict=True):
        patterns, variances = local_binary_patterns(images, neighbours, radius)
        bins = patterns * np.uint8(VARIANCE_BINS)
        for edge in edges:
            bins += variances > edge
        histograms.append(_row_counts(bins, (neighbours + 2) * VARIANCE_BINS) / bins[0].size)
    # Square roots, so that the Gaussian kernel compares histograms by their Hellinger distance.
    return np.sqrt(np.hstack(histograms), dtype=np.float32)


def variance_edges(images: Images) -> list[list[float]]:
    """Return, for each ring, the edges of bins that share the training pixels equally."""
    levels = np.arange(1, VARIANCE_BINS) / VARIANCE_BINS
    return [np.quantile(local_binary_patterns(images, *ring)[1], levels).tolist() for ring in LBP_RINGS]


def local_binary_patterns(images: Images, neighbours: int, radius: int) -> tuple[Images, Features]:
    """Return Ojala's rotation-invariant uniform pattern, and the ring's variance, where the ring fits."""
    grey = _grey(images).astype(np.float32)
    tall = grey.reshape(-1, grey.shape[2])
    offsets = np.arange(-radius, radius + 1)
    total, squares, brighter = np.zeros_like(tall), np.zeros_like(tall), []
    for angle in np.arange(neighbours) * 2 * np.pi / neighbours:
        down, across = np.round(radius * np.array([np.sin(angle), np.cos(angle)]), 5)
        bilinear = np.outer((1 - abs(offsets - down)).clip(0), (1 - abs(offsets - across)).clip(0))
        difference = cv2.filter2D(tall, -1, bilinear) - tall
        brighter.append(difference > -1e-3)  # a tie counts as brighter, whatever the rounding
        total += difference
        squares += difference * difference
    bits = np.array(brighter)
    uniform = (bits != np.roll(bits, 1, axis=0)).sum(axis=0, dtype=np.uint8) <= 2
    patterns = np.where(uniform, bits.sum(axis=0, dtype=np.uint8), np.uint8(neighbours + 1))
    variances = np.asarray(squares / neighbours - (total / neighbours) ** 2, np.float32)
    inner = np.s_[:, radius:-radius, radius:-radius]
    return patterns.reshape(grey.shape)[inner], variances.reshape(grey.shape)[inner]


def perception_features(images: Images) -> Features:
    """Bianconi et al.: coarseness, contrast, directionality, line-likeness and roughness."""
    grey: Features = np.divide(_grey(images), 255, dtype=np.float32)
    squares = (grey - grey.mean(axis=(1, 2), keepdims=True)) ** 2
    variance = squares.mean(axis=(1, 2))
    kurtosis = ((squares**2).mean(axis=(1, 2)) / (variance**2).clip(1e-20)).clip(1)
    roughness = 2 * np.sqrt(variance)
    columns = [_coarseness(grey), roughness / kurtosis**0.25, *_directions(grey), roughness]
    return np.stack(columns, axis=1, dtype=np.float32)


def _coarseness(grey: Features) -> Features:
    """The mean side of the box that differs most from its neighbour, as a share of the largest box."""
    side, pad = grey.shape[1], COARSENESS_SIDES_PX[-1]
    padded = np.pad(grey, ((0, 0), (pad, pad), (pad, pad)), "symmetric")
    largest, best_px = np.full_like(grey, -1), np.zeros_like(grey)
    for box_px in COARSENESS_SIDES_PX:
        means = cv2.blur(padded.reshape(-1, padded.shape[2]), (box_px, box_px)).reshape(padded.shape)
        before, here, after = (
            slice(pad + shift, pad + shift + side) for shift in (-box_px // 2, 0, box_px // 2)
        )
        across = np.abs(means[:, here, after] - means[:, here, before])
        difference = np.maximum(across, np.abs(means[:, after, here] - means[:, before, here]))
        np.maximum(best_px, (difference > largest + 1e-5) * np.float32(box_px), out=best_px)
        np.maximum(largest, difference, out=largest)
    return best_px.mean(axis=(1, 2)) / pad


def _directions(grey: Features) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return how unevenly edges are oriented, and how well an edge keeps its angle along its own course."""
    tall = grey.reshape(-1, grey.shape[2])
    across, down = (
        cv2.Sobel(tall, -1, *order).reshape(grey.shape)[:, 1:-1, 1:-1] for order in ((1, 0), (0, 1))
    )
    bins = (np.rint(np.arctan2(down, across) * (ANGLE_BINS / np.pi)) % ANGLE_BINS).astype(np.uint8)
    bins[np.abs(across) + np.abs(down) < 1e-3] = ANGLE_BINS  # flat: no angle
    counts = _row_counts(bins, ANGLE_BINS + 1)[:, :-1] + 1e-9
    shares = counts / counts.sum(axis=1, keepdims=True)
    directionality = np.linalg.norm(shares - 1 / ANGLE_BINS, axis=1) / np.sqrt(1 - 1 / ANGLE_BINS)

    angles = np.arange(ANGLE_BINS + 1) * np.pi / ANGLE_BINS
    along = np.rint(LINE_DISTANCE_PX * np.stack([np.cos(angles), -np.sin(angles)], axis=1)).astype(int)
    inner = np.s_[:, LINE_DISTANCE_PX:-LINE_DISTANCE_PX, LINE_DISTANCE_PX:-LINE_DISTANCE_PX]
    places = np.arange(bins.size).reshape(bins.shape)[inner] + (along @ (bins.shape[2], 1))[bins[inner]]
    pairs = _row_counts(bins[inner] * np.uint8(len(angles)) + bins.ravel()[places], len(angles) ** 2)
    pairs = pairs.reshape(-1, len(angles), len(angles))[:, :-1, :-1]
    alike = np.abs(np.cos(angles[:-1, None] - angles[:-1]))
    return directionality, (pairs * alike).sum(axis=(1, 2)) / pairs.sum(axis=(1, 2)).clip(1)


def _grey(images: Images) -> Images:
    tall = cv2.cvtColor(images.reshape(-1, *images.shape[-2:]), cv2.COLOR_RGB2GRAY)
    return np.asarray(tall, np.uint8).reshape(*images.shape[:-1])


def _row_counts(bins: Images, count: int) -> NDArray[np.int64]:
    """Return a histogram for each image."""
    keys = bins.reshape(len(bins), -1) + count * np.arange(len(bins))[:, None]
    return np.bincount(keys.ravel(), minlength=count * len(bins)).reshape(-1, count)
