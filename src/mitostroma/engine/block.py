"""Running one block: a pure function of the slide and a model, with a small output."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import cast

import numpy as np
from numpy.typing import NDArray

from mitostroma.engine.plan import Block, Tile
from mitostroma.engine.sampling import label_box, sample_at_labels
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.models.interfaces import Detections, Detector, Segmenter, SlideState, Window
from mitostroma.models.runners import LoadedModel
from mitostroma.points import PointTable
from mitostroma.raster import as_bytes
from mitostroma.results.arrays import Arrays, pack_points
from mitostroma.slides import Slide
from mitostroma.survey.facts import Facts
from mitostroma.survey.light import seen
from mitostroma.survey.quality import DETECTOR_MPP, find_blur

# The names of maps. The others are probabilities, named by their class.
LABELS, FAULTS, TOO_SOFT = "labels", "faults", "too_soft"
IS_DAMAGED = "is_damaged"  # whether any pixel that the model saw could not be read
POINTS = "found"  # a model's one table of points


class Fault(IntEnum):
    """Why tissue is left out. Where both apply, the higher counts."""

    BLUR = 1
    UNREADABLE = 2


@dataclass(frozen=True)
class Job:
    """What all of one layer's blocks on one slide share."""

    slide: Slide
    facts: Facts
    model: LoadedModel
    state: SlideState
    checks_focus: bool
    maps: tuple[str, ...]  # those to keep


def output_box(block: Block, mpp: float) -> PixelBox:
    return label_box(block.core, mpp)


def run_block(job: Job, block: Block) -> Arrays:
    """Return plain arrays, to store or send. The maps cover `output_box` and know nothing of the mask."""
    slide, area, mpp = seen(job.slide, job.facts), block.window, job.model.card.mpp
    rgb, unreadable = slide.read_marked(area, mpp)
    windows = [_cut(rgb, area, tile) for tile in block.tiles]
    output = (_detect if job.model.is_detector else _segment)(job, block, windows)
    if (faults := _faults(job, slide, block, unreadable)).any():
        output[FAULTS] = faults
    if TOO_SOFT in job.maps:
        output[TOO_SOFT] = find_blur(slide, output_box(block, mpp), DETECTOR_MPP).view(np.uint8)
    return output | {"device": np.array(job.model.device), IS_DAMAGED: np.array(unreadable is not None)}


def _cut(rgb: Rgb, area: PixelBox, tile: Tile) -> Window:
    return Window(rgb[tile.window.relative_to(area).slices], tile.core.relative_to(tile.window))


def _segment(job: Job, block: Block, windows: list[Window]) -> Arrays:
    card, segmenter = job.model.card, cast(Segmenter, job.model.method)
    box, rows = output_box(block, card.mpp), card.class_table.rows()
    keys = [row.key for row in rows]
    maps = {name: np.zeros((box.height, box.width), np.uint8) for name in job.maps}
    tables = []
    for tile, window in zip(block.tiles, windows, strict=True):
        wanted = label_box(tile.core, card.mpp)
        probabilities, nuclei = segmenter.segment(window, job.state)
        if nuclei and card.cells and job.slide.mpp <= card.cells.max_mpp:
            table = _in_core(nuclei, tile, card.mpp)
            tables.append(replace(table, points_um=table.points_um.astype(np.float32)))  # there are millions
        by_channel = sample_at_labels(probabilities, tile.window, card.mpp, wanted)
        by_class = np.zeros((wanted.height, wanted.width, len(rows)), np.float32)
        for channel, key in enumerate(card.classes):
            by_class[..., keys.index(key)] += by_channel[..., channel]
        for name, values in maps.items():
            values[wanted.relative_to(box).slices] = (
                np.take(rows, by_class.argmax(axis=2))
                if name == LABELS
                else as_bytes(by_class[..., keys.index(name)])
            )
    return maps | (pack_points(POINTS, PointTable.joined(tables)) if tables else {})


def _detect(job: Job, block: Block, windows: list[Window]) -> Arrays:
    detector = cast(Detector, job.model.method)
    tables = [
        _in_core(detector.detect(window, job.state), tile, job.model.card.mpp)
        for tile, window in zip(block.tiles, windows, strict=True)
    ]
    return pack_points(POINTS, PointTable.joined(tables))


def _in_core(found: Detections, tile: Tile, mpp: float) -> PointTable:
    """Take each point from the one tile whose core holds it."""
    corner = tile.window.x, tile.window.y
    outlines_um = found.outlines_px and [(outline + corner) * mpp for outline in found.outlines_px]
    scores = found.scores.astype(np.float32)
    table = PointTable((found.points_px + corner) * mpp, scores, outlines_um, classes=found.classes)
    return table.take(np.flatnonzero(tile.core.relative_to(tile.window).contains(found.points_px)))


def _faults(job: Job, slide: Slide, block: Block, unreadable: NDArray[np.bool_] | None) -> NDArray[np.uint8]:
    mpp = job.model.card.mpp
    box = output_box(block, mpp)
    faults = np.zeros((box.height, box.width), np.uint8)
    for tile in block.tiles:
        wanted = label_box(tile.core, mpp)
        if wanted.is_empty:
            continue
        part = faults[wanted.relative_to(box).slices]
        if job.checks_focus:
            part[find_blur(slide, wanted)] = Fault.BLUR
        if unreadable is not None:
            lost = unreadable[tile.window.relative_to(block.window).slices].astype(np.float32)[..., None]
            part[sample_at_labels(lost, tile.window, mpp, wanted)[..., 0] >= 0.5] = Fault.UNREADABLE
    return faults
