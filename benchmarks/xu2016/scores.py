"""Each model's figures on the test split, by the code of `mitostroma evaluate`, kept for the next run."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from models import Entry

from mitostroma.datasets import Sample
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.evaluation.cohorts import Evaluation
from mitostroma.evaluation.metrics import Estimate
from mitostroma.evaluation.tally import Tally
from mitostroma.files import write_text
from mitostroma.models.folder import Model


@dataclass(frozen=True)
class Score:
    """One model on one cohort. Epithelium is positive."""

    entry: Entry
    cohort: str
    estimates: dict[str, Estimate]
    total: Tally
    cpu_s_per_image: float  # reading, the tissue mask and scoring included
    val_accuracy: float | None  # of the card, over regions: what to choose a method by


def scored(entry: Entry, model: Model, samples: list[Sample], out: Path) -> list[Score]:
    path = out / "scores" / f"{entry.name}-{model.sha256[:12]}.json"
    if not path.exists():
        print(f"Testing {entry.name}", flush=True)
        predictor = Predictor(model)
        started_s = time.process_time()
        evaluations = evaluate(predictor, samples)
        cpu_s = (time.process_time() - started_s) / len(samples)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, json.dumps([_stored(evaluation) | {"cpu_s": cpu_s} for evaluation in evaluations]))
    return [_restored(entry, model, row) for row in json.loads(path.read_bytes())]


def _stored(evaluation: Evaluation) -> dict:
    total = evaluation.total
    return {
        "cohort": evaluation.cohort,
        "estimates": {name: vars(estimate) for name, estimate in evaluation.estimates.items()},
        "counts": total.counts,
        "histograms": [total.positives.tolist(), total.negatives.tolist()],
    }


def _restored(entry: Entry, model: Model, row: dict) -> Score:
    total = Tally(positives=np.array(row["histograms"][0]), negatives=np.array(row["histograms"][1]))
    total.count(**row["counts"])
    estimates = {name: Estimate(**estimate) for name, estimate in row["estimates"].items()}
    on_val = {item.cohort: item.value for item in model.card.figures if item.name == "region_accuracy"}
    return Score(entry, row["cohort"], estimates, total, row["cpu_s"], on_val.get(row["cohort"]))
