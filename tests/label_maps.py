"""Generated label maps and findings with known areas and counts. Lengths are in µm."""

import cv2
import numpy as np

from mitostroma.classes import Cell, Tissue
from mitostroma.geometry import PixelBox
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.points import PointTable
from mitostroma.raster import LABEL_MPP, SparseMap

EPITHELIUM, STROMA, OTHER = int(Tissue.EPITHELIUM), int(Tissue.STROMA), int(Tissue.OTHER)


def canvas(width_um, height_um, fill=0):
    return np.full((round(height_um / LABEL_MPP), round(width_um / LABEL_MPP)), fill, np.uint8)


def paint(labels, left, top, right, bottom, value):
    labels[PixelBox.covering((left, top, right, bottom), LABEL_MPP).slices] = value
    return labels


def sparse(labels):
    extent = PixelBox(0, 0, labels.shape[1], labels.shape[0])
    result = SparseMap(LABEL_MPP, extent)
    result.write(extent, labels)
    return result


def blobs(shape, size_um, seed):
    """Return smooth noise with a mean of 0 and a deviation of 1."""
    cells = np.ceil(np.array(shape) * LABEL_MPP / size_um).astype(int) + 1
    coarse = np.random.default_rng(seed).standard_normal(cells, np.float32)
    noise = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (noise - noise.mean()) / noise.std()


def tumor(width_um, height_um, seed=0, grain_um=120):
    """Return half epithelium and half stroma, with patches of Other and of glass."""
    labels = canvas(width_um, height_um, STROMA)
    labels[blobs(labels.shape, grain_um, seed) > 0] = EPITHELIUM
    gaps = blobs(labels.shape, 300, seed + 1)
    labels[gaps > 1.5], labels[gaps < -1.8] = OTHER, 0
    return labels


def nests(side_um, radii_um, seed, share=0.15):
    """Return stroma with nests of epithelium thrown at random until they cover `share` of it."""
    labels, rng = canvas(side_um, side_um, STROMA), np.random.default_rng(seed)
    while np.mean(labels[::4, ::4] == EPITHELIUM) < share:
        axes = (rng.uniform(*radii_um, 2) / LABEL_MPP).round().astype(int).tolist()
        centre = rng.integers(len(labels), size=2).tolist()
        cv2.ellipse(labels, centre, axes, rng.uniform(0, 180), 0, 360, EPITHELIUM, -1)
    return labels


def cluster(x_um, y_um, count, spacing_um=30):
    """Return `count` points in rows of five, starting at a point."""
    return np.array([(x_um + i % 5 * spacing_um, y_um + i // 5 * spacing_um) for i in range(count)], float)


def cells_of(**points_um):
    """Return a table of nuclei. Each keyword is a class, with its points."""
    classes = np.repeat(
        [Cell[name.upper()] for name in points_um], [len(some) for some in points_um.values()]
    )
    every_um = np.vstack(list(points_um.values())).astype(np.float32)
    return PointTable(every_um, np.ones(len(every_um), np.float32), None, classes=classes.astype(np.uint8))


def lattice(left, top, right, bottom, step_um=20):
    """Return a point in the middle of each square of a rectangle."""
    return np.mgrid[left:right:step_um, top:bottom:step_um].reshape(2, -1).T + step_um / 2


def findings_of(labels, points_um=(), scores=0.9, false_per_mm2=0, **others):
    points_um = np.reshape(np.asarray(points_um, float), (-1, 2))
    scores = np.broadcast_to(np.float32(scores), len(points_um)).copy()
    errors = DetectorErrors.stated(false_per_mm2)
    return Findings(sparse(labels), Candidates(points_um, scores, None, 0.5, errors), **others)


def inflamed(**others):
    """Return 2 mm² of stroma between two bands of tumor of 1 mm², with 10 mitoses and 10,000 tumor cells.

    The stroma's upper half holds 2,500 lymphocytes, and its lower half as many stromal cells.
    """
    labels = paint(canvas(2000, 2000, EPITHELIUM), 500, 0, 1500, 2000, STROMA)
    bands = np.vstack([lattice(0, 0, 500, 2000), lattice(1500, 0, 2000, 2000)])
    cells = cells_of(
        epithelial=np.vstack([bands, bands + 7]),
        lymphocyte=lattice(500, 0, 1500, 1000),
        stromal=lattice(500, 1000, 1500, 2000),
    )
    return findings_of(labels, cluster(100, 100, 10), **{"cells": cells} | others)
