"""Running one block: a pure function of the slide and a model, with a small output."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import cast

import numpy as np
from numpy.typing import NDArray

from mitostroma.engine.plan import Block, Tile
from mitostroma.engine.sampling import label_box, sample_at_labels
from mitostroma.geometry import PixelBox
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
    slide, mpp = seen(job.slide, job.facts), job.model.card.mpp
    # A detector gets a deeper stain than the one on which the focus check's thresholds were chosen.
    for_model = seen(job.slide, job.facts, by_detector=job.model.is_detector)
    box, tables, is_damaged = output_box(block, mpp), [], False
    maps = {name: np.zeros((box.height, box.width), np.uint8) for name in (*job.maps, FAULTS)}
    # Tile by tile, so that no glass between them is read and few pixels are held at a time.
    for tile in block.tiles:
        wanted = label_box(tile.core, mpp)
        parts = {name: values[wanted.relative_to(box).slices] for name, values in maps.items()}
        rgb, unreadable = for_model.read_marked(tile.window, mpp)
        if job.checks_focus:
            parts[FAULTS][find_blur(slide, wanted)] = Fault.BLUR
        if TOO_SOFT in parts:
            parts[TOO_SOFT][:] = find_blur(slide, wanted, DETECTOR_MPP)
        if unreadable is not None:
            lost = sample_at_labels(unreadable.astype(np.float32)[..., None], tile.window, mpp, wanted)
            parts[FAULTS][lost[..., 0] >= 0.5] = Fault.UNREADABLE
            is_damaged = True
        window = Window(rgb, tile.core.relative_to(tile.window))
        if job.model.is_detector:
            tables.append(_in_core(cast(Detector, job.model.method).detect(window, job.state), tile, mpp))
        elif (nuclei := _segment(job, tile, window, parts)) is not None:
            tables.append(nuclei)
    if not maps[FAULTS].any():
        del maps[FAULTS]
    points = pack_points(POINTS, PointTable.joined(tables)) if tables else {}
    return maps | points | {"device": np.array(job.model.device), IS_DAMAGED: np.array(is_damaged)}


def _segment(job: Job, tile: Tile, window: Window, parts: dict[str, NDArray[np.uint8]]) -> PointTable | None:
    """Fill the tile's `parts` of the maps, and return its nuclei if the model can find them."""
    card, rows = job.model.card, job.model.card.class_table.rows()
    keys = [row.key for row in rows]
    probabilities, nuclei = cast(Segmenter, job.model.method).segment(window, job.state)
    by_channel = sample_at_labels(probabilities, tile.window, card.mpp, label_box(tile.core, card.mpp))
    by_class = np.zeros((*by_channel.shape[:2], len(rows)), np.float32)
    for channel, key in enumerate(card.classes):
        by_class[..., keys.index(key)] += by_channel[..., channel]
    for name in job.maps:
        parts[name][:] = (
            np.take(rows, by_class.argmax(axis=2))
            if name == LABELS
            else as_bytes(by_class[..., keys.index(name)])
        )
    if not (nuclei and card.cells and job.slide.mpp <= card.cells.max_mpp):
        return None
    table = _in_core(nuclei, tile, card.mpp)
    return replace(table, points_um=table.points_um.astype(np.float32))  # there are millions


def _in_core(found: Detections, tile: Tile, mpp: float) -> PointTable:
    """Take each point from the one tile whose core holds it."""
    corner = tile.window.x, tile.window.y
    outlines_um = found.outlines_px and [(outline + corner) * mpp for outline in found.outlines_px]
    scores = found.scores.astype(np.float32)
    table = PointTable((found.points_px + corner) * mpp, scores, outlines_um, classes=found.classes)
    return table.take(np.flatnonzero(tile.core.relative_to(tile.window).contains(found.points_px)))
