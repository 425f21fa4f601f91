"""Nuclei against marked ones: a hit has the right class and lies close to its mark."""

import math

import numpy as np

from mitostroma.classes import Cell
from mitostroma.datasets import Sample, read_cells
from mitostroma.evaluation.metrics import Values, ratio
from mitostroma.evaluation.predictor import Prediction
from mitostroma.evaluation.tally import Tally, match
from mitostroma.models.interfaces import Detections

CELL_MATCH_UM = 3.0  # the rule of Abousamra et al., ICCV 2021


def score_cells(tally: Tally, sample: Sample, prediction: Prediction) -> tuple[()]:
    count_cells(tally, sample, prediction.nuclei)
    return ()


def count_cells(tally: Tally, sample: Sample, nuclei: Detections | None) -> None:
    """Add one field. `nuclei` are in its pixels as stored; without any, all marks are missed."""
    tally.count(fields=1)
    for row, marks_px in read_cells(sample).items():
        found_px = nuclei.points_px[nuclei.classes == row] if nuclei else np.zeros((0, 2))
        partners = match(found_px, np.ones(len(found_px)), marks_px, CELL_MATCH_UM / sample.mpp)
        found, marked = len(found_px), len(marks_px)
        sums = {"hits": int(np.sum(partners >= 0)), "found": found, "marked": marked}
        sums |= {"found2": found**2, "marked2": marked**2, "product": found * marked}
        tally.count(**{f"{row.key}_{name}": value for name, value in sums.items()})


def measure_cells(tally: Tally) -> Values:
    values: Values = {}
    for row in Cell.rows():
        hits, found, marked, found2, marked2, product = (
            tally.counts[f"{row.key}_{name}"]
            for name in ("hits", "found", "marked", "found2", "marked2", "product")
        )
        fields = tally.counts["fields"]
        spreads = (fields * found2 - found**2) * (fields * marked2 - marked**2)
        values[f"{row.key}_f1"] = ratio(2 * hits, found + marked)
        values[f"{row.key}_count_bias_percent"] = ratio(100 * (found - marked), marked)
        values[f"{row.key}_count_r"] = ratio(fields * product - found * marked, math.sqrt(max(spreads, 0)))
    scores = [score for row in Cell.rows() if (score := values[f"{row.key}_f1"]) is not None]
    return {"mean_f1": ratio(sum(scores), len(scores)), **values}
