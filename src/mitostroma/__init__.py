"""Tumor-stroma ratio and Nottingham mitotic score from breast H&E whole-slide images."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# ONNX Runtime reports its use to Microsoft unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__: str

# Imported on first use, so that the command line starts without numpy or ONNX Runtime.
_HOMES = {
    "Result": "results.result",
    "analyze": "analysis.batch",
    "load_model": "models.folder",
    "load_results": "results.tables",
    "open_slide": "slides",
    "ColorStatistics": "papers.jimenez.color",
    "blue_ratio": "papers.jimenez.candidates",
    "candidate_mask": "papers.jimenez.candidates",
    "color_statistics": "papers.jimenez.color",
    "find_candidates": "papers.jimenez.candidates",
    "reinhard_normalize": "papers.jimenez.color",
}

if TYPE_CHECKING:
    from mitostroma.analysis.batch import analyze as analyze
    from mitostroma.models.folder import load_model as load_model
    from mitostroma.papers.jimenez.candidates import blue_ratio as blue_ratio
    from mitostroma.papers.jimenez.candidates import candidate_mask as candidate_mask
    from mitostroma.papers.jimenez.candidates import find_candidates as find_candidates
    from mitostroma.papers.jimenez.color import ColorStatistics as ColorStatistics
    from mitostroma.papers.jimenez.color import color_statistics as color_statistics
    from mitostroma.papers.jimenez.color import reinhard_normalize as reinhard_normalize
    from mitostroma.results.result import Result as Result
    from mitostroma.results.tables import load_results as load_results
    from mitostroma.slides import open_slide as open_slide
else:
    __all__ = ["__version__", *_HOMES]

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
