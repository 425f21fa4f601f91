"""From the layers of a slide to the findings in one region of it."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import shapely

from mitostroma.classes import Lesion, Tissue
from mitostroma.engine.block import FAULTS, LABELS, Fault
from mitostroma.engine.crowding import discount_crowded
from mitostroma.engine.merge import merge_figures
from mitostroma.engine.search import Layer
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.outlines import Stencil
from mitostroma.measure.tumor_cells import find_lesions, is_unfamiliar
from mitostroma.models.card import Card
from mitostroma.points import PointTable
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
    cells, found = (_on_tissue(layer, labels, region_um) for layer in (tissue, mitosis))
    probabilities = {row: lesion.maps[row.key] for row in Lesion.rows()} if lesion else None
    threshold = lesion.model.card.threshold if lesion else None
    lesions = find_lesions(labels, cells, probabilities, threshold=threshold or 1)
    return Findings(
        labels=labels,
        candidates=_candidates(found, mitosis.model.card, labels) if mitosis and found else None,
        cells=cells,
        lesions=lesions if lesion else None,
        is_unfamiliar=is_unfamiliar(labels, cells, probabilities, lesions),
        excluded_mm2=dict(Counter(surveyed.excluded_mm2(region_um)) + Counter(faulty_mm2)),
        epithelium_probability=epithelium and _on(labels, epithelium),
    )


def _on(labels: SparseMap, values: SparseMap) -> SparseMap:
    chunks = {box: values.read(box) * (chunk > 0) for box, chunk in labels.chunks.items()}
    return SparseMap(LABEL_MPP, labels.extent, chunks)


def _on_tissue(
    layer: Layer | None, labels: SparseMap, region_um: shapely.Geometry | None
) -> PointTable | None:
    if not (layer and labels.chunks and (table := layer.points_near(region_um))):
        return None
    # The image may end up to half a pixel beyond the label map.
    last_centre_um = (np.array([labels.extent.right, labels.extent.bottom], np.float32) - 0.5) * LABEL_MPP
    return table.take(np.flatnonzero(labels.at(np.minimum(table.points_um, last_centre_um))))


def _candidates(found: PointTable, card: Card, labels: SparseMap) -> Candidates:
    found = found.take(merge_figures(found.points_um, found.scores, card.merge_um))
    if card.usual_doubt_per_mm2:
        found.scores[:] = discount_crowded(found.points_um, found.scores, labels, card.usual_doubt_per_mm2)
        found = found.take(np.argsort(-found.scores, kind="stable"))
    assert card.threshold is not None  # the card's schema demands it
    return Candidates(**vars(found), threshold=card.threshold, errors=card.detector_errors)
