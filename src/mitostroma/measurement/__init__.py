"""From findings, regions, settings and a review to every figure. Nothing here reads or writes a file."""

from mitostroma.measurement.acting import take_action
from mitostroma.measurement.findings import Candidates, Findings
from mitostroma.measurement.layout import Settings
from mitostroma.measurement.measurer import Measurement, Measurer, measure
from mitostroma.measurement.mitoses import Mitoses, Spot

__all__ = [
    "Candidates",
    "Findings",
    "Measurement",
    "Measurer",
    "Mitoses",
    "Settings",
    "Spot",
    "measure",
    "take_action",
]
