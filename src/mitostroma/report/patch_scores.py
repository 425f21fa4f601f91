"""The heat map and the histogram of a patch classifier's scores, for the report."""

import io
import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from mitostroma.measure.bed import bounding_box
from mitostroma.measure.grid import sample
from mitostroma.measure.patch_score import LEVELS, MAX_SCORE, confidence_score, level_counts
from mitostroma.raster import SparseMap
from mitostroma.report.plots import Plot, Series

MAX_SIDE_PX = 1024
BIN_EDGES = np.linspace(-MAX_SCORE, MAX_SCORE, 25)
STROMA_RGB, NEUTRAL_RGB, EPITHELIUM_RGB = (24, 70, 190), (245, 245, 245), (200, 24, 36)


def score_colors(scores: ArrayLike) -> NDArray[np.uint8]:
    """Return RGB on a last axis: blue for stroma and red for epithelium, as in Fig. 4 of Xu et al. 2016."""
    stops = np.array([STROMA_RGB, NEUTRAL_RGB, EPITHELIUM_RGB])
    channels = [np.interp(np.asarray(scores, float), (-MAX_SCORE, 0, MAX_SCORE), stop) for stop in stops.T]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def heat_map(probability_map: SparseMap) -> Image.Image:
    """Return the analyzed part of a map that is not empty, transparent where nothing was analyzed."""
    box = bounding_box(probability_map.chunks)
    step = math.ceil(max(box.width, box.height) / MAX_SIDE_PX)
    values = sample(probability_map, np.arange(box.x, box.right, step), np.arange(box.y, box.bottom, step))
    palette = np.zeros((256, 4), np.uint8)
    palette[1:, :3], palette[1:, 3] = score_colors(confidence_score(LEVELS)), 255
    image = Image.fromarray(palette[values])
    return image.crop(image.getbbox())


def patch_figures(probability_map: SparseMap) -> tuple[bytes, Plot] | None:
    """Return the heat map as a PNG and the histogram, unless nothing was analyzed."""
    counts = level_counts(probability_map)
    if not counts.any():
        return None
    png = io.BytesIO()
    heat_map(probability_map).save(png, "PNG")
    percents = np.histogram(confidence_score(LEVELS), BIN_EDGES, weights=100 * counts / counts.sum())[0]
    bars = []
    for (low, high), percent in zip(pairwise(BIN_EDGES), percents, strict=True):
        corners = [(low, 0), (low, percent), (high, percent), (high, 0)]
        bars.append(Series("bars", corners, f"#{bytes(score_colors(low)).hex()}"))
    return png.getvalue(), Plot(bars, "Score", "Analyzed area, %", tall_px=110)
