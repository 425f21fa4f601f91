"""Where a slide has tissue to analyze."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.errors import InputError
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.raster import CHUNK_PX, LABEL_MPP, SparseMap
from mitostroma.slides import Slide
from mitostroma.tissue import stain
from mitostroma.tissue.stain import Pixel

Mask = NDArray[np.bool_]

# Sizes are in pixels of LABEL_MPP.
_OVERVIEW_STEP = 4
_OVERVIEW_PIECE_PX = 8 * CHUNK_PX
_GLASS_SAMPLES_PER_PIECE = 2000
_BLOCK_PX = 4 * CHUNK_PX
_CONTEXT_PX = 128
_GAP_RADIUS_PX = 4  # gaps up to about 32 µm wide are part of the tissue
_HOLE_RADIUS_PX = 25  # and so are enclosed holes up to 200 µm wide, which the largest fat cells are not
_FRAGMENT_PX = 24  # about five nuclei
_INK_RADIUS_PX = 2
_INK_MARK_PX = 300  # 0.005 mm²
_INK_FRINGE_PX = 3
_PIXEL_MM2 = LABEL_MPP**2 / UM2_PER_MM2


class NoTissue(InputError):
    """The slide, or the user's region of it, is only glass."""


class NotHE(InputError):
    """The image is of another stain, or not of a slide at all."""


@dataclass(frozen=True)
class Survey:
    mask: SparseMap  # at LABEL_MPP: 1 on tissue to analyze
    excluded_mm2: dict[str, float]  # by reason, of those that occur: ink, unreadable

    @property
    def tissue_mm2(self) -> float:
        return sum(np.count_nonzero(chunk) for chunk in self.mask.chunks.values()) * _PIXEL_MM2


def survey(slide: Slide, *, region_um: shapely.Geometry | None = None, needs_he: bool = True) -> Survey:
    """Find the tissue within `region_um`, or on the whole slide. Raise NoTissue or NotHE."""
    extent = slide.extent(LABEL_MPP)
    if region_um is not None:
        shapely.prepare(region_um)
    kinds, palette = _classify(slide, region_um, needs_he)
    mask = SparseMap(LABEL_MPP, extent)
    excluded: Counter[str] = Counter()
    for block in sorted({tile for chunk in kinds.chunks for tile in chunk.grown(1).tiles(_BLOCK_PX)}):
        core = block.intersection(extent)
        if core.is_empty:
            continue
        window = core.grown(_CONTEXT_PX).intersection(extent)
        inside = _within(region_um, core)
        tissue, ink, unreadable = (
            part[core.relative_to(window).slices] & inside for part in _outline(kinds.read(window))
        )
        mask.write(core, tissue.view(np.uint8))
        excluded.update(ink=int(ink.sum()), unreadable=int(unreadable.sum()))
    found = Survey(mask, {reason: count * _PIXEL_MM2 for reason, count in excluded.items() if count})
    if needs_he and palette.total >= 0.02 * extent.width * extent.height * (not mask.chunks):
        if reason := palette.why_not_he():
            raise NotHE(f"{slide.path}: not H&E: {reason}. The model needs a brightfield H&E image.")
    if not mask.chunks:
        raise NoTissue(f"{slide.path}: no tissue found.")
    return found


def _classify(
    slide: Slide, region_um: shapely.Geometry | None, needs_he: bool
) -> tuple[SparseMap, stain.Palette]:
    extent = slide.extent(LABEL_MPP)
    kinds, palette = SparseMap(LABEL_MPP, extent), stain.Palette()
    glass, chunks = _overview(slide, region_um)
    for chunk in chunks:
        window = chunk.grown(1).intersection(extent)
        rgb, unreadable = slide.read_marked(window, LABEL_MPP)
        balanced = stain.white_balanced(rgb, glass)
        found = stain.classify(balanced, needs_he=needs_he)
        if unreadable is not None:
            found[unreadable] = Pixel.UNREADABLE
        core = chunk.relative_to(window).slices
        kinds.write(chunk, found[core])
        palette.add(balanced[core], found[core] * _within(region_um, chunk))
    return kinds, palette


def _overview(slide: Slide, region_um: shapely.Geometry | None) -> tuple[tuple[float, ...], list[PixelBox]]:
    """Return the color of the glass and the chunks that hold anything else, from one quick look."""
    extent = slide.extent(LABEL_MPP)
    step = 1 if max(extent.width, extent.height) <= 2 * CHUNK_PX else _OVERVIEW_STEP
    samples = [np.empty((0, 3), np.uint8)]
    darkest: dict[PixelBox, NDArray[np.uint8]] = {}
    for piece in _near(region_um, extent, extent.tiles(_OVERVIEW_PIECE_PX)):
        seen = PixelBox.covering(piece.bounds_um(LABEL_MPP), LABEL_MPP * step)
        rgb, unreadable = slide.read_marked(seen, LABEL_MPP * step)
        clear = stain.glass_candidates(rgb)
        samples.append(clear[:: len(clear) // _GLASS_SAMPLES_PER_PIECE + 1])
        if unreadable is not None:
            rgb[unreadable] = 0
        for chunk in _near(region_um, extent, piece.tiles(CHUNK_PX)):
            part = PixelBox.covering(chunk.bounds_um(LABEL_MPP), LABEL_MPP * step).relative_to(seen)
            darkest[chunk] = rgb[part.slices].min(axis=0).min(axis=0)
    glass = stain.glass_color(np.concatenate(samples))
    return glass, [
        chunk
        for chunk, color in darkest.items()
        if not stain.is_blank(stain.white_balanced(color[None, None], glass))
    ]


def _near(
    region_um: shapely.Geometry | None, extent: PixelBox, boxes: Iterator[PixelBox]
) -> Iterator[PixelBox]:
    for box in boxes:
        if region_um is None or region_um.intersects(
            shapely.box(*box.grown(_CONTEXT_PX).bounds_um(LABEL_MPP))
        ):
            yield box.intersection(extent)


def _within(region_um: shapely.Geometry | None, box: PixelBox) -> Mask:
    """Return which pixels of `box` have their centre in the region."""
    shape = box.height, box.width
    outline = shapely.box(*box.bounds_um(LABEL_MPP))
    if region_um is None or region_um.contains(outline):
        return np.ones(shape, bool)
    if not region_um.intersects(outline):
        return np.zeros(shape, bool)
    if max(shape) > 32:  # halving leaves only the pixels along the region's edge to test one by one
        inside = np.empty(shape, bool)
        for tile in PixelBox(0, 0, box.width, box.height).tiles(-(-max(shape) // 2)):
            part = PixelBox(box.x + tile.x, box.y + tile.y, tile.width, tile.height).intersection(box)
            inside[part.relative_to(box).slices] = _within(region_um, part)
        return inside
    y, x = np.ogrid[box.slices]
    return np.asarray(shapely.intersects_xy(region_um, (x + 0.5) * LABEL_MPP, (y + 0.5) * LABEL_MPP))


def _outline(kinds: NDArray[np.uint8]) -> tuple[Mask, Mask, Mask]:
    """Turn single pixels' kinds into areas of tissue, ink and damage."""
    unreadable = kinds == Pixel.UNREADABLE
    ink = kinds == Pixel.INK
    if ink.any():
        ink = _morph(ink, cv2.MORPH_OPEN, _INK_RADIUS_PX)
        ink = _morph(_components_with(ink, ink, _INK_MARK_PX), cv2.MORPH_DILATE, _INK_FRINGE_PX) & ~unreadable
    usable = ~(ink | unreadable)
    tissue = _morph((kinds != Pixel.GLASS) & usable, cv2.MORPH_CLOSE, _GAP_RADIUS_PX)
    tissue = _components_with(
        tissue, (kinds == Pixel.STAINED) & usable, min(_FRAGMENT_PX, kinds.size // 50 + 1)
    )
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
    return is_kept.take(labels)
