"""Tumor-stroma ratio and Nottingham mitotic score from breast H&E whole-slide images."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# ONNX Runtime reports its use to Microsoft unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__: str
__all__ = [
    "ColorStatistics",
    "Result",
    "__version__",
    "analyze",
    "blue_ratio",
    "candidate_mask",
    "color_statistics",
    "find_candidates",
    "load_model",
    "load_results",
    "open_slide",
    "reinhard_normalize",
]

# Imported on first use, so that the command line starts without numpy or ONNX Runtime.
_HOMES = {
    "Result": "results",
    "analyze": "analysis",
    "load_model": "models.folder",
    "load_results": "results",
    "open_slide": "slides",
    "ColorStatistics": "papers.jimenez.color",
    "blue_ratio": "papers.jimenez.candidates",
    "candidate_mask": "papers.jimenez.candidates",
    "color_statistics": "papers.jimenez.color",
    "find_candidates": "papers.jimenez.candidates",
    "reinhard_normalize": "papers.jimenez.color",
}

if TYPE_CHECKING:
    from mitostroma.analysis import analyze
    from mitostroma.models.folder import load_model
    from mitostroma.papers.jimenez.candidates import blue_ratio, candidate_mask, find_candidates
    from mitostroma.papers.jimenez.color import ColorStatistics, color_statistics, reinhard_normalize
    from mitostroma.results.result import Result
    from mitostroma.results.tables import load_results
    from mitostroma.slides import open_slide
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
