"""Models against labels."""

from mitostroma.evaluation.cohorts import evaluate
from mitostroma.evaluation.predictor import Predictor

__all__ = ["Predictor", "evaluate"]
