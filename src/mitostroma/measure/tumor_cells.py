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
from scipy import ndimage

from mitostroma.classes import Cell, Lesion, Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measure.bed import distance_from, is_bed_class, reduced, squares_over, tissue_squares
from mitostroma.measure.outlines import Stencil, polygons_of, trace
from mitostroma.points import PointTable
from mitostroma.raster import SparseMap

SQUARE_PX = 8  # cells are counted in squares of 8 × 8 label pixels
# Epithelium on the map stands for this many cells, where a tissue model finds no nuclei or too few.
CELLS_PER_MM2_OF_EPITHELIUM = 5000.0
EPITHELIAL_FROM = 0.35  # the probability from which a nucleus counts, since single tumor cells are unsure
# Epithelial cells gather where a Gaussian of this σ finds so many per mm², and they are such a share of all
# nuclei. Stray ones among lymphocytes or in a vessel's wall reach neither.
GATHERING_UM, GATHERING_PER_MM2, GATHERING_SHARE = 60.0, 400.0, 0.25
# A focus has so many invasive cells per mm² in a Gaussian of this σ: one nest of about 340 cells, or as many
# scattered over 0.6 mm². Crushed tissue and macrophages give smaller ones on most whole slides.
FOCUS_UM, FOCUS_PER_MM2 = 300.0, 600.0
# In a fragment too small to fill that Gaussian, such as a microarray's core, it is per mm² of tissue.
LEAST_FILLED = 0.35  # what a core of 0.55 mm fills: a smaller speck gets no more credit
FOCUS_FROM = 0.2  # the probability of being invasive from which cells count towards a focus
FOCUS_REACH_UM = 400.0  # gatherings further from every focus are no part of the carcinoma
POOLING_UM = 100.0  # σ of the Gaussian over which epithelial cells vote on their lesion
# A wider vote has this say in a focus, since an unsure spot amid benign epithelium is seldom carcinoma.
SURROUNDINGS_UM, SURROUNDINGS_WEIGHT = 600.0, 0.7
# Epithelium this close to open glass may be skin, mucosa or a crushed edge. For a focus, the odds against its
# being invasive are multiplied by this.
LINING_UM, LINING_ODDS = 200.0, 9.0
OWN_STROMA_UM = 100.0  # around the epithelium of an in-situ or benign region
FEWEST_IN_REGION = 25  # epithelial cells: fewer are a speck, and no region
SMALLEST_IMAGE_UM = 300.0  # a narrower one cannot show whether a nest is a duct, so all of it is invasive
# A nucleus is unsure while its probability of being epithelial is this far from both 0 and 1.
UNSURE_FROM, MOST_UNSURE_SHARE, FEWEST_TO_DOUBT = 0.25, 0.5, 200
# A carcinoma cannot be ruled out if unsure nuclei, and this probability of invasive, give foci of this area.
POSSIBLE_FROM, POSSIBLE_MM2 = 0.13, 0.6
LEVELS = 254  # a byte is 1 + 254 · probability, or 0 where nothing was judged

Probabilities = Mapping[Lesion, SparseMap]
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
    probabilities: Probabilities | None = None,
    *,
    threshold: float = 1,
) -> Lesions:
    """Without a lesion model's `probabilities`, every focus is invasive.

    `threshold` is the probability of in situ and benign together from which a place is surely not invasive.
    """
    if not labels.chunks:
        return Lesions((), labels)
    grid = _Grid(labels, cells, probabilities)
    found = grid.judged(EPITHELIAL_FROM, min(1 - FOCUS_FROM, threshold))
    is_near_focus = distance_from(found.is_focus) * grid.square_um <= FOCUS_REACH_UM
    is_left_out = np.where(
        is_near_focus, found.doubt >= threshold, found.doubt_far_from_foci >= min(0.5, threshold)
    )
    regions = grid.regions(found, is_left_out)
    return Lesions(regions, grid.seeds(found, is_near_focus & ~is_left_out, regions))


def is_unfamiliar(
    labels: SparseMap, cells: PointTable | None, probabilities: Probabilities | None, lesions: Lesions
) -> bool:
    """Whether the models are unsure of most nuclei, or find no carcinoma and yet cannot rule one out."""
    is_unsure = abs((cells.scores if cells else np.zeros(0)) - 0.5) < 0.5 - UNSURE_FROM
    if len(is_unsure) >= FEWEST_TO_DOUBT and is_unsure.mean() > MOST_UNSURE_SHARE:
        return True
    if lesions.invasive.chunks or not labels.chunks:
        return False
    grid = _Grid(labels, cells, probabilities)
    possible = grid.judged(UNSURE_FROM, 1 - POSSIBLE_FROM).is_focus
    return int(possible.sum()) * grid.square_um**2 >= POSSIBLE_MM2 * UM2_PER_MM2


@dataclass(frozen=True)
class _Judged:
    gathered: Squares  # epithelial cells per mm², where they gather
    doubt: Squares  # the probability of in situ and benign together
    doubt_far_from_foci: Squares  # the same, higher on a lining
    is_in_situ: Flags  # sooner than benign
    is_focus: Flags


class _Grid:
    def __init__(
        self, labels: SparseMap, cells: PointTable | None, probabilities: Probabilities | None
    ) -> None:
        self._labels, self._cells, self.square_um = labels, cells, SQUARE_PX * labels.mpp
        image = PixelBox.covering(labels.extent.bounds_um(labels.mpp), self.square_um)
        reach = round(FOCUS_REACH_UM / self.square_um)
        self._box = box = squares_over(labels, SQUARE_PX).grown(reach).intersection(image)
        self._epithelium = reduced(labels, box, SQUARE_PX, lambda chunk: chunk == Tissue.EPITHELIUM.value)
        can_judge = min(labels.extent.width, labels.extent.height) * labels.mpp >= SMALLEST_IMAGE_UM
        self._in_situ, self._benign = (
            reduced(
                probabilities[kind], box, SQUARE_PX, lambda chunk: (chunk.clip(1) - 1) / np.float32(LEVELS)
            )
            if probabilities and can_judge
            else np.zeros_like(self._epithelium)
            for kind in (Lesion.IN_SITU, Lesion.BENIGN)
        )
        is_tissue = tissue_squares(labels, box, SQUARE_PX)
        fragments, count = ndimage.label(is_tissue)
        filled = ndimage.maximum(
            self._pooled(is_tissue.astype(np.float32), FOCUS_UM), fragments, range(count + 1)
        )
        self._filled = np.clip(filled, LEAST_FILLED, 1).astype(np.float32)[fragments]
        is_lining = distance_from(~is_tissue) * self.square_um <= LINING_UM
        doubt = (self._in_situ + self._benign).clip(0, 1)
        weighted = doubt * np.where(is_lining, LINING_ODDS, 1).astype(np.float32)
        self._focus_doubt = weighted / (weighted + 1 - doubt)

    def judged(self, epithelial_from: float, most_doubt: float) -> _Judged:
        """Nuclei are epithelial from the first probability, and count towards a focus up to the second."""
        epithelial = np.float32(CELLS_PER_MM2_OF_EPITHELIUM) * self._epithelium
        others = np.zeros_like(epithelial)
        if (cells := self._cells) is not None:
            is_epithelial = (cells.classes == Cell.EPITHELIAL) | (cells.scores >= epithelial_from)
            epithelial = np.maximum(epithelial, self._per_mm2(cells.points_um[is_epithelial]))
            others = self._per_mm2(cells.points_um[~is_epithelial])
        near = self._pooled(epithelial, GATHERING_UM)
        least = GATHERING_SHARE * (near + self._pooled(others, GATHERING_UM))
        gathered = epithelial * (near >= least.clip(GATHERING_PER_MM2))
        all_near, all_around = (self._pooled(gathered, um).clip(1e-6) for um in (POOLING_UM, SURROUNDINGS_UM))
        doubt = self._pooled(gathered * (self._in_situ + self._benign), POOLING_UM) / all_near
        near_doubt = self._pooled(gathered * self._focus_doubt, POOLING_UM) / all_near
        around_doubt = self._pooled(gathered * self._focus_doubt, SURROUNDINGS_UM) / all_around
        is_likely = near_doubt + SURROUNDINGS_WEIGHT * (around_doubt - near_doubt) < most_doubt
        return _Judged(
            gathered=gathered,
            doubt=doubt,
            doubt_far_from_foci=near_doubt,
            is_in_situ=self._pooled(gathered * (self._in_situ - self._benign), 2 * POOLING_UM) > 0,
            is_focus=self._pooled(gathered * is_likely / self._filled, FOCUS_UM) >= FOCUS_PER_MM2,
        )

    def regions(self, found: _Judged, is_left_out: Flags) -> tuple[LesionRegion, ...]:
        reach, has_cells = OWN_STROMA_UM / self.square_um, found.gathered > 0
        from_own = distance_from(is_left_out & has_cells)
        # Grown twice as far and shrunk again, which joins a lobule's acini and rounds the border.
        is_own = (distance_from(from_own > 2 * reach) > reach) & (
            from_own < distance_from(~is_left_out & has_cells)
        )
        is_solid = reduced(self._labels, self._box, SQUARE_PX, is_bed_class) > 0
        is_own &= ndimage.binary_fill_holes(is_own & is_solid)  # a lumen stays in, fat and glass do not
        parts = ndimage.label(is_own)[0]
        counts = np.bincount(parts.ravel(), found.gathered.ravel()) * self.square_um**2 / UM2_PER_MM2
        is_own &= counts[parts] >= FEWEST_IN_REGION
        kinds = (np.where(found.is_in_situ, Lesion.IN_SITU, Lesion.BENIGN) * is_own).astype(np.uint8)
        image_um = shapely.box(*self._labels.extent.bounds_um(self._labels.mpp))
        return tuple(
            LesionRegion(Lesion(kind), part)
            for shape_um, kind in zip(*trace(kinds, self._box, self.square_um), strict=True)
            if kind
            for part in polygons_of(shape_um & image_um).geoms
            if not part.is_empty
        )

    def seeds(self, found: _Judged, is_kept: Flags, regions: tuple[LesionRegion, ...]) -> SparseMap:
        """Return the kept gatherings' epithelium, and all of a square whose tumor cells the map lacks."""
        labels = self._labels
        left_out = Stencil(shapely.union_all([region.shape_um for region in regions]), labels.mpp)
        squares, seeds = SparseMap(self.square_um, self._box), SparseMap(labels.mpp, labels.extent)
        is_unmapped = found.gathered > 2 * CELLS_PER_MM2_OF_EPITHELIUM * self._epithelium
        squares.write(self._box, (is_kept & (found.gathered > 0)) * (np.uint8(1) + is_unmapped))
        for box, chunk in labels.chunks.items():
            if (kinds := squares.read(PixelBox.covering(box.bounds_um(1), SQUARE_PX))).any():
                kinds = kinds.repeat(SQUARE_PX, 0).repeat(SQUARE_PX, 1)
                is_seed = (kinds + (chunk == Tissue.EPITHELIUM.value) > 1) & ~left_out.mask(box)
                seeds.write(box, is_seed * np.uint8(Tissue.EPITHELIUM))
        return seeds

    def _per_mm2(self, points_um: Points) -> Squares:
        columns, rows = (
            (points_um // self.square_um).astype(np.int32) - np.array([self._box.x, self._box.y], np.int32)
        ).T
        shape = self._epithelium.shape
        counts = np.bincount(
            np.ravel_multi_index((rows, columns), shape, mode="clip"), minlength=shape[0] * shape[1]
        )
        return counts.reshape(shape).astype(np.float32) * np.float32(UM2_PER_MM2 / self.square_um**2)

    def _pooled(self, squares: Squares, sigma_um: float) -> Squares:
        """What lies beyond the image's edge is taken to be like what lies within it."""
        pooled = cv2.GaussianBlur(squares, (0, 0), sigma_um / self.square_um, borderType=cv2.BORDER_REFLECT)
        return np.asarray(pooled, np.float32)
