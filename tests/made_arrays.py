"""Generated microarrays. They test geometry, never accuracy."""

from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from mitostroma.geometry import PixelBox
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.survey.mask import Survey

PITCH_UM, DIAMETER_UM = 800, 600
SLIDE = SimpleNamespace(path=Path("tma.svs"), mpp=0.5)  # all that placing asks of a slide


def centres_um(places, *, degrees=0, shear=0, bend=0, jitter=0, seed=0):
    """Return where each (column, row) lies. `bend` is how many pitches the ends of a row sag."""
    x, y = np.array(list(places), float).T
    x, y = x - (x.min() + x.max()) / 2, y - (y.min() + y.max()) / 2
    points = x + shear * y + 1j * (y + bend * (x / (x.max() or 1)) ** 2)
    points += np.random.default_rng(seed).uniform(-jitter, jitter, (len(x), 2)) @ [1, 1j]
    points = points * np.exp(1j * np.radians(degrees)) * PITCH_UM
    points = np.column_stack([points.real, points.imag])
    return dict(zip(places, points - points.min(axis=0) + PITCH_UM, strict=True))


def discs(centres, *, mpp=LABEL_MPP, diameter_um=DIAMETER_UM):
    """Return a mask with a core at each centre."""
    centres = np.array(list(centres))
    is_tissue = np.zeros(((centres.max(axis=0) + PITCH_UM) / mpp).astype(int)[::-1], np.uint8)
    for centre in centres:
        cv2.circle(is_tissue, np.round(centre / mpp).astype(int), round(diameter_um / 2 / mpp), 1, -1)
    return is_tissue


def surveyed(is_tissue):
    ground = SparseMap(LABEL_MPP, PixelBox(0, 0, *is_tissue.shape[::-1]))
    ground.write(ground.extent, is_tissue)
    return Survey(ground, SparseMap(LABEL_MPP, ground.extent))


def grid(columns, rows):
    return [(column, row) for row in range(rows) for column in range(columns)]


def name(place):
    return f"{chr(ord('A') + place[1])}-{place[0] + 1}"


def write_map(path, cases):
    """Write a grid without headings from a case for each (column, row)."""
    columns, rows = np.max(list(cases), axis=0) + 1
    path.write_text(
        "".join(",".join(cases.get((x, y), "") for x in range(columns)) + "\n" for y in range(rows))
    )
    return path
