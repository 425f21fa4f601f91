"""Models against labels."""

from mitostroma.evaluation.cohorts import Evaluation, card_figures, evaluate, score
from mitostroma.evaluation.matching import MATCH_UM, match
from mitostroma.evaluation.metrics import Estimate, area_under_roc, binary_metrics, estimate
from mitostroma.evaluation.prediction import Prediction
from mitostroma.evaluation.predictor import Perturbation, Predictor
from mitostroma.evaluation.tally import Tally

__all__ = [
    "MATCH_UM",
    "Estimate",
    "Evaluation",
    "Perturbation",
    "Prediction",
    "Predictor",
    "Tally",
    "area_under_roc",
    "binary_metrics",
    "card_figures",
    "estimate",
    "evaluate",
    "match",
    "score",
]
