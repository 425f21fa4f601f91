"""The heat map and the histogram of a patch classifier's scores, for the report."""

import base64
import io
from functools import reduce

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from mitostroma.geometry import PixelBox
from mitostroma.measure.patch_score import LEVELS, MAX_SCORE, confidence_score, level_counts
from mitostroma.raster import CHUNK_PX, SparseMap

MAX_SIDE_PX = 1024
BIN_EDGES = np.linspace(-MAX_SCORE, MAX_SCORE, 25)
STROMA_RGB, NEUTRAL_RGB, EPITHELIUM_RGB = (24, 70, 190), (245, 245, 245), (200, 24, 36)

SECTION = Markup("""<section id="patch-scores">
<h2>Patch scores</h2>
<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:end">
<figure style="margin:0;flex:1 1 16em;max-width:26em">
<img alt="Heat map of the score" src="data:image/png;base64,{heat_map}"
 style="width:100%;object-fit:contain;image-rendering:pixelated">
<figcaption>Heat map: red is epithelium (3), blue is stroma (−3), blank was not analyzed.</figcaption>
</figure>
<figure style="margin:0;flex:1 1 16em;max-width:26em">
<svg role="img" aria-label="Histogram of the score" viewBox="-44 -10 300 150" font-size="10"
 fill="currentColor">{histogram}</svg>
<figcaption>Histogram: the share of the analyzed area at each score. A score is three times the probability
of the likelier class, so none lies between −1.5 and 1.5.</figcaption>
</figure>
</div>
</section>""")


def score_colors(scores: ArrayLike) -> NDArray[np.uint8]:
    """Return RGB on a last axis: blue for stroma and red for epithelium, as in Fig. 4 of Xu et al. 2016."""
    stops = np.array([STROMA_RGB, NEUTRAL_RGB, EPITHELIUM_RGB])
    channels = [np.interp(np.asarray(scores, float), (-MAX_SCORE, 0, MAX_SCORE), stop) for stop in stops.T]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def heat_map(probability_map: SparseMap) -> Image.Image:
    """Return the analyzed part of a map that is not empty, transparent where nothing was analyzed."""
    box = reduce(_hull, probability_map.chunks)
    step = 1
    while max(box.width, box.height) > MAX_SIDE_PX * step and step < CHUNK_PX:
        step *= 2
    values = np.zeros((box.height // step, box.width // step), np.uint8)
    for tile, chunk in probability_map.chunks.items():
        x, y, side = (tile.x - box.x) // step, (tile.y - box.y) // step, CHUNK_PX // step
        values[y : y + side, x : x + side] = chunk[::step, ::step]
    palette = np.zeros((256, 4), np.uint8)
    palette[1:, :3], palette[1:, 3] = score_colors(confidence_score(LEVELS)), 255
    image = Image.fromarray(palette[values])
    return image.crop(image.getbbox())


def patch_section(probability_map: SparseMap) -> Markup:
    """Return a self-contained HTML section, which is empty if nothing was analyzed."""
    counts = level_counts(probability_map)
    if not counts.any():
        return Markup()
    png = io.BytesIO()
    heat_map(probability_map).save(png, "PNG")
    shares = np.histogram(confidence_score(LEVELS), BIN_EDGES, weights=counts / counts.sum())[0]
    return SECTION.format(heat_map=base64.b64encode(png.getvalue()).decode(), histogram=_histogram(shares))


def _hull(first: PixelBox, second: PixelBox) -> PixelBox:
    x, y = min(first.x, second.x), min(first.y, second.y)
    return PixelBox(x, y, max(first.right, second.right) - x, max(first.bottom, second.bottom) - y)


def _histogram(shares: NDArray[np.floating]) -> Markup:
    """Draw on 240 × 110 units. The strip under the axis is the heat map's legend too."""
    parts = ['<path d="M0 0V110H240" fill="none" stroke="currentColor" stroke-width=".5"/>']
    colors = score_colors((BIN_EDGES[:-1] + BIN_EDGES[1:]) / 2)
    for index, (share, color) in enumerate(zip(shares, colors, strict=True)):
        height, start = 110 * share / shares.max(), f'<rect x="{10 * index}" fill="#{bytes(color).hex()}"'
        parts.append(f'{start} y="112" width="10" height="5"/>')
        if share:
            title = f"<title>{100 * share:.1f} %</title>"
            parts.append(f'{start} y="{110 - height:.1f}" width="9" height="{height:.1f}">{title}</rect>')
    for score in range(-MAX_SCORE, MAX_SCORE + 1):
        label = str(score).replace("-", "−")
        parts.append(f'<text x="{120 + 40 * score}" y="130" text-anchor="middle">{label}</text>')
    for y, share in ((113, 0), (3, shares.max())):
        parts.append(f'<text x="-4" y="{y}" text-anchor="end">{100 * share:.0f} %</text>')
    return Markup("".join(parts))
