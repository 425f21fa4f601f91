"""What the slide page is told. Every figure comes from the measurement: the page computes none."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from mitostroma.measure.measurer import Measured
from mitostroma.measure.mitoses import Mitoses, Spot
from mitostroma.measure.notes import about_bed
from mitostroma.measure.score import highest_counts
from mitostroma.results.result import Result
from mitostroma.review import Draw, signatures
from mitostroma.viewer.blind import Json
from mitostroma.viewer.opened import Snapshot


def version_of(snapshot: Snapshot, warnings: Mapping[str, str]) -> str:
    """Changes whenever the page has something new to show."""
    return _digest(snapshot.revision, warnings)


def describe_state(snapshot: Snapshot, warnings: Mapping[str, str]) -> Json:
    result, measurement = snapshot.result, snapshot.measurement
    review, spots = measurement.review, measurement.spots
    bed_notes = list(about_bed(measurement.layout))
    return {
        "version": version_of(snapshot, warnings),
        "revision": snapshot.revision,
        "steps": len(review.actions),
        "analysis": _digest(result.findings_sha256, result.run),
        "outlines": _digest(result.findings_sha256, result.run, [draw.id for draw in review.all_of(Draw)]),
        "has_later_analysis": result.kept_in is not None,
        "warnings": warnings,
        "slide": _slide(result),
        "has_candidates": measurement.findings.candidates is not None,
        "has_cells": measurement.findings.cells is not None,
        "automatic": result.figures.model_dump() | {"score_range": result.score_range},
        "figures": measurement.figures.model_dump(),
        "highest_counts": highest_counts(result.run.settings.hotspot_area_mm2),
        "cutoffs": measurement.cutoffs and asdict(measurement.cutoffs),
        "spots": [_spot(measurement, spot) for spot in spots],
        "chosen": spots.index(measurement.chosen) if measurement.chosen else None,
        "pin_um": review.pin_um,
        "marks": _figures(measurement.mitoses, _marked(measurement)),
        "tubules": review.entered("tubules"),
        "pleomorphism": review.entered("pleomorphism"),
        "grade": measurement.grade,
        "stage": snapshot.reviewed.stage,
        "sign_offs": {
            part: sign.step.model_dump(mode="json", include={"name", "time", "verdict", "reason"})
            | {"lapsed": sign.lapsed}
            for part, sign in signatures(review).items()
        },
        "bed_notes": bed_notes,
        "notes": [note for note in measurement.notes if note not in bed_notes],
    }


def _slide(result: Result) -> Json:
    run = result.run
    return {
        "mpp": run.mpp,
        "size_um": [run.width_px * run.mpp, run.height_px * run.mpp],
        "tissue_bounds_um": result.overview_bounds_um,
    }


def _spot(measurement: Measured, spot: Spot) -> Json:
    return {
        "circle": spot.circle and asdict(spot.circle),
        "area_mm2": spot.area_mm2,
        "is_pinned": spot.is_pinned,
        "is_rival": spot in measurement.rivals,
        "count": spot.count,
        "score": spot.score,
        "undecided": spot.undecided,
        "figures": _figures(measurement.mitoses, spot.figures),
        "near_misses": _figures(measurement.mitoses, spot.near_misses),
    }


def _marked(measurement: Measured) -> np.ndarray:
    mitoses = measurement.mitoses
    is_marked = mitoses.counted | (mitoses.verdicts != "")
    for spot in measurement.spots:
        is_marked[spot.near_misses] = True
    return np.flatnonzero(is_marked)


def _figures(mitoses: Mitoses, indices: np.ndarray) -> list[tuple[object, ...]]:
    """Rows of x, y, confidence, verdict and whether it counts. There are thousands, so they have no keys."""
    x_um, y_um = mitoses.points_um[indices].T.tolist()
    scores = mitoses.scores[indices].astype(float).round(3).tolist()
    confidences = [None if math.isnan(score) else score for score in scores]
    verdicts, counted = mitoses.verdicts[indices].tolist(), mitoses.counted[indices].tolist()
    return list(zip(x_um, y_um, confidences, verdicts, counted, strict=True))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
