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
    "Result": "store",
    "analyze": "analysis",
    "load_model": "models.folder",
    "load_results": "cohort",
    "open_slide": "slides",
    "ColorStatistics": "mitosis.jimenez",
    "blue_ratio": "mitosis.jimenez",
    "candidate_mask": "mitosis.jimenez",
    "color_statistics": "mitosis.jimenez",
    "find_candidates": "mitosis.jimenez",
    "reinhard_normalize": "mitosis.jimenez",
}

if TYPE_CHECKING:
    from mitostroma.analysis import analyze
    from mitostroma.cohort import load_results
    from mitostroma.mitosis.jimenez import (
        ColorStatistics,
        blue_ratio,
        candidate_mask,
        color_statistics,
        find_candidates,
        reinhard_normalize,
    )
    from mitostroma.models.folder import load_model
    from mitostroma.slides import open_slide
    from mitostroma.store import Result
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
