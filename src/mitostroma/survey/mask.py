"""Where a slide has tissue to analyze."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measure.bed import area_mm2
from mitostroma.measure.grid import sample
from mitostroma.measure.outlines import Stencil
from mitostroma.raster import CHUNK_PX, LABEL_MPP, SparseMap
from mitostroma.slides import Slide
from mitostroma.survey import stain
from mitostroma.survey.condition import CLOSE_UPS, CONDITION_MPP, condition
from mitostroma.survey.eyepiece import find_field
from mitostroma.survey.facts import Facts
from mitostroma.survey.fading import FOR_DETECTOR, FOR_MAPS, find_deepening
from mitostroma.survey.filters import Mask, parts_with
from mitostroma.survey.glass import find_white
from mitostroma.survey.light import correct, seen
from mitostroma.survey.overview import LowPower
from mitostroma.survey.pen import find_pen
from mitostroma.survey.stain import Color, Pixel

# Sizes are in pixels of LABEL_MPP.
_BLOCK_PX, _CONTEXT_PX = 4 * CHUNK_PX, 128  # Tissue is outlined in blocks this wide, with this margin.
_GAP_RADIUS_PX = 4  # Gaps up to about 32 µm wide are part of the tissue.
_HOLE_RADIUS_PX = 25  # So are enclosed holes up to 200 µm wide, which is more than the largest fat cells.
_FRAGMENT_PX, _FRAGMENT_SHARE = 24, 0.01  # A piece needs about five nuclei, or this share of a tiny image.
_INK_MARK_PX = round(stain.LEAST_MARK_UM2 / LABEL_MPP**2)
_INK_SPECK_PX, _INK_FRINGE_PX = 5, 3  # Ink must fill half of a square this wide, and gets a rim this wide.
# No slide has so much ink and dirt that they cover this share of it, and so many times its tissue.
_MOST_FOREIGN, _MOST_FOREIGN_PER_TISSUE = 0.35, 3
_NOTED_FOREIGN = 0.02  # An image without tissue is said to hold ink from this share on, or from one mark.
_PIXEL_MM2 = LABEL_MPP**2 / UM2_PER_MM2


class NoTissue(InputError):
    """The slide, or the user's region of it, is only glass."""


class NotHE(InputError):
    """The image is of another stain, or not of a slide at all."""


class Ground(IntEnum):
    GLASS = 0
    TISSUE = 1
    INK = 2
    UNREADABLE = 3
    FOREIGN = 4  # dirt, or another stain


@dataclass(frozen=True)
class Survey:
    """Of the whole slide whatever the regions, so that it is made once and stored."""

    ground: SparseMap  # `Ground` values at LABEL_MPP
    colors: SparseMap  # a `Color` for each pixel of tissue
    facts: Facts = field(default_factory=Facts)

    @classmethod
    def of_all(cls, slide: Slide) -> Self:
        """Take every pixel for tissue."""
        extent = slide.extent(LABEL_MPP)
        ground = SparseMap(LABEL_MPP, extent)
        ground.write(extent, np.full((extent.height, extent.width), Ground.TISSUE, np.uint8))
        return cls(ground, SparseMap(LABEL_MPP, extent))

    @classmethod
    def of_map(cls, labels: SparseMap) -> Self:
        """Take for tissue what an earlier analysis has labelled."""
        chunks = {box: (chunk > 0) * np.uint8(Ground.TISSUE) for box, chunk in labels.chunks.items()}
        return cls(replace(labels, chunks=chunks), SparseMap(LABEL_MPP, labels.extent))

    @cached_property
    def mask(self) -> SparseMap:
        """1 on the tissue to analyze."""
        mask = SparseMap(LABEL_MPP, self.ground.extent).packed()
        for box, chunk in self.ground.chunks.items():
            mask.write(box, (chunk == Ground.TISSUE.value).view(np.uint8))
        return mask

    @property
    def tissue_mm2(self) -> float:
        return area_mm2(self.mask)

    def excluded_mm2(self, region_um: shapely.Geometry | None = None) -> dict[str, float]:
        """Return the area left out for each reason that occurs: ink, unreadable."""
        pixels = count_values(self.ground, region_um)
        reasons = (Ground.INK, Ground.UNREADABLE)
        return {kind.name.lower(): int(pixels[kind]) * _PIXEL_MM2 for kind in reasons if pixels[kind]}


def count_values(values: SparseMap, region_um: shapely.Geometry | None = None) -> NDArray[np.int64]:
    """Return how many pixels in the region have each value. Zeros are not all counted."""
    stencil = None if region_um is None else Stencil(region_um, values.mpp)
    counts = np.zeros(256, np.int64)
    for box, chunk in values.chunks_near(region_um):
        inside = stencil.mask(box).view(np.uint8) if stencil else None
        counts += cv2.calcHist([chunk], [0], inside, [256], [0, 256]).ravel().astype(np.int64)
    return counts


def survey(slide: Slide, *, needs_he: bool = True, threads: int = 1) -> Survey:
    """Find the tissue. `check_survey` says whether it can be analyzed."""
    extent = slide.extent(LABEL_MPP)
    overview, light = _in_its_own_light(slide)
    glass = stain.glass_color(overview.reduced())
    ground, colors = SparseMap(LABEL_MPP, extent), SparseMap(LABEL_MPP, extent)
    with ThreadPoolExecutor(threads, "survey") as pool:
        kinds, all_colors = _classify(overview, glass, needs_he, pool)
        blocks = sorted({next(chunk.tiles(_BLOCK_PX)).intersection(extent) for chunk in kinds.chunks})
        for block, values in zip(blocks, pool.map(partial(_outline, kinds), blocks), strict=True):
            ground.write(block, values)
            colors.write(block, all_colors.read(block) * (values == Ground.TISSUE.value))
    rows, columns = (np.arange(side) * round(overview.mpp / LABEL_MPP) for side in overview.rgb.shape[:2])
    is_tissue = sample(ground, columns, rows) == Ground.TISSUE.value
    close_ups = overview.close_ups(is_tissue, CONDITION_MPP, count=CLOSE_UPS)
    facts = condition(close_ups)
    amounts = {"deepening": FOR_MAPS, "detector_deepening": FOR_DETECTOR} if needs_he else {}
    gains = {name: find_deepening(close_ups, glass, facts.hematoxylin, to) for name, to in amounts.items()}
    corrections = {"white": light.white, "field_um": light.field_um, **gains}
    return Survey(ground, colors, facts.model_copy(update=corrections))


def check_survey(
    slide: Slide, surveyed: Survey, region_um: shapely.Geometry | None = None, *, needs_he: bool = True
) -> None:
    """Raise NoTissue or NotHE for the region, or the whole slide."""
    pixels, extent = count_values(surveyed.ground, region_um), surveyed.ground.extent
    tissue_px, foreign_px = pixels[Ground.TISSUE], pixels[[Ground.INK, Ground.FOREIGN]].sum()
    foreign_share, is_whole = foreign_px / (extent.width * extent.height), region_um is None
    reason = None
    if is_whole and foreign_share > _MOST_FOREIGN and foreign_px > _MOST_FOREIGN_PER_TISSUE * tissue_px:
        reason = "most of it is grey, dark or of other colors, like fluorescence or a photograph"
    elif needs_he and tissue_px:
        color_counts = count_values(surveyed.colors, region_um)[: len(Color)]
        color_counts[Color.NONE] = tissue_px - color_counts[1:].sum()
        reason = stain.why_not_he(color_counts) or surveyed.facts.not_he
    if needs_he and reason:
        raise NotHE(
            f"{slide.path}: not H&E: {reason}. This model needs a brightfield image of an H&E section."
        )
    if tissue_px:
        return
    if pixels[Ground.UNREADABLE]:
        cause = ", but part of the file is damaged. Copy or scan it again."
    elif foreign_share > _NOTED_FOREIGN or foreign_px > _INK_MARK_PX:
        cause = ": what is there is ink, dirt, or a stain that is not H&E. Check that it is the right image."
    else:
        cause = ", only glass. Check that it is the right " + ("image." if is_whole else "region.")
    raise NoTissue(f"{slide.path}: no tissue found{'' if is_whole else ' in the region'}{cause}")


def _in_its_own_light(slide: Slide) -> tuple[LowPower, Facts]:
    raw = LowPower.of(slide)

    def corrected(facts: Facts) -> LowPower:
        return replace(raw, slide=seen(slide, facts), rgb=correct(slide, facts, raw.rgb, raw.extent, raw.mpp))

    field_um = find_field(raw)
    facts = Facts(field_um=field_um, white=find_white(corrected(Facts(field_um=field_um))))
    return corrected(facts), facts


def _classify(
    overview: LowPower, glass: tuple[float, ...], needs_he: bool, pool: Executor
) -> tuple[SparseMap, SparseMap]:
    """Return a `Pixel` and a `Color` for every pixel that may be more than glass."""
    extent = overview.slide.extent(LABEL_MPP)
    kinds, colors = SparseMap(LABEL_MPP, extent), SparseMap(LABEL_MPP, extent)
    pen = find_pen(overview, glass, pool) if needs_he else None
    by = round(overview.mpp / LABEL_MPP)

    def may_hold_more(chunk: PixelBox) -> bool:
        part = chunk.scaled(1 / by)
        is_damaged = any(not part.intersection(piece).is_empty for piece in overview.damaged)
        return is_damaged or not stain.is_blank(overview.rgb[part.slices], glass)

    def classify(chunk: PixelBox) -> list[NDArray[np.uint8]]:
        window = chunk.grown(stain.REACH_PX).intersection(extent)
        rgb, unreadable = overview.slide.read_marked(window, LABEL_MPP)
        kind, color = stain.classify(rgb, glass, needs_he=needs_he)
        if pen is not None:
            rows, columns = np.arange(window.y, window.bottom) // by, np.arange(window.x, window.right) // by
            kind[pen[rows][:, columns]] = Pixel.INK
        if unreadable is not None:
            kind[unreadable] = Pixel.UNREADABLE
        return [values[chunk.relative_to(window).slices] for values in (kind, color)]

    chunks = list(filter(may_hold_more, extent.pieces(CHUNK_PX)))
    for chunk, (kind, color) in zip(chunks, pool.map(classify, chunks), strict=True):
        kinds.write(chunk, kind)
        colors.write(chunk, color)
    return kinds, colors


def _outline(all_kinds: SparseMap, block: PixelBox) -> NDArray[np.uint8]:
    """Turn single pixels' kinds into areas of `Ground`."""
    window = block.grown(_CONTEXT_PX).intersection(all_kinds.extent)
    kinds = all_kinds.read(window)
    unreadable = kinds == Pixel.UNREADABLE.value
    ink = cv2.medianBlur((kinds == Pixel.INK.value).view(np.uint8), _INK_SPECK_PX).view(bool)
    ink = _morph(parts_with(ink, ink, _INK_MARK_PX), cv2.MORPH_CLOSE, _GAP_RADIUS_PX)
    ink = _morph(ink, cv2.MORPH_DILATE, _INK_FRINGE_PX)
    usable = ~(ink | unreadable)
    tissue = _morph((kinds >= Pixel.FAINT.value) & usable, cv2.MORPH_CLOSE, _GAP_RADIUS_PX)
    least_px = min(_FRAGMENT_PX, int(_FRAGMENT_SHARE * kinds.size) + 1)
    tissue = parts_with(tissue, (kinds == Pixel.STAINED.value) & usable, least_px)
    open_glass = cv2.distanceTransform((~tissue).view(np.uint8), cv2.DIST_L2, 3) > _HOLE_RADIUS_PX
    open_glass[[0, -1], :] = open_glass[:, [0, -1]] = True
    areas = [unreadable, ink, ~parts_with(~tissue, open_glass, connectivity=4), kinds != Pixel.GLASS.value]
    values = np.array([Ground.UNREADABLE, Ground.INK, Ground.TISSUE, Ground.FOREIGN], np.uint8)
    return np.select(areas, list(values))[block.relative_to(window).slices]


def _morph(mask: Mask, operation: int, radius_px: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), operation, disc)).view(bool)
