"""Where a slide has tissue to analyze."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Self, TypeVar

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measure.bed import area_mm2
from mitostroma.measure.outlines import Stencil
from mitostroma.raster import CHUNK_PX, LABEL_MPP, SparseMap
from mitostroma.slides import Slide
from mitostroma.survey import stain
from mitostroma.survey.condition import CLOSE_UPS, CONDITION_MPP, condition
from mitostroma.survey.eyepiece import find_field
from mitostroma.survey.facts import Facts
from mitostroma.survey.fading import find_deepening
from mitostroma.survey.light import correct, find_white, seen
from mitostroma.survey.overview import Overview
from mitostroma.survey.pen import find_pen
from mitostroma.survey.stain import Color, Pixel

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]  # pixels, by value
Done = TypeVar("Done")

# Sizes are in pixels of LABEL_MPP.
_BLOCK_PX = 4 * CHUNK_PX
_CONTEXT_PX = 128
_GAP_RADIUS_PX = 4  # gaps up to about 32 µm wide are part of the tissue
_HOLE_RADIUS_PX = 25  # and so are enclosed holes up to 200 µm wide, which the largest fat cells are not
_FRAGMENT_PX = 24  # about five nuclei
_INK_MARK_PX = 300  # 0.005 mm²
_INK_FRINGE_PX = 3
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
        ground = SparseMap(LABEL_MPP, slide.extent(LABEL_MPP))
        ground.write(
            ground.extent, np.full((ground.extent.height, ground.extent.width), Ground.TISSUE, np.uint8)
        )
        return cls(ground, SparseMap(LABEL_MPP, ground.extent))

    @classmethod
    def of_map(cls, labels: SparseMap) -> Self:
        """Take for tissue what an earlier analysis has labelled."""
        chunks = {box: (chunk > 0) * np.uint8(Ground.TISSUE) for box, chunk in labels.chunks.items()}
        return cls(replace(labels, chunks=chunks), SparseMap(LABEL_MPP, labels.extent))

    @cached_property
    def mask(self) -> SparseMap:
        """1 on the tissue to analyze."""
        mask = SparseMap(LABEL_MPP, self.ground.extent)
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


def count_values(values: SparseMap, region_um: shapely.Geometry | None = None) -> Counts:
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
    glass = stain.glass_color(stain.glass_candidates(overview.reduced(1024).rgb))
    kinds, all_colors = _classify(overview, glass, needs_he, threads)

    def outline(core: PixelBox) -> NDArray[np.uint8]:
        window = core.grown(_CONTEXT_PX).intersection(extent)
        read = kinds.read(window)
        values = np.array([Ground.TISSUE, Ground.INK, Ground.UNREADABLE, Ground.FOREIGN], np.uint8)
        return np.select([*_outline(read), read != Pixel.GLASS], list(values))[
            core.relative_to(window).slices
        ]

    ground, colors = SparseMap(LABEL_MPP, extent), SparseMap(LABEL_MPP, extent)
    for core, values in _side_by_side(outline, _blocks(kinds), threads):
        ground.write(core, values)
        colors.write(core, all_colors.read(core) * (values == Ground.TISSUE.value))
    close_ups = overview.close_ups(_tissue_on(overview, ground), CONDITION_MPP, count=CLOSE_UPS)
    facts = condition(close_ups)
    deepening = find_deepening(close_ups, glass, facts.hematoxylin) if needs_he else None
    corrections = {"white": light.white, "field_um": light.field_um, "deepening": deepening}
    return Survey(ground, colors, facts.model_copy(update=corrections))


def check_survey(
    slide: Slide, surveyed: Survey, region_um: shapely.Geometry | None = None, *, needs_he: bool = True
) -> None:
    """Raise NoTissue or NotHE for the region, or the whole slide."""
    pixels = count_values(surveyed.ground, region_um)
    if needs_he:
        color_counts = count_values(surveyed.colors, region_um)[: len(Color)]
        color_counts[0] = pixels[Ground.TISSUE] - color_counts[1:].sum()
        _check_stain(slide, pixels, color_counts, surveyed.facts, is_whole=region_um is None)
    if not pixels[Ground.TISSUE]:
        raise _no_tissue(slide, pixels, is_whole=region_um is None)


def _side_by_side(
    work: Callable[[PixelBox], Done], boxes: list[PixelBox], threads: int
) -> Iterator[tuple[PixelBox, Done]]:
    with ThreadPoolExecutor(threads, "survey") as pool:
        yield from zip(boxes, (pool.map if threads > 1 else map)(work, boxes), strict=True)


def _check_stain(slide: Slide, pixels: Counts, color_counts: Counts, facts: Facts, *, is_whole: bool) -> None:
    extent = slide.extent(LABEL_MPP)
    reason = stain.why_not_he(color_counts) or facts.not_he if pixels[Ground.TISSUE] else None
    # Ink and dust never cover this much of a slide.
    if is_whole and pixels[[Ground.INK, Ground.FOREIGN]].sum() > max(
        0.35 * extent.width * extent.height, 3 * pixels[Ground.TISSUE]
    ):
        reason = "most of it is grey, dark or of other colors, like fluorescence or a photograph"
    if reason:
        raise NotHE(
            f"{slide.path}: not H&E: {reason}. This model needs a brightfield image of an H&E section."
        )


def _no_tissue(slide: Slide, pixels: Counts, *, is_whole: bool) -> NoTissue:
    extent = slide.extent(LABEL_MPP)
    if pixels[Ground.UNREADABLE]:
        cause = ", but part of the file is damaged. Copy or scan it again."
    elif pixels[[Ground.INK, Ground.FOREIGN]].sum() > min(0.02 * extent.width * extent.height, _INK_MARK_PX):
        cause = ": what is there is ink, dirt, or a stain that is not H&E. Check that it is the right image."
    else:
        cause = ", only glass. Check that it is the right " + ("image." if is_whole else "region.")
    return NoTissue(f"{slide.path}: no tissue found{'' if is_whole else ' in the region'}{cause}")


def _in_its_own_light(slide: Slide) -> tuple[Overview, Facts]:
    raw = Overview.of(slide)

    def corrected(facts: Facts) -> Overview:
        return replace(raw, slide=seen(slide, facts), rgb=correct(slide, facts, raw.rgb, raw.extent, raw.mpp))

    field_um = find_field(raw)
    facts = Facts(field_um=field_um, white=find_white(corrected(Facts(field_um=field_um))))
    return corrected(facts), facts


def _classify(
    overview: Overview, glass: tuple[float, ...], needs_he: bool, threads: int
) -> tuple[SparseMap, SparseMap]:
    """Return a `Pixel` and a `Color` for every pixel that may be more than glass."""
    extent = overview.slide.extent(LABEL_MPP)
    kinds, colors = SparseMap(LABEL_MPP, extent), SparseMap(LABEL_MPP, extent)
    pen = find_pen(overview, glass, partial(_side_by_side, threads=threads)) if needs_he else None
    by = round(overview.mpp / LABEL_MPP)

    def may_hold_more(chunk: PixelBox) -> bool:
        part = PixelBox.covering(chunk.bounds_um(1), by)
        is_damaged = any(not part.intersection(piece).is_empty for piece in overview.damaged)
        return is_damaged or not stain.is_blank(overview.rgb[part.slices].min(axis=0).min(axis=0), glass)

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

    chunks = list(filter(may_hold_more, map(extent.intersection, extent.tiles(CHUNK_PX))))
    for chunk, (kind, color) in _side_by_side(classify, chunks, threads):
        kinds.write(chunk, kind)
        colors.write(chunk, color)
    return kinds, colors


def _tissue_on(overview: Overview, ground: SparseMap) -> Mask:
    by = round(overview.mpp / LABEL_MPP)
    is_tissue = np.zeros(overview.rgb.shape[:2], bool)
    for box, chunk in ground.chunks.items():
        part = is_tissue[box.y // by : box.bottom // by, box.x // by : box.right // by]
        part[:] = chunk[::by, ::by][: part.shape[0], : part.shape[1]] == Ground.TISSUE.value
    return is_tissue


def _blocks(kinds: SparseMap) -> list[PixelBox]:
    """Return the parts of origin-anchored blocks that lie in or just around the stored chunks."""
    parts: dict[PixelBox, list[PixelBox]] = defaultdict(list)
    for chunk in kinds.chunks:
        near = chunk.grown(2 * _HOLE_RADIUS_PX).intersection(kinds.extent)
        for block in near.tiles(_BLOCK_PX):
            parts[block].append(near.intersection(block))
    corners = (np.array([box.bounds_um(1) for box in boxes]) for boxes in parts.values())
    return [PixelBox.covering((*edges.min(axis=0)[:2], *edges.max(axis=0)[2:]), 1) for edges in corners]


def _outline(kinds: NDArray[np.uint8]) -> tuple[Mask, Mask, Mask]:
    """Turn single pixels' kinds into areas of tissue, ink and damage."""
    unreadable = kinds == Pixel.UNREADABLE
    ink = kinds == Pixel.INK
    if np.count_nonzero(ink) >= _INK_MARK_PX // 2:
        ink = cv2.medianBlur(ink.view(np.uint8), 5).astype(bool)
        ink = _morph(_components_with(ink, ink, _INK_MARK_PX), cv2.MORPH_CLOSE, _GAP_RADIUS_PX)
        ink = _morph(ink, cv2.MORPH_DILATE, _INK_FRINGE_PX) & ~unreadable
    else:
        ink[:] = False
    usable = ~(ink | unreadable)
    tissue = _morph((kinds >= Pixel.FAINT) & usable, cv2.MORPH_CLOSE, _GAP_RADIUS_PX)
    least_px = min(_FRAGMENT_PX, kinds.size // 100 + 1)
    tissue = _components_with(tissue, (kinds == Pixel.STAINED) & usable, least_px)
    open_glass = cv2.distanceTransform((~tissue).view(np.uint8), cv2.DIST_L2, 3) > _HOLE_RADIUS_PX
    open_glass[[0, -1], :] = open_glass[:, [0, -1]] = True
    return ~_components_with(~tissue, open_glass, 1, connectivity=4) & usable, ink, unreadable


def _morph(mask: Mask, operation: int, radius_px: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return np.asarray(cv2.morphologyEx(mask.view(np.uint8), operation, disc)).view(bool)


def _components_with(mask: Mask, seeds: Mask, least: int, *, connectivity: int = 8) -> Mask:
    """Return the connected parts of `mask` that hold at least so many pixels of `seeds`."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=connectivity)
    is_kept = np.bincount(labels[seeds], minlength=count) >= least
    is_kept[0] = False
    return is_kept.take(np.asarray(labels, np.int32))
