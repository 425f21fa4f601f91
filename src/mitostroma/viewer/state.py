"""What the slide page is told. The page computes no measurement itself."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import get_args

import numpy as np
import shapely

from mitostroma.classes import Lesion
from mitostroma.files import digest_of
from mitostroma.measure.columns import MEASUREMENTS, Measurements, Part
from mitostroma.measure.measurer import Measured
from mitostroma.measure.mitoses import Mitoses, Spot
from mitostroma.measure.notes import about_bed
from mitostroma.measure.outlines import polygons_of, rings_of
from mitostroma.measure.score import nottingham_grade
from mitostroma.review.acting import why_not_signable
from mitostroma.review.log import Draw
from mitostroma.review.signatures import signatures, what_stands
from mitostroma.viewer.blind import Json
from mitostroma.viewer.opened import Snapshot

TOLERANCE_UM = 2.0  # of outlines


def describe_state(snapshot: Snapshot, warnings: Mapping[str, str]) -> Json:
    result, measured = snapshot.result, snapshot.measured
    review, spots, run = measured.review, measured.spots, result.run
    is_decided = measured.chosen is not None and measured.chosen.is_reviewed
    measurements = measured.figures if is_decided else _as_reported(snapshot)
    tubules, pleomorphism = review.entered("tubules"), review.entered("pleomorphism")
    bed_notes = list(about_bed(measured.layout))
    counted_or_decided = np.flatnonzero(measured.mitoses.counted | (measured.mitoses.verdicts != ""))
    marked = np.unique(np.concatenate([counted_or_decided, *(spot.near_misses for spot in spots)]))
    return {
        "version": digest_of((snapshot.revision, warnings)),  # changes with anything new to show
        "revision": snapshot.revision,
        "steps": len(review.actions),
        "analysis": digest_of((result.findings_sha256, run)),
        "outlines": digest_of((result.findings_sha256, run, [draw.id for draw in review.all_of(Draw)])),
        "has_later_analysis": result.kept_in is not None,
        "warnings": warnings,
        "slide": {
            "mpp": run.mpp,
            "size_um": [run.width_px * run.mpp, run.height_px * run.mpp],
            "tissue_bounds_um": result.overview_bounds_um,
        },
        "has_candidates": measured.findings.candidates is not None,
        "has_cells": measured.findings.cells is not None,
        "automatic": result.measurements.model_dump() | {"score_range": result.score_range},
        "measurements": measurements.model_dump() | {"score_range": measurements.score_range},
        "cutoffs": asdict(measured.cutoffs) if is_decided and measured.cutoffs else None,
        "spots": [_spot(measured, spot) for spot in spots],
        "chosen": spots.index(measured.chosen) if measured.chosen else None,
        "pin_um": review.pin_um,
        "marks": _candidates(measured.mitoses, marked),
        "tubules": tubules,
        "pleomorphism": pleomorphism,
        "grade": nottingham_grade(tubules, pleomorphism, measurements.mitotic_score) if is_decided else None,
        "stage": what_stands(review, result, result.analysis_id).stage,
        "obstacles": {part: why_not_signable(part, measured) for part in get_args(Part)},
        "sign_offs": {
            part: sign.step.model_dump(mode="json", include={"name", "time", "verdict", "reason"})
            | {"lapsed": sign.lapsed}
            for part, sign in signatures(review).items()
        },
        "bed_notes": bed_notes,
        "notes": [note for note in measured.notes if note not in bed_notes],
    }


def _as_reported(snapshot: Snapshot) -> Measurements:
    """Until the hot spot is decided, show its count, estimate and score as the report has them."""
    measured, spot = snapshot.measured, snapshot.measured.chosen
    if not spot or spot.is_pinned or measured.review.all_of(Draw):
        return measured.as_detected
    # The stored ones, which an earlier release may have estimated by another rule.
    stored = {name: snapshot.result[name] for name, row in MEASUREMENTS.items() if row.part == "mitoses"}
    return measured.figures.model_copy(update=stored)


def _spot(measured: Measured, spot: Spot) -> Json:
    return vars(spot) | {
        "circle": spot.circle and asdict(spot.circle),
        "is_rival": spot in measured.rivals,
        "candidates": _candidates(measured.mitoses, spot.candidates),
        "near_misses": _candidates(measured.mitoses, spot.near_misses),
    }


def _candidates(mitoses: Mitoses, indices: np.ndarray) -> list[tuple[object, ...]]:
    """Rows of x, y, confidence, verdict and whether it counts. There are thousands, so they have no keys."""
    x_um, y_um = mitoses.points_um[indices].T.tolist()
    scores = mitoses.scores[indices].astype(float).round(3).tolist()
    confidences = [None if math.isnan(score) else score for score in scores]
    verdicts, counted = mitoses.verdicts[indices].tolist(), mitoses.counted[indices].tolist()
    return list(zip(x_um, y_um, confidences, verdicts, counted, strict=True))


def describe_outlines(measured: Measured) -> Json:
    """No decision changes these shapes, and they are too large to send with each one."""
    # A drawing keeps its number when an earlier one is removed.
    ids = [step.id for step in measured.review.actions if isinstance(step, Draw)]
    return {
        "bed": _rings(measured.bed.envelope_um),
        "field": _rings(measured.field.shape_um if measured.field else None),
        "analyzed": _rings(measured.findings.region_um),
        "regions": _regions(measured),
        "drawn": [
            {
                "id": draw.id,
                "kind": draw.kind,
                "number": ids.index(draw.id) + 1,
                "rings": [draw.ring_um, *draw.holes_um],
            }
            for draw in measured.review.all_of(Draw)
        ],
    }


def _regions(measured: Measured) -> list[object]:
    """The model's regions that the reader has left alone. In a user's own bed they are only suspected."""
    layout, kinds = measured.layout, {row.key for row in Lesion.rows()}
    corrected = shapely.union_all([d.shape_um for d in measured.review.all_of(Draw) if d.kind in kinds])
    is_own = layout.bed_source in ("roi", "drawn")
    return [
        {"kind": region.kind.key, "is_suspected": is_own, "rings": _rings(part)}
        for region in layout.lesions
        for part in polygons_of(region.shape_um).geoms
        if not part.buffer(-2 * TOLERANCE_UM).is_empty
        and not corrected.contains(part.representative_point())
        and (not is_own or part.intersects(layout.bed.envelope_um))
    ]


def _rings(shape_um: shapely.Geometry | None) -> list[object]:
    return [ring.round(1).tolist() for ring in rings_of(shape_um.simplify(TOLERANCE_UM))] if shape_um else []
