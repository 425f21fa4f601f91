"""Putting blocks together, in whatever order they finish."""

import numpy as np
from numpy.typing import NDArray

from mitostroma.classes import Tissue
from mitostroma.engine.block import BlockOutput, Fault
from mitostroma.geometry import UM2_PER_MM2, PixelBox, Points
from mitostroma.mitosis import merge_figures
from mitostroma.mitosis.crowding import discount_crowded
from mitostroma.models.card import Card
from mitostroma.raster import CHUNK_PX, LABEL_MPP, SparseMap
from mitostroma.results.findings import Candidates


class Assembly:
    """What the blocks so far have found. Only what lies on sound tissue of `mask` comes out."""

    def __init__(self, mask: SparseMap) -> None:
        self._mask = mask
        self._faults, self._labels, self._probability = (SparseMap(LABEL_MPP, mask.extent) for _ in range(3))
        self._points_um = [np.zeros((0, 2))]
        self._scores = [np.zeros(0, np.float32)]
        self._outlines_um: list[Points] = []

    def add(self, box: PixelBox, output: BlockOutput) -> None:
        for target, values in (
            (self._faults, output.faults),
            (self._labels, output.labels),
            (self._probability, output.probability),
        ):
            if values.any():
                target.write(box, np.maximum(target.read(box), values))
        self._points_um.append(output.points_um)
        self._scores.append(output.scores)
        self._outlines_um += np.split(output.vertices_um, output.vertex_counts.cumsum())[:-1]

    def labels(self) -> SparseMap:
        return self._on_sound_tissue(self._labels)

    def unclassified_labels(self) -> SparseMap:
        """Stand in for the labels where no segmenter ran: all that was analyzed is Other."""
        chunks = {box: np.full((CHUNK_PX, CHUNK_PX), Tissue.OTHER, np.uint8) for box in self._mask.chunks}
        return self._on_sound_tissue(SparseMap(LABEL_MPP, self._mask.extent, chunks))

    def probability(self) -> SparseMap:
        return self._on_sound_tissue(self._probability)

    def excluded_mm2(self) -> dict[str, float]:
        counts = np.zeros(max(Fault) + 1, int)
        for box, faults in self._faults.chunks.items():
            counts += np.bincount(faults[self._mask.read(box) > 0], minlength=len(counts))
        pixel_mm2 = LABEL_MPP**2 / UM2_PER_MM2
        return {fault.name.lower(): int(counts[fault]) * pixel_mm2 for fault in Fault if counts[fault]}

    def candidates(self, card: Card, labels: SparseMap) -> Candidates:
        points_um, scores = np.concatenate(self._points_um), np.concatenate(self._scores)
        # The image may end up to half a pixel beyond the label map.
        last_centre_um = (np.array([labels.extent.right, labels.extent.bottom]) - 0.5) * LABEL_MPP
        on_tissue = np.flatnonzero(labels.at(np.minimum(points_um, last_centre_um)))
        kept: NDArray[np.intp] = on_tissue[
            merge_figures(points_um[on_tissue], scores[on_tissue], card.merge_um)
        ]
        if card.usual_doubt_per_mm2:
            scores[kept] = discount_crowded(points_um[kept], scores[kept], labels, card.usual_doubt_per_mm2)
            kept = kept[np.argsort(-scores[kept], kind="stable")]
        assert card.threshold is not None  # the card's schema demands it of a detector
        return Candidates(
            points_um=points_um[kept],
            scores=scores[kept],
            outlines_um=[self._outlines_um[index] for index in kept] if self._outlines_um else None,
            threshold=card.threshold,
            false_positives_per_mm2=card.false_positives_per_mm2,
        )

    def _on_sound_tissue(self, values: SparseMap) -> SparseMap:
        kept = SparseMap(LABEL_MPP, values.extent)
        for box in sorted(values.chunks):
            kept.write(box, values.chunks[box] * ((self._mask.read(box) > 0) & (self._faults.read(box) == 0)))
        return kept
