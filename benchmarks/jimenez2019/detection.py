"""Whole fields: what the candidates hold, and what each detector finds."""

import json
import time
from collections import defaultdict

import cv2
import numpy as np
from classification import BY_PATIENT
from scipy.spatial import KDTree
from study import SEED, Study, table, with_interval

from mitostroma.datasets import Sample, read_image, read_points
from mitostroma.evaluation import Predictor
from mitostroma.evaluation.cohorts import Evaluation, score
from mitostroma.evaluation.tally import MATCH_UM, Tally
from mitostroma.files import write_text
from mitostroma.geometry import UM2_PER_MM2
from mitostroma.models.folder import CARD_NAME, Model, load_model
from mitostroma.papers.jimenez.candidates import blue_ratio, candidate_mask, find_candidates
from mitostroma.papers.jimenez.color import reinhard_normalize
from mitostroma.papers.jimenez.training.fields import Field

METHODS = ("alexnet", "unet")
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
    by_patient = {f"`train {method}`": study.default_model(method) for method in METHODS}
    if (study.out / BY_PATIENT / CARD_NAME).exists():  # the part on classification trains it
        by_patient["AlexNet, paper's recipe"] = load_model(study.out / BY_PATIENT)
    by_patient["Bundled detector"] = load_model("mitosis")
    trials = [(name, model, split) for name, model in by_patient.items() for split in ("val", "test")]
    if study.contest:
        trials += [
            (f"`train {method}`, contest's split", study.contest_model(method, study.contest), "test")
            for method in METHODS
        ]
    rows = [[name, *cells] for name, model, split in trials for cells in _kept_rows(study, model, split)]
    columns = ["F1", "Precision", "Recall", "False per mm²", "Look-alikes counted", "Dice", "CPU s per mm²"]
    return table(["Model", "Fields", *columns], rows)


def _kept_rows(study: Study, model: Model, split: str) -> list[list[str]]:
    kept = study.out / f"detection-{model.sha256[:12]}-{split}.json"
    if not kept.exists():
        cohorts = defaultdict(list)
        for sample in study.samples:
            if sample.split == split:
                cohorts[sample.cohort].append(sample)
        write_text(kept, json.dumps([_detection_cells(model, cohorts[name]) for name in sorted(cohorts)]))
    return list(json.loads(kept.read_bytes()))


def _detection_cells(model: Model, samples: list[Sample]) -> list[str]:
    predictor, started_s = Predictor(model, alone=True), time.process_time()
    result, is_counted = Evaluation(model, samples[0].cohort, samples[0].split, "points"), []
    for sample in samples:
        prediction = predictor(sample)
        result.add(sample.case, score(model.card, sample, prediction)[0])
        figures = KDTree(prediction.points_px[prediction.scores >= model.card.threshold])
        is_counted += list(figures.query(read_points(sample)[1])[0] * sample.mpp <= MATCH_UM)
    values = result.values
    return [
        f"{result.cohort} {result.split}",
        with_interval(result.estimates.get("f1")),
        *(f"{values[name] or 0:.2f}" for name in ("precision", "recall")),
        f"{values['false_per_mm2'] or 0:.1f}",
        f"{sum(is_counted)} of {len(is_counted)}" if is_counted else "–",
        "–" if values["dice"] is None else f"{values['dice']:.2f}",
        f"{(time.process_time() - started_s) / result.total.counts['area_mm2']:.1f}",
    ]
