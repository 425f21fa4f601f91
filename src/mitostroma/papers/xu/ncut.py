"""Normalized-cut superpixels, after Ren and Malik and Mori.

Nearby pixels are tied the more weakly, the stronger the contour between them. The leading generalized
eigenvectors of that graph are discretized into large segments, and k-means splits those into superpixels.
"""

from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage, sparse
from scipy.cluster.vq import kmeans, vq
from scipy.sparse.linalg import LinearOperator, eigsh, splu
from skimage.measure import label

from mitostroma.geometry import Rgb

NODES_PER_SUPERPIXEL = 50  # the graph is solved on an image reduced to this, which keeps it to seconds
SUPERPIXELS_PER_SEGMENT = 6.25  # 40 eigenvectors for 250 superpixels
MAX_EIGENVECTORS = 100
RADIUS = 2.3  # in nodes
SMOOTHING = 0.4  # σ in nodes
COLOR_WEIGHT = 0.04  # in k-means, 25 Lab units count like the side of a superpixel
CONTOUR_SCALE = 6.0  # a contour this strong, in Lab units per node, cuts a tie to 1/e
WEAKEST_TIE = 1e-3  # keeps specks from taking an eigenvector each


def ncut_superpixels(rgb: Rgb, count: int) -> NDArray[np.integer]:
    """Return about `count` connected superpixels, as labels of a reduced image."""
    scale = min(np.sqrt(count * NODES_PER_SUPERPIXEL / rgb[..., 0].size), 1)
    width, height = (max(round(side * scale), 3) for side in rgb.shape[1::-1])
    small = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    lab = ndimage.gaussian_filter(cv2.cvtColor(small, cv2.COLOR_RGB2Lab), SMOOTHING, axes=(0, 1))
    segment_count = int(np.clip(round(count / SUPERPIXELS_PER_SEGMENT), 2, MAX_EIGENVECTORS))
    vectors = eigenvectors(affinities(lab), segment_count)
    embedding = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    area = width * height / count
    segments = _connected(discretize(embedding).reshape(height, width), area / 4)
    looks = np.hstack([embedding, COLOR_WEIGHT * lab.reshape(-1, 3)])
    return _connected(_split(segments, looks, area), area / 4)


def affinities(lab: NDArray[np.float32]) -> sparse.csr_array:
    """Tie each pixel to those within `RADIUS`, by the largest step in color on the line between the two."""
    height, width = lab.shape[:2]
    nodes, reach = np.arange(height * width).reshape(height, width), int(RADIUS)
    firsts, seconds, strengths = [], [], []
    for down, across in product(range(reach + 1), range(-reach, reach + 1)):
        if (down, across) <= (0, 0) or np.hypot(down, across) > RADIUS:
            continue
        first = nodes[: height - down, max(-across, 0) : width - max(across, 0)].ravel()
        line = np.linspace((0, 0), (down, across), max(down, abs(across)) + 1).round().astype(int)
        steps = line @ (width, 1)
        colors = lab.reshape(-1, 3)[first + steps[:, None]]
        strengths.append(np.linalg.norm(np.diff(colors, axis=0), axis=2).max(axis=0))
        firsts.append(first)
        seconds.append(first + steps[-1])
    weights = np.exp(-np.concatenate(strengths).astype(float) / CONTOUR_SCALE) + WEAKEST_TIE
    ends = np.concatenate(firsts), np.concatenate(seconds)
    one_way = sparse.coo_array((weights, ends), (nodes.size, nodes.size))
    return (one_way + one_way.T).tocsr()


def eigenvectors(ties: sparse.csr_array, count: int) -> NDArray[np.float64]:
    """Return, as columns, the solutions of (D − W) y = λ D y with the `count` smallest λ."""
    root_degree = np.sqrt(ties.sum(axis=1))
    # The smallest λ lie close together. They are the well-parted largest of the inverse, once it is shifted
    # to exist. That matrix is positive definite, so it is factored without pivoting, with far less fill-in.
    shifted = (sparse.diags_array((1 + 1e-5) * root_degree**2) - ties).tocsc()
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(ties.shape, lambda z: root_degree * factors.solve(root_degree * z), dtype=float)
    start = np.random.default_rng(0).normal(size=len(root_degree))
    return np.asarray(eigsh(inverse, count, v0=start, tol=1e-3)[1] / root_degree[:, None])


def discretize(embedding: NDArray[np.float64]) -> NDArray[np.int64]:
    """Rotate unit rows to lie as near the axes as they can, and return each one's axis (Yu and Shi)."""
    count = embedding.shape[1]
    sample = embedding[:: max(len(embedding) // (25 * count), 1)]
    rotation = sample[linalg.qr(sample.T, mode="r", pivoting=True)[1][:count]].T  # the most unlike rows
    for _ in range(10):
        axes = (embedding @ rotation).argmax(axis=1)
        members = sparse.coo_array((np.ones(len(axes)), (np.arange(len(axes)), axes)), embedding.shape)
        rotation = linalg.polar((members.T @ embedding).T)[0]
    return axes


def _split(segments: NDArray[np.integer], looks: NDArray[np.float64], area: float) -> NDArray[np.int64]:
    """Split each segment into parts of about `area`, by its nodes' looks and their places in the image."""
    places = np.indices(segments.shape).reshape(2, -1).T / np.sqrt(area)
    points = np.hstack([looks, places])
    parts, used = np.zeros(segments.size, np.int64), 0
    for (members,) in ndimage.value_indices(segments.ravel()).values():
        count = max(round(len(members) / area), 1)
        starts = points[np.random.default_rng(0).choice(members, count, replace=False)]
        parts[members] = used + vq(points[members], kmeans(points[members], starts, thresh=1e-3)[0])[0]
        used += count
    return parts.reshape(segments.shape)


def _connected(labels: NDArray[np.integer], min_area: float) -> NDArray[np.integer]:
    """Number the connected pieces, and give the pixels of small ones to the nearest large one."""
    pieces = label(labels + 1, connectivity=1)
    areas = np.bincount(pieces.ravel())
    small = areas[pieces] < min(min_area, areas.max())
    nearest = ndimage.distance_transform_edt(small, return_distances=False, return_indices=True)
    return np.asarray(pieces[tuple(nearest)])
