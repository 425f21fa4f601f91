"""The whole job: `batch` takes the call and runs the inputs, and `slide` takes one from file to report."""

from mitostroma.analysis.batch import analyze
from mitostroma.analysis.progress import Progress

__all__ = ["Progress", "analyze"]
