"""The slide's overview, and what the report draws over it. The drawing's unit is the micrometre."""

import math

import cv2
import numpy as np
import shapely

from mitostroma.geometry import PixelBox
from mitostroma.measure.bed import bounding_box
from mitostroma.measure.grid import sample_over
from mitostroma.measure.measurer import Measured
from mitostroma.measure.outlines import rings_of
from mitostroma.raster import SparseMap
from mitostroma.report.colors import PALETTE, encode_png
from mitostroma.results.crops import OVERVIEW_QUALITY, encode_jpeg
from mitostroma.slides import Slide

OPACITY_IN_BED, OPACITY_OUTSIDE = 0.5, 0.17  # of the map, through which the tissue must show
OVERVIEW_PX = 1200
FINEST_OVERVIEW_MPP = 0.8
OVERVIEW_MARGIN = 0.03

Bounds = tuple[float, float, float, float]


def read_overview(slide: Slide, labels: SparseMap) -> tuple[bytes, Bounds]:
    """Return a JPEG of what was analyzed, and its bounds in µm."""
    tissue = [
        PixelBox(box.x + x, box.y + y, width, height)
        for box, chunk in labels.chunks.items()
        for x, y, width, height in [cv2.boundingRect(chunk)]
        if width
    ]
    around = bounding_box(tissue) if tissue else labels.extent
    margin_px = round(OVERVIEW_MARGIN * max(around.width, around.height))
    around = around.grown(margin_px).intersection(labels.extent)
    mpp = max(max(around.width, around.height) * labels.mpp / OVERVIEW_PX, slide.mpp, FINEST_OVERVIEW_MPP)
    box = PixelBox.covering(around.bounds_um(labels.mpp), mpp).intersection(slide.extent(mpp))
    return encode_jpeg(slide.read_marked(box, mpp)[0], quality=OVERVIEW_QUALITY), box.bounds_um(mpp)


class OverviewMarks:
    def __init__(self, shown: Measured, bounds_um: Bounds) -> None:
        labels = shown.findings.labels
        left, top, right, bottom = bounds_um
        mpp = max(max(right - left, bottom - top) / OVERVIEW_PX, labels.mpp / 4)
        shapes: dict[str, shapely.Geometry] = {}
        for region in shown.layout.lesions:
            title = region.kind.title
            shapes[title] = region.shape_um.simplify(mpp) | shapes.get(title, shapely.Polygon())
        inner_um = shapely.box(*bounds_um).buffer(-mpp)
        if shown.bed.area_mm2 and shown.bed.envelope_um.boundary.intersects(inner_um):
            shapes["Tumor bed"] = shown.bed.envelope_um.simplify(mpp)
        if shown.field:
            shapes["Stroma field"] = shown.field.shape_um
        if shown.chosen and shown.chosen.circle:
            shapes["Hot spot"] = shown.chosen.circle.shape_um
        size_px = math.ceil((right - left) / mpp), math.ceil((bottom - top) / mpp)
        classes, in_bed = (sample_over(each, bounds_um, size_px) for each in (labels, shown.bed.labels))
        palette = np.vstack([PALETTE * (1, 1, 1, opacity) for opacity in (OPACITY_OUTSIDE, OPACITY_IN_BED)])
        entries = classes + np.uint8(len(PALETTE)) * (in_bed > 0)
        self.class_map_png = encode_png(entries, palette.astype(np.uint8))
        self.rings_um = {name: rings_of(shape) for name, shape in shapes.items()}
        self.mitoses_um = shown.mitoses.points_um[shown.mitoses.counted]
        self.scale_bar_um = _round_length((right - left) / 4)


def _round_length(at_most_um: float) -> float:
    decade = 10.0 ** math.floor(math.log10(at_most_um))
    return max(step * decade for step in (1, 2, 5) if step * decade <= at_most_um * 1.001)
