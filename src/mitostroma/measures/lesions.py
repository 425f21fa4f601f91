"""From the lesion model's probabilities to regions that are not invasive, and to the epithelium that is.

Dropping real carcinoma is the worse error, so what the model is unsure of, or has not judged, is invasive.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Lesion, Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measures.bed import area_mm2, bounding_box, distance_from
from mitostroma.measures.outlines import Stencil, polygons_of, trace
from mitostroma.raster import CHUNK_PX, SparseMap

CELL_PX = 8  # regions are drawn on cells of 8 × 8 label pixels
SMALLEST_IMAGE_UM = 300.0  # a narrower one cannot show whether a nest is a duct
POOLING_UM = 100.0  # σ of the Gaussian over which epithelium votes
OWN_STROMA_UM = 100.0  # around a region's epithelium
MIN_REGION_EPITHELIUM_MM2 = 0.001  # about one small duct
MIN_FOCUS_EPITHELIUM_MM2 = 0.05  # a carcinoma of 0.5 mm that is a quarter epithelium
FOCUS_FROM = 0.25  # probability of invasive. Normal tissue all round draws a small carcinoma's down.
LEVELS = 254  # a byte is 1 + 254 · probability, or 0 where nothing was judged

Probabilities = Mapping[Lesion, SparseMap]
Cells = NDArray[np.float32]


@dataclass(frozen=True)
class LesionRegion:
    kind: Lesion
    shape_um: shapely.Geometry


def find_lesion_regions(
    labels: SparseMap, probabilities: Probabilities, *, threshold: float
) -> list[LesionRegion]:
    """Return the in-situ and benign regions: where the two together have a probability of `threshold`."""
    if not (labels.chunks and _can_judge(labels, probabilities)):
        return []
    box, epithelium, in_situ, benign = _votes(labels, probabilities)
    cell_um = CELL_PX * labels.mpp
    pooling, reach = POOLING_UM / cell_um, OWN_STROMA_UM / cell_um
    is_sure = _pooled(in_situ + benign, pooling) >= threshold * _pooled(epithelium, pooling)
    # Grown twice as far and shrunk again, which joins a lobule's acini and rounds the border.
    is_own = distance_from(distance_from(is_sure & (epithelium > 0)) > 2 * reach) > reach
    kinds = np.where(_pooled(in_situ - benign, 2 * pooling) > 0, Lesion.IN_SITU, Lesion.BENIGN)
    kinds = (kinds * (is_sure & is_own)).astype(np.uint8)
    for kind in (Lesion.IN_SITU, Lesion.BENIGN):
        parts, amounts = _parts(kinds == kind, epithelium)
        is_speck = amounts * cell_um**2 < MIN_REGION_EPITHELIUM_MM2 * UM2_PER_MM2
        kinds[is_speck[parts] & (parts > 0)] = Lesion.NONE
    image_um = shapely.box(*labels.extent.bounds_um(labels.mpp))
    return [
        LesionRegion(Lesion(kind), part)
        for shape_um, kind in zip(*trace(kinds, box, cell_um), strict=True)
        if kind
        for part in polygons_of(shape_um & image_um).geoms
        if not part.is_empty
    ]


def invasive_epithelium(
    labels: SparseMap,
    probabilities: Probabilities,
    *,
    threshold: float,
    left_out_um: shapely.Geometry,
) -> SparseMap:
    """Return the epithelium that the automatic bed is closed around.

    Specks too small for a region are dropped too if the model is sure of them. Vessels and lymphocytes give
    such specks all over normal tissue, which would otherwise link it to the tumor.
    """
    left_out = Stencil(left_out_um, labels.mpp)
    judged = probabilities[Lesion.INVASIVE].chunks if _can_judge(labels, probabilities) else {}
    invasive = SparseMap(labels.mpp, labels.extent)
    for box, chunk in labels.chunks.items():
        kept = chunk == Tissue.EPITHELIUM.value
        if not kept.any():
            continue
        if (levels := judged.get(box)) is not None:
            kept &= (levels == 0) | (levels > 1 + round(LEVELS * (1 - threshold)))
        invasive.write(box, chunk * (kept & ~left_out.mask(box)))
    return invasive


def holds_invasive(labels: SparseMap, invasive: SparseMap, probabilities: Probabilities) -> bool:
    """False if most of the epithelium has been left out, and the rest is nowhere a focus of carcinoma.

    `invasive` comes from `invasive_epithelium`. A focus is a place that may well be invasive, with
    enough epithelium to be no stray speck.
    """
    if 2 * area_mm2(invasive) >= area_mm2(labels, Tissue.EPITHELIUM):
        return True
    if not invasive.chunks:
        return False
    _, epithelium, in_situ, benign = _votes(invasive, probabilities)
    cell_um = CELL_PX * labels.mpp
    pooling, reach = POOLING_UM / cell_um, OWN_STROMA_UM / cell_um
    is_likely = _pooled((1 - FOCUS_FROM) * epithelium - in_situ - benign, pooling) > 0
    _, amounts = _parts(distance_from(is_likely & (epithelium > 0)) <= reach, epithelium * is_likely)
    return bool(amounts.max() * cell_um**2 >= MIN_FOCUS_EPITHELIUM_MM2 * UM2_PER_MM2)


def _can_judge(labels: SparseMap, probabilities: Probabilities) -> bool:
    return (
        bool(probabilities)
        and min(labels.extent.width, labels.extent.height) * labels.mpp >= SMALLEST_IMAGE_UM
    )


def _votes(labels: SparseMap, probabilities: Probabilities) -> tuple[PixelBox, Cells, Cells, Cells]:
    """Return a box of cells with each one's share of epithelium: all, then the in-situ and the benign."""
    side = CHUNK_PX // CELL_PX
    places = {box: PixelBox(box.x // CELL_PX, box.y // CELL_PX, side, side) for box in labels.chunks}
    outer = bounding_box(places.values()).grown(side // 2)
    votes = np.zeros((3, outer.height, outer.width), np.float32)
    for box, chunk in labels.chunks.items():
        is_epithelium = chunk == Tissue.EPITHELIUM.value
        planes = {0: is_epithelium.astype(np.float32)}
        for index, kind in ((1, Lesion.IN_SITU), (2, Lesion.BENIGN)):
            if kind in probabilities and (levels := probabilities[kind].chunks.get(box)) is not None:
                planes[index] = (levels.clip(1) - 1) * is_epithelium / np.float32(LEVELS)
        for index, plane in planes.items():
            cells = cv2.resize(plane, (side, side), interpolation=cv2.INTER_AREA)
            votes[index][places[box].relative_to(outer).slices] = cells
    return outer, votes[0], votes[1], votes[2]


def _pooled(cells: Cells, sigma: float) -> Cells:
    return np.asarray(cv2.GaussianBlur(cells, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT), np.float32)


def _parts(mask: NDArray[np.bool_], amounts: Cells) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Number the connected parts from 1, and sum `amounts` over each."""
    parts = np.asarray(cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1], np.int32)
    return parts, np.bincount(parts.ravel(), amounts.ravel()).astype(np.float64)
