"""Findings, reviews, the figures measured from both, and the folder that stores them."""

from mitostroma.results.findings import Candidates, Findings
from mitostroma.results.result import Figures, Provenance, Result, ReviewedFigures, Settings, Source, describe_run
from mitostroma.results.review import Action, Decide, Draw, Enter, Pin, Review, ReviewError, SignOff
