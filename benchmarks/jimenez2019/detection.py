"""Whole fields: what the candidates hold, and what each detector finds."""

import json
import time
from collections import defaultdict

import cv2
import numpy as np
from classification import BY_PATIENT
from scipy.spatial import KDTree
from study import SEED, Study, table, with_interval

from mitostroma.datasets import read_image
from mitostroma.evaluation import MATCH_UM, Predictor, Tally, evaluate
from mitostroma.files import write_text
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.mitosis.jimenez import blue_ratio, candidate_mask, find_candidates, reinhard_normalize
from mitostroma.models.folder import CARD_NAME, Model, load_model
from mitostroma.training.jimenez.fields import Field

CHANCE_POINTS = 200  # per field
KINDS = {
    "mask": "The mask itself",
    "centroids": "Centroid of each region",
    "peaks": "Peaks (`find_candidates`)",
}


def candidates(study: Study) -> str:
    cohorts: defaultdict[str, Tally] = defaultdict(Tally)
    random = np.random.default_rng(SEED)
    for field in study.fields:
        cohorts[field.sample.cohort] += _count_candidates(field, random)
    rows = []
    for kind, name in KINDS.items():
        for cohort, tally in cohorts.items():
            counts = tally.counts
            hits, mitoses = int(counts[f"{kind} hits"]), int(counts["mitoses"])
            recall = f"{100 * hits / max(mitoses, 1):.1f} ({hits} of {mitoses})"
            density = "–" if kind == "mask" else f"{counts[kind] / counts['mm2']:,.0f}"
            rows.append(
                [name, cohort, recall, f"{100 * counts[f'{kind} chance'] / counts['fields']:.0f}", density]
            )
    largest = max(study.fields, key=lambda field: field.image.height_px * field.image.width_px)
    rgb = read_image(largest.sample)
    started_s = time.process_time()
    normalized = reinhard_normalize(rgb, study.target)
    normalized_s = time.process_time()
    find_candidates(normalized, mpp=largest.sample.mpp)
    return table(["Candidates", "Cohort", "Recall, %", "By chance, %", "Per mm²"], rows) + (
        f"CPU seconds for {rgb.shape[1]}×{rgb.shape[0]} pixels: {normalized_s - started_s:.2f} to normalize, "
        f"{time.process_time() - normalized_s:.2f} for the candidates.\n"
    )


def _count_candidates(field: Field, random: np.random.Generator) -> Tally:
    """Chance is the recall of points thrown at random."""
    mask = candidate_mask(blue_ratio(field.store.read(field.image)[..., :3]))
    centroids_px = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[3][1:] + 0.5
    thrown_px = random.random((CHANCE_POINTS, 2)) * mask.shape[::-1]
    asked_px = np.concatenate([thrown_px, field.mitoses_px])
    columns, rows = asked_px.astype(int).clip(0, np.subtract(mask.shape[::-1], 1)).T
    found = {"mask": mask[rows, columns]}
    tally = Tally()
    tally.count(fields=1, mitoses=len(field.mitoses_px), mm2=mask.size * field.mpp**2 / UM2_PER_MM2)
    for kind, points_px in (("centroids", centroids_px), ("peaks", field.candidates_px)):
        found[kind] = KDTree(points_px).query(asked_px)[0] * field.mpp <= MATCH_UM
        tally.count(**{kind: len(points_px)})
    for kind, hit in found.items():
        tally.count(
            **{f"{kind} chance": hit[:CHANCE_POINTS].mean(), f"{kind} hits": hit[CHANCE_POINTS:].sum()}
        )
    return tally


def detection(study: Study) -> str:
    models = {f"`train {method}`": study.default_model(method) for method in ("alexnet", "unet")}
    if (study.out / BY_PATIENT / CARD_NAME).exists():  # the part on classification trains it
        models["AlexNet, paper's recipe"] = load_model(study.out / BY_PATIENT)
    models["Bundled detector"] = load_model("mitosis")
    rows = [[name, *cells] for name, model in models.items() for cells in _detection_cells(study, model)]
    return table(["Model", "Fields", "F1", "Precision", "Recall", "False per mm²", "CPU s per mm²"], rows)


def _detection_cells(study: Study, model: Model) -> list[list[str]]:
    kept = study.out / f"detection-{model.sha256[:12]}.json"
    if not kept.exists():
        predictor, rows = Predictor(model, alone=True), []
        for split, cohort in sorted(
            {(s.split, s.cohort) for s in study.samples if s.split != "train"}, reverse=True
        ):
            started_s = time.process_time()
            (result,) = evaluate(
                predictor, [s for s in study.samples if (s.split, s.cohort) == (split, cohort)]
            )
            seconds_per_mm2 = (time.process_time() - started_s) / result.total.counts["area_mm2"]
            values = result.values
            figures = [f"{values[name] or 0:.2f}" for name in ("precision", "recall")]
            rates = [f"{values['false_per_mm2'] or 0:.1f}", f"{seconds_per_mm2:.1f}"]
            rows.append([f"{cohort} {split}", with_interval(result.estimates.get("f1")), *figures, *rates])
        write_text(kept, json.dumps(rows))
    return list(json.loads(kept.read_bytes()))
