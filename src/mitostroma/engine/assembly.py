"""From the layers of a slide to the findings in one region of it."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma import measures
from mitostroma.classes import Lesion, Tissue
from mitostroma.engine.block import FAULTS, LABELS, Fault
from mitostroma.engine.search import Layer
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.measurement import Candidates, Findings, Lesions
from mitostroma.measures.outlines import Stencil
from mitostroma.mitosis import merge_figures
from mitostroma.mitosis.crowding import discount_crowded
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.survey.mask import Survey


def assemble(surveyed: Survey, layers: Mapping[str, Layer], region_um: shapely.Geometry | None) -> Findings:
    """Only what lies on sound tissue in the region comes out. Without a tissue layer, it is all Other."""
    tissue, lesion, mitosis = (layers.get(name) for name in ("tissue", "lesion", "mitosis"))
    labels = SparseMap(LABEL_MPP, next(iter(layers.values())).extent)
    stencil = None if region_um is None else Stencil(region_um, LABEL_MPP)
    faulty_px = np.zeros(max(Fault) + 1, int)
    for box, chunk in sorted(surveyed.mask.chunks_near(region_um)):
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
        candidates=_candidates(mitosis, labels) if mitosis and labels.chunks else None,
        lesions=_lesions(labels, lesion) if lesion else None,
        excluded_mm2=dict(Counter(surveyed.excluded_mm2(region_um)) + Counter(faulty_mm2)),
        epithelium_probability=epithelium and _on(labels, epithelium),
    )


def _on(labels: SparseMap, values: SparseMap) -> SparseMap:
    chunks = {box: values.read(box) * (chunk > 0) for box, chunk in labels.chunks.items()}
    return SparseMap(LABEL_MPP, labels.extent, chunks)


def _lesions(labels: SparseMap, layer: Layer) -> Lesions:
    probabilities = {row: layer.maps[row.key] for row in Lesion.rows()}
    threshold = layer.model.card.threshold
    assert threshold is not None  # the card's schema demands it
    regions = measures.find_lesion_regions(labels, probabilities, threshold=threshold)
    left_out_um = shapely.union_all([region.shape_um for region in regions])
    invasive = measures.invasive_epithelium(
        labels, probabilities, threshold=threshold, left_out_um=left_out_um
    )
    if not (holds_invasive := measures.holds_invasive(labels, invasive, probabilities)):
        # The unsure rest is left out with the bed, and must be shown as that.
        regions = measures.find_lesion_regions(labels, probabilities, threshold=min(threshold, 0.5))
    return Lesions(tuple(regions), invasive, holds_invasive)


def _candidates(layer: Layer, labels: SparseMap) -> Candidates:
    card, points_um, scores = layer.model.card, np.concatenate(layer.points_um), np.concatenate(layer.scores)
    # The image may end up to half a pixel beyond the label map.
    last_centre_um = (np.array([labels.extent.right, labels.extent.bottom]) - 0.5) * LABEL_MPP
    on_tissue = np.flatnonzero(labels.at(np.minimum(points_um, last_centre_um)))
    kept: NDArray[np.intp] = on_tissue[merge_figures(points_um[on_tissue], scores[on_tissue], card.merge_um)]
    if card.usual_doubt_per_mm2:
        scores[kept] = discount_crowded(points_um[kept], scores[kept], labels, card.usual_doubt_per_mm2)
        kept = kept[np.argsort(-scores[kept], kind="stable")]
    assert card.threshold is not None  # the card's schema demands it
    return Candidates(
        points_um=points_um[kept],
        scores=scores[kept],
        outlines_um=[layer.outlines_um[index] for index in kept] if layer.outlines_um else None,
        threshold=card.threshold,
        errors=card.detector_errors,
    )
