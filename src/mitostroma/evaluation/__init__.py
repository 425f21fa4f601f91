"""Models against labels."""

# ruff: noqa: F401
from mitostroma.evaluation.cohorts import evaluate
from mitostroma.evaluation.predictor import Predictor
