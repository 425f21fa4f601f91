"""Running one block: a pure function of the slide and a model, with a small output."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.engine.loaded import LoadedModel
from mitostroma.engine.plan import Block, Tile
from mitostroma.engine.sampling import label_box, sample_at_labels
from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.models.interfaces import SlideState, Window
from mitostroma.slides import Slide
from mitostroma.survey.quality import find_blur

_CLASSES = (Tissue.EPITHELIUM, Tissue.STROMA, Tissue.OTHER)


class Fault(IntEnum):
    """Why tissue is left out. Where both apply, the higher counts."""

    BLUR = 1
    UNREADABLE = 2


@dataclass(frozen=True)
class Job:
    """What all of one model's blocks on one slide share."""

    slide: Slide
    model: LoadedModel
    state: SlideState
    checks_focus: bool
    keeps_probability: bool


@dataclass(frozen=True)
class BlockOutput:
    """Plain arrays, to store or send. The maps cover `output_box` and know nothing of the tissue mask."""

    faults: NDArray[np.uint8]
    labels: NDArray[np.uint8]  # empty from a detector
    probability: NDArray[np.uint8]  # empty unless it is kept
    points_um: Points
    scores: NDArray[np.float32]
    vertices_um: Points  # of all outlines, one after the other
    vertex_counts: NDArray[np.int64]  # empty if the detector draws none


def output_box(block: Block, mpp: float) -> PixelBox:
    return label_box(block.core, mpp)


def run_block(job: Job, block: Block) -> BlockOutput:
    mpp, area = job.model.card.mpp, block.window
    rgb, unreadable = job.slide.read_marked(area, mpp)
    windows = [_cut(rgb, area, tile) for tile in block.tiles]
    labels = probability = np.zeros((0, 0), np.uint8)
    figures: list[tuple[Points, float, Points | None]] = []
    if block.role == "tissue":
        labels, probability = _segment(job, block, windows)
    else:
        figures = _detect(job, block, windows)
    outlines = [outline for _, _, outline in figures if outline is not None]
    return BlockOutput(
        faults=_faults(job, block, unreadable),
        labels=labels,
        probability=probability,
        points_um=np.array([point for point, _, _ in figures]).reshape(-1, 2),
        scores=np.array([score for _, score, _ in figures], np.float32),
        vertices_um=np.concatenate([np.zeros((0, 2)), *outlines]),
        vertex_counts=np.array([len(outline) for outline in outlines], np.int64),
    )


def _cut(rgb: Rgb, area: PixelBox, tile: Tile) -> Window:
    return Window(rgb[tile.window.relative_to(area).slices], tile.core.relative_to(tile.window))


def _segment(job: Job, block: Block, windows: list[Window]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    card = job.model.card
    box = output_box(block, card.mpp)
    labels = np.zeros((box.height, box.width), np.uint8)
    probability = np.zeros(labels.shape if job.keeps_probability else (0, 0), np.uint8)
    for tile, window in zip(block.tiles, windows, strict=True):
        wanted = label_box(tile.core, card.mpp)
        by_channel = sample_at_labels(
            job.model.segmenter.segment(window, job.state), tile.window, card.mpp, wanted
        )
        by_class = np.zeros((wanted.height, wanted.width, len(_CLASSES)), np.float32)
        for channel, name in enumerate(card.classes):
            by_class[..., _CLASSES.index(Tissue[name.upper()])] += by_channel[..., channel]
        place = wanted.relative_to(box).slices
        labels[place] = np.take(_CLASSES, by_class.argmax(axis=2))
        if job.keeps_probability:
            probability[place] = 1 + np.rint(254 * by_class[..., 0].clip(0, 1))
    return labels, probability


def _detect(job: Job, block: Block, windows: list[Window]) -> list[tuple[Points, float, Points | None]]:
    """Return the position, score and outline of each candidate, from the one tile whose core holds it."""
    mpp = job.model.card.mpp
    figures = []
    for tile, window in zip(block.tiles, windows, strict=True):
        found = job.model.detector.detect(window, job.state)
        corner = tile.window.x, tile.window.y
        for index in np.flatnonzero(window.core.contains(found.points_px)):
            outline = None if found.outlines_px is None else (found.outlines_px[index] + corner) * mpp
            figures.append(((found.points_px[index] + corner) * mpp, found.scores[index], outline))
    return figures


def _faults(job: Job, block: Block, unreadable: NDArray[np.bool_] | None) -> NDArray[np.uint8]:
    mpp = job.model.card.mpp
    box = output_box(block, mpp)
    faults = np.zeros((box.height, box.width), np.uint8)
    for tile in block.tiles:
        wanted = label_box(tile.core, mpp)
        if wanted.is_empty:
            continue
        part = faults[wanted.relative_to(box).slices]
        if job.checks_focus:
            part[find_blur(job.slide, wanted)] = Fault.BLUR
        if unreadable is not None:
            lost = unreadable[tile.window.relative_to(block.window).slices].astype(np.float32)[..., None]
            part[sample_at_labels(lost, tile.window, mpp, wanted)[..., 0] >= 0.5] = Fault.UNREADABLE
    return faults
