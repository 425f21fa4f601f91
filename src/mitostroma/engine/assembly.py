"""From the layers of a slide to the findings in one region of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import shapely

from mitostroma.classes import Cell, Lesion, Tissue
from mitostroma.engine.block import FAULTS, LABELS, TOO_SOFT, Fault
from mitostroma.engine.crowding import discount_crowded
from mitostroma.engine.merge import merge_figures
from mitostroma.engine.search import Layer
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.measure.bed import cut_bed
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.outlines import Stencil
from mitostroma.measure.tumor_cells import find_lesions, in_tumor_cells
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.points import PointTable
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.survey.mask import Survey


def sound_tissue(
    surveyed: Survey, layers: Mapping[str, Layer], region_um: shapely.Geometry | None
) -> Findings:
    """Return the map and the cells where the region has no fault. Without a tissue layer, it is all Other."""
    tissue = layers.get("tissue")
    labels = SparseMap(LABEL_MPP, next(iter(layers.values())).extent)
    stencil = None if region_um is None else Stencil(region_um, LABEL_MPP)
    faulty_px = np.zeros(max(Fault) + 1, int)
    for box, chunk in surveyed.mask.chunks_near(region_um):
        wanted = (chunk > 0) & stencil.mask(box) if stencil else chunk > 0
        for layer in layers.values():
            if (faults := layer.maps[FAULTS].chunks.get(box)) is not None:
                faulty_px += np.bincount(faults[wanted], minlength=len(faulty_px))
                wanted &= faults == 0
        labels.write(box, wanted * (tissue.maps[LABELS].read(box) if tissue else np.uint8(Tissue.OTHER)))
    faulty_mm2 = {fault.name.lower(): int(faulty_px[fault]) * LABEL_MPP**2 / UM2_PER_MM2 for fault in Fault}
    epithelium = tissue.maps.get(Tissue.EPITHELIUM.key) if tissue else None
    return Findings(
        labels=labels,
        candidates=None,
        cells=_on_tissue(tissue, labels, region_um),
        excluded_mm2=dict(Counter(surveyed.excluded_mm2(region_um)) + Counter(faulty_mm2)),
        epithelium_probability=epithelium and _on(labels, epithelium),
    )


def with_lesions(found: Findings, lesion: Layer | None) -> Findings:
    probabilities = {row: lesion.maps[row.key] for row in Lesion.rows()} if lesion else None
    threshold = (lesion and lesion.model.card.threshold) or 1
    lesions, is_unfamiliar = find_lesions(found.labels, found.cells, probabilities, threshold=threshold)
    return replace(found, lesions=lesions if lesion else None, is_unfamiliar=is_unfamiliar)


def with_candidates(
    found: Findings, detector: Layer, region_um: shapely.Geometry | None, *, knows_cells: bool
) -> Findings:
    """Keep to `found.searched_um`, though blocks reach further, so that other regions change nothing."""
    labels, card, searched_um = found.labels, detector.model.card, found.searched_um
    table = _on_tissue(detector, labels, region_um) or PointTable.joined([])
    table = table.take(merge_figures(table.points_um, table.scores, card.merge_um))
    if card.usual_doubt_per_mm2:
        table.scores[:] = discount_crowded(table.points_um, table.scores, labels, card.usual_doubt_per_mm2)
        table = table.take(np.argsort(-table.scores, kind="stable"))
    too_soft = _on(labels, detector.maps[TOO_SOFT]) if TOO_SOFT in detector.maps else None
    if searched_um is not None:
        table = table.take(np.flatnonzero(shapely.intersects_xy(searched_um, *table.points_um.T)))
        too_soft = too_soft and _on(cut_bed(labels, searched_um).labels, too_soft)
    classes = np.full(len(table.scores), Cell.EPITHELIAL, np.uint8)
    if knows_cells and not found.is_unfamiliar:
        classes[~in_tumor_cells(table.points_um, labels, found.cells)] = Cell.STROMAL
    assert card.threshold is not None  # the card's schema demands it
    kept = vars(replace(table, classes=classes))
    errors = DetectorErrors.stated(card.false_positives_per_mm2, card.recall)
    candidates = Candidates(**kept, threshold=card.threshold, errors=errors)
    return replace(found, candidates=candidates, too_soft=too_soft)


def _on(labels: SparseMap, values: SparseMap) -> SparseMap:
    kept = SparseMap(LABEL_MPP, labels.extent).packed()
    for box in labels.chunks.keys() & values.chunks.keys():
        kept.write(box, values.chunks[box] * (labels.chunks[box] > 0))
    return kept


def _on_tissue(
    layer: Layer | None, labels: SparseMap, region_um: shapely.Geometry | None
) -> PointTable | None:
    if not (layer and labels.chunks and (table := layer.points_near(region_um))):
        return None
    # The image may end up to half a pixel beyond the label map.
    last_centre_um = (np.array([labels.extent.right, labels.extent.bottom], np.float32) - 0.5) * LABEL_MPP
    return table.take(np.flatnonzero(labels.at(np.minimum(table.points_um, last_centre_um))))
