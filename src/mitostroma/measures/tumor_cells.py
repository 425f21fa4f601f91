"""Where epithelial cells gather, and which of those places are invasive carcinoma, in situ or benign.

Carcinoma needs a focus: many epithelial cells close together, which the lesion model takes for invasive. Near
a focus, dropping real carcinoma is the worse error, so only what is surely not invasive is left out there.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Cell, Lesion, Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measures.bed import distance_from, reduced, squares_over, tissue_squares
from mitostroma.measures.outlines import Stencil, polygons_of, trace
from mitostroma.points import PointTable
from mitostroma.raster import SparseMap

SQUARE_PX = 8  # cells are counted in squares of 8 × 8 label pixels
# Epithelium on the map stands for this many cells, where a tissue model finds no nuclei or too few.
CELLS_PER_MM2_OF_EPITHELIUM = 5000.0
# Epithelial cells gather where a Gaussian of this σ finds so many per mm², and they are such a share of all
# nuclei. Stray ones among lymphocytes or in a vessel's wall reach neither.
GATHERING_UM, GATHERING_PER_MM2, GATHERING_SHARE = 60.0, 400.0, 0.25
# A focus has so many invasive cells per mm² in a Gaussian of this σ: one nest of about 85 cells, or as many
# scattered over 0.14 mm².
FOCUS_UM, FOCUS_PER_MM2 = 150.0, 600.0
FOCUS_FROM = 0.5  # the probability of being invasive from which cells count towards a focus
FOCUS_REACH_UM = 400.0  # gatherings further from every focus are no part of the carcinoma
POOLING_UM = 100.0  # σ of the Gaussian over which epithelial cells vote on their lesion
OWN_STROMA_UM = 100.0  # around the epithelium of an in-situ or benign region
SMALLEST_IMAGE_UM = 300.0  # a narrower one cannot show whether a nest is a duct, so all of it is invasive
LEVELS = 254  # a byte is 1 + 254 · probability, or 0 where nothing was judged

Squares = NDArray[np.float32]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class LesionRegion:
    kind: Lesion
    shape_um: shapely.Geometry


@dataclass(frozen=True)
class Lesions:
    regions: tuple[LesionRegion, ...]  # in situ and benign
    invasive: SparseMap  # the epithelium that the automatic bed is closed around


def find_lesions(
    labels: SparseMap,
    cells: PointTable | None,
    probabilities: Mapping[Lesion, SparseMap] | None = None,
    *,
    threshold: float = 1,
) -> Lesions:
    """Without a lesion model's `probabilities`, every focus is invasive.

    `threshold` is the probability of in situ and benign together from which a place is surely not invasive.
    """
    if not labels.chunks:
        return Lesions((), labels)
    grid = _Grid(labels)
    epithelial, others = grid.densities(cells)
    near = grid.pooled(epithelial, GATHERING_UM)
    gathers = (near >= GATHERING_PER_MM2) & (
        near >= GATHERING_SHARE * (near + grid.pooled(others, GATHERING_UM))
    )
    epithelial *= gathers

    can_judge = min(labels.extent.width, labels.extent.height) * labels.mpp >= SMALLEST_IMAGE_UM
    in_situ, benign = (
        epithelial * grid.probability(probabilities[kind]) if probabilities and can_judge else 0 * epithelial
        for kind in (Lesion.IN_SITU, Lesion.BENIGN)
    )
    doubt = grid.pooled(in_situ + benign, POOLING_UM) / grid.pooled(epithelial, POOLING_UM).clip(1e-6)
    is_likely = doubt < min(1 - FOCUS_FROM, threshold)
    is_focus = grid.pooled(epithelial * is_likely, FOCUS_UM) >= FOCUS_PER_MM2
    is_near_focus = distance_from(is_focus) * grid.square_um <= FOCUS_REACH_UM
    is_left_out = np.where(is_near_focus, doubt >= threshold, ~is_likely)

    is_in_situ = grid.pooled(in_situ - benign, 2 * POOLING_UM) > 0
    regions = grid.regions(is_left_out, epithelial > 0, is_in_situ)
    return Lesions(regions, grid.epithelium_in(gathers & is_near_focus & ~is_left_out, regions))


class _Grid:
    def __init__(self, labels: SparseMap) -> None:
        self._labels, self.square_um = labels, SQUARE_PX * labels.mpp
        image = PixelBox.covering(labels.extent.bounds_um(labels.mpp), self.square_um)
        self._box = (
            squares_over(labels, SQUARE_PX).grown(round(FOCUS_REACH_UM / self.square_um)).intersection(image)
        )

    def densities(self, cells: PointTable | None) -> tuple[Squares, Squares]:
        """Return each square's epithelial and other cells per mm²."""
        share = reduced(self._labels, self._box, SQUARE_PX, lambda chunk: chunk == Tissue.EPITHELIUM.value)
        by_area = np.float32(CELLS_PER_MM2_OF_EPITHELIUM) * share
        if cells is None:
            return by_area, 0 * by_area
        box, is_epithelial = self._box, cells.classes == Cell.EPITHELIAL
        columns, rows = ((cells.points_um // self.square_um).astype(np.int32) - (box.x, box.y)).T
        places = np.ravel_multi_index((rows, columns), share.shape, mode="clip")
        epithelial, others = (
            np.bincount(places[chosen], minlength=share.size).reshape(share.shape).astype(np.float32)
            * np.float32(UM2_PER_MM2 / self.square_um**2)
            for chosen in (is_epithelial, ~is_epithelial)
        )
        return np.maximum(epithelial, by_area), others

    def probability(self, levels: SparseMap) -> Squares:
        return reduced(levels, self._box, SQUARE_PX, lambda chunk: (chunk.clip(1) - 1) / np.float32(LEVELS))

    def pooled(self, squares: Squares, sigma_um: float) -> Squares:
        """What lies beyond the image's edge is taken to be like what lies within it."""
        pooled = cv2.GaussianBlur(squares, (0, 0), sigma_um / self.square_um, borderType=cv2.BORDER_REFLECT)
        return np.asarray(pooled, np.float32)

    def regions(self, is_left_out: Flags, has_cells: Flags, is_in_situ: Flags) -> tuple[LesionRegion, ...]:
        reach = OWN_STROMA_UM / self.square_um
        # Grown twice as far and shrunk again, which joins a lobule's acini and rounds the border.
        is_own = distance_from(distance_from(is_left_out & has_cells) > 2 * reach) > reach
        is_own &= distance_from(is_left_out & has_cells) < distance_from(~is_left_out & has_cells)
        is_own &= tissue_squares(self._labels, self._box, SQUARE_PX)
        kinds = (np.where(is_in_situ, Lesion.IN_SITU, Lesion.BENIGN) * is_own).astype(np.uint8)
        image_um = shapely.box(*self._labels.extent.bounds_um(self._labels.mpp))
        return tuple(
            LesionRegion(Lesion(kind), part)
            for shape_um, kind in zip(*trace(kinds, self._box, self.square_um), strict=True)
            if kind
            for part in polygons_of(shape_um & image_um).geoms
            if not part.is_empty
        )

    def epithelium_in(self, is_tumor: Flags, regions: tuple[LesionRegion, ...]) -> SparseMap:
        labels = self._labels
        left_out = Stencil(shapely.union_all([region.shape_um for region in regions]), labels.mpp)
        chosen, kept = SparseMap(self.square_um, self._box), SparseMap(labels.mpp, labels.extent)
        chosen.write(self._box, is_tumor.view(np.uint8))
        for box, chunk in labels.chunks.items():
            if (squares := chosen.read(PixelBox.covering(box.bounds_um(1), SQUARE_PX))).any():
                is_chosen = squares.repeat(SQUARE_PX, 0).repeat(SQUARE_PX, 1) & ~left_out.mask(box)
                kept.write(box, chunk * (chunk == Tissue.EPITHELIUM.value) * is_chosen)
        return kept
