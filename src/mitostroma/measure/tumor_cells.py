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
from scipy.spatial import KDTree

from mitostroma.classes import Cell, Lesion, Tissue
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.measure.bed import distance_from, is_bed_class, reduced, squares_over, tissue_squares
from mitostroma.measure.outlines import Stencil, outline, polygons_of, trace
from mitostroma.points import PointTable
from mitostroma.raster import SparseMap, probability_of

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
WIDE_POOLING_UM, WIDE_WEIGHT = 600.0, 0.7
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
# A mitosis is in a tumor cell if such a share of the square that reaches this far around it is epithelium,
# or if it has so many epithelial nuclei within this distance, as the cells of a lobular carcinoma do.
AROUND_MITOSIS_UM, LEAST_EPITHELIUM_AROUND = 12.0, 0.15
NEIGHBOURS_UM, FEWEST_NEIGHBOURS = 25.0, 2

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
) -> tuple[Lesions, bool]:
    """Return the lesions, and whether the slide is unfamiliar.

    Without a lesion model's `probabilities`, every focus is invasive. `threshold` is the probability of all
    other classes together from which a place is surely not invasive. A slide is unfamiliar if the models are
    unsure of most nuclei, or find no carcinoma and yet cannot rule one out.
    """
    if not labels.chunks:
        return Lesions((), labels), False
    grid = _Grid(labels, cells)
    found = grid.judged(EPITHELIAL_FROM, probabilities, min(1 - FOCUS_FROM, threshold))
    is_near_focus = distance_from(found.is_focus) * grid.square_um <= FOCUS_REACH_UM
    is_left_out = np.where(
        is_near_focus, found.doubt >= threshold, found.doubt_far_from_foci >= min(0.5, threshold)
    )
    regions = grid.regions(found, is_left_out)
    lesions = Lesions(regions, grid.seeds(found, is_near_focus & ~is_left_out, regions))
    is_unsure = abs((cells.scores if cells else np.zeros(0)) - 0.5) < 0.5 - UNSURE_FROM
    is_unfamiliar = len(is_unsure) >= FEWEST_TO_DOUBT and bool(is_unsure.mean() > MOST_UNSURE_SHARE)
    if not (is_unfamiliar or lesions.invasive.chunks):
        possible = grid.judged(UNSURE_FROM, probabilities, 1 - POSSIBLE_FROM).is_focus
        is_unfamiliar = int(possible.sum()) * grid.square_um**2 >= POSSIBLE_MM2 * UM2_PER_MM2
    return lesions, is_unfamiliar


def gatherings_um(labels: SparseMap, cells: PointTable | None) -> shapely.Geometry:
    """Return the only places at which `find_lesions` reads the lesion model's probabilities."""
    if not labels.chunks:
        return shapely.MultiPolygon()
    grid = _Grid(labels, cells)
    return outline(grid.gathered(UNSURE_FROM) > 0, grid.box, grid.square_um)


def in_tumor_cells(points_um: Points, labels: SparseMap, cells: PointTable | None) -> Flags:
    """Return which points have epithelium around them, or single epithelial cells beside them.

    A dividing cell itself is often taken for a lymphocyte or for debris, so its own class is not asked.
    """
    reach_px = round(AROUND_MITOSIS_UM / labels.mpp)
    steps_um = labels.mpp * (np.indices((2 * reach_px + 1,) * 2).reshape(2, -1).T - reach_px)
    is_inside = np.zeros(len(points_um), bool)
    for rows in labels.rows_by_chunk(points_um).values():  # all at once would set the peak of memory
        around = labels.at((points_um[rows, None] + steps_um).reshape(-1, 2)).reshape(-1, len(steps_um))
        is_inside[rows] = (around == Tissue.EPITHELIUM.value).mean(axis=1) >= LEAST_EPITHELIUM_AROUND
    if cells and not is_inside.all():
        tree = KDTree(cells.points_um[cells.classes == Cell.EPITHELIAL], balanced_tree=False)
        neighbours = tree.query_ball_point(points_um, NEIGHBOURS_UM, return_length=True)
        is_inside |= neighbours >= FEWEST_NEIGHBOURS
    return is_inside


@dataclass(frozen=True)
class _Judged:
    gathered: Squares  # epithelial cells per mm², where they gather
    doubt: Squares  # the probability of all classes that are not invasive
    doubt_far_from_foci: Squares  # the same, higher on a lining
    kinds: NDArray[np.uint8]  # the likeliest of those classes
    is_focus: Flags


class _Grid:
    def __init__(self, labels: SparseMap, cells: PointTable | None) -> None:
        self._labels, self._cells, self.square_um = labels, cells, SQUARE_PX * labels.mpp
        image = PixelBox.covering(labels.extent.bounds_um(labels.mpp), self.square_um)
        reach = round(FOCUS_REACH_UM / self.square_um)
        self.box = squares_over(labels, SQUARE_PX).grown(reach).intersection(image)
        self._epithelium = reduced(
            labels, self.box, SQUARE_PX, lambda chunk: chunk == Tissue.EPITHELIUM.value
        )

    def gathered(self, epithelial_from: float) -> Squares:
        """Return the epithelial cells per mm² where they gather. Nuclei count from that probability."""
        epithelial = np.float32(CELLS_PER_MM2_OF_EPITHELIUM) * self._epithelium
        others = np.zeros_like(epithelial)
        if (cells := self._cells) is not None:
            is_epithelial = (cells.classes == Cell.EPITHELIAL) | (cells.scores >= epithelial_from)
            epithelial = np.maximum(epithelial, self._per_mm2(cells.points_um[is_epithelial]))
            others = self._per_mm2(cells.points_um[~is_epithelial])
        near = self._pooled(epithelial, GATHERING_UM)
        least = GATHERING_SHARE * (near + self._pooled(others, GATHERING_UM))
        return epithelial * (near >= least.clip(GATHERING_PER_MM2))

    def judged(
        self, epithelial_from: float, probabilities: Probabilities | None, most_doubt: float
    ) -> _Judged:
        """Cells count towards a focus up to `most_doubt`."""
        labels, gathered = self._labels, self.gathered(epithelial_from)
        can_judge = min(labels.extent.width, labels.extent.height) * labels.mpp >= SMALLEST_IMAGE_UM
        judged = probabilities if probabilities and can_judge else {}
        kinds = [kind for kind in Lesion.rows() if not kind.is_bed]
        by_kind = [
            reduced(judged[kind], self.box, SQUARE_PX, probability_of) if kind in judged else 0 * gathered
            for kind in kinds
        ]
        doubt = np.sum(by_kind, axis=0).clip(0, 1)
        is_tissue = tissue_squares(labels, self.box, SQUARE_PX)
        is_lining = distance_from(~is_tissue) * self.square_um <= LINING_UM
        weighted = doubt * np.where(is_lining, LINING_ODDS, 1).astype(np.float32)
        focus_doubt = weighted / (weighted + 1 - doubt)

        def vote(values: Squares, sigma_um: float) -> Squares:
            return self._pooled(gathered * values, sigma_um) / self._pooled(gathered, sigma_um).clip(1e-6)

        near_doubt, wide_doubt = vote(focus_doubt, POOLING_UM), vote(focus_doubt, WIDE_POOLING_UM)
        is_likely = near_doubt + WIDE_WEIGHT * (wide_doubt - near_doubt) < most_doubt
        fragments, count = ndimage.label(is_tissue)
        tissue_around = self._pooled(is_tissue.astype(np.float32), FOCUS_UM)
        filled = ndimage.maximum(tissue_around, fragments, range(count + 1))
        filled = np.clip(filled, LEAST_FILLED, 1).astype(np.float32)[fragments]
        likeliest = np.argmax([self._pooled(gathered * each, 2 * POOLING_UM) for each in by_kind], axis=0)
        return _Judged(
            gathered=gathered,
            doubt=vote(doubt, POOLING_UM),
            doubt_far_from_foci=near_doubt,
            kinds=np.array(kinds, np.uint8)[likeliest],
            is_focus=self._pooled(gathered * is_likely / filled, FOCUS_UM) >= FOCUS_PER_MM2,
        )

    def regions(self, found: _Judged, is_left_out: Flags) -> tuple[LesionRegion, ...]:
        reach, has_cells = OWN_STROMA_UM / self.square_um, found.gathered > 0
        from_own = distance_from(is_left_out & has_cells)
        # Grown twice as far and shrunk again, which joins a lobule's acini and rounds the border.
        is_own = distance_from(from_own > 2 * reach) > reach
        is_own &= from_own < distance_from(~is_left_out & has_cells)
        is_solid = reduced(self._labels, self.box, SQUARE_PX, is_bed_class) > 0
        is_own &= ndimage.binary_fill_holes(is_own & is_solid)  # a lumen stays in, fat and glass do not
        parts = ndimage.label(is_own)[0]
        counts = np.bincount(parts.ravel(), found.gathered.ravel()) * self.square_um**2 / UM2_PER_MM2
        is_own &= counts[parts] >= FEWEST_IN_REGION
        kinds = found.kinds * is_own
        image_um = shapely.box(*self._labels.extent.bounds_um(self._labels.mpp))
        return tuple(
            LesionRegion(Lesion(kind), part)
            for shape_um, kind in zip(*trace(kinds, self.box, self.square_um), strict=True)
            if kind
            for part in polygons_of(shape_um & image_um).geoms
            if not part.is_empty
        )

    def seeds(self, found: _Judged, is_kept: Flags, regions: tuple[LesionRegion, ...]) -> SparseMap:
        """Return the kept gatherings' epithelium, and all of a square whose tumor cells the map lacks."""
        labels = self._labels
        left_out = Stencil(shapely.union_all([region.shape_um for region in regions]), labels.mpp)
        seeds, is_kept = SparseMap(labels.mpp, labels.extent).packed(), is_kept & (found.gathered > 0)
        is_unmapped = found.gathered > 2 * CELLS_PER_MM2_OF_EPITHELIUM * self._epithelium
        kept, unmapped = (SparseMap(self.square_um, self.box) for _ in range(2))
        kept.write(self.box, is_kept.view(np.uint8))
        unmapped.write(self.box, is_unmapped.view(np.uint8))
        for box, chunk in labels.chunks.items():
            squares = PixelBox.covering(box.bounds_um(1), SQUARE_PX)
            if kept.read(squares).any():
                is_seed, is_whole = (
                    each.read(squares).repeat(SQUARE_PX, 0).repeat(SQUARE_PX, 1) > 0
                    for each in (kept, unmapped)
                )
                is_seed &= (is_whole | (chunk == Tissue.EPITHELIUM.value)) & ~left_out.mask(box)
                seeds.write(box, is_seed * np.uint8(Tissue.EPITHELIUM))
        return seeds

    def _per_mm2(self, points_um: Points) -> Squares:
        corner, shape = np.array([self.box.x, self.box.y], np.int32), self._epithelium.shape
        columns, rows = ((points_um // self.square_um).astype(np.int32) - corner).T
        squares = np.ravel_multi_index((rows, columns), shape, mode="clip")
        counts = np.bincount(squares, minlength=self._epithelium.size)
        return counts.reshape(shape).astype(np.float32) * np.float32(UM2_PER_MM2 / self.square_um**2)

    def _pooled(self, squares: Squares, sigma_um: float) -> Squares:
        """What lies beyond the image's edge is taken to be like what lies within it."""
        pooled = cv2.GaussianBlur(squares, (0, 0), sigma_um / self.square_um, borderType=cv2.BORDER_REFLECT)
        return np.asarray(pooled, np.float32)
