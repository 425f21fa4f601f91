"""The benchmark of robustness, whose way of changing images the tests share."""

import runpy
from pathlib import Path

ROBUSTNESS = Path(__file__).resolve().parents[1] / "benchmarks" / "robustness.py"

Perturbed = runpy.run_path(str(ROBUSTNESS))["Perturbed"]
