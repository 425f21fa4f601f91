"""Findings, reviews, the figures measured from both, and the folders that store them."""

from mitostroma.results.findings import Candidates, Findings
from mitostroma.results.folder import ResultFolder
from mitostroma.results.measurement import Measurement, Measurer, measure
from mitostroma.results.mitoses import Mitoses, Spot
from mitostroma.results.result import (
    Figures,
    Provenance,
    Result,
    ReviewedFigures,
    Settings,
    Source,
    describe_run,
)
from mitostroma.results.review import Action, Decide, Draw, Enter, Pin, Review, ReviewError, SignOff
from mitostroma.results.session import ReviewSession
from mitostroma.results.signatures import Signature
from mitostroma.results.storage import StoreError
from mitostroma.results.summary import claim_output_folder, is_output_folder, load_results, rebuild_tables

__all__ = [
    "Action",
    "Candidates",
    "Decide",
    "Draw",
    "Enter",
    "Figures",
    "Findings",
    "Measurement",
    "Measurer",
    "Mitoses",
    "Pin",
    "Provenance",
    "Result",
    "ResultFolder",
    "Review",
    "ReviewError",
    "ReviewSession",
    "ReviewedFigures",
    "Settings",
    "SignOff",
    "Signature",
    "Source",
    "Spot",
    "StoreError",
    "claim_output_folder",
    "describe_run",
    "is_output_folder",
    "load_results",
    "measure",
    "rebuild_tables",
]
