"""Results that a slide no longer has: a corrected scale finds other cores, or a shape is renamed."""

from pathlib import Path

from mitostroma.results import Result, ResultFolder, load_results
from mitostroma.results.folder import RESULT


def retire_superseded(out: Path, results: list[Result]) -> None:
    """Take earlier results of the inputs of `results` off the tables. Reviews and reports stay."""
    folders = {result.folder for result in results}
    analyzed = {(result.path, result.roi): result for result in results if result.status == "ok"}
    for earlier in load_results(out):
        latest = analyzed.get((earlier.path, earlier.roi))
        if latest and earlier.folder not in folders and _is_superseded(earlier, latest):
            folder = ResultFolder(earlier.folder)
            with folder.lock():
                (folder.path / RESULT).unlink(missing_ok=True)
                folder.clear_failure()


def _is_superseded(earlier: Result, latest: Result) -> bool:
    """Results with and without --per-region stand side by side, as long as both are of the same slide."""
    if _is_named_shape(earlier) == _is_named_shape(latest) or earlier.provenance is None:
        return True
    before, now = earlier.provenance, latest.run
    return (before.slide_fingerprint, before.mpp) != (now.slide_fingerprint, now.mpp)


def _is_named_shape(result: Result) -> bool:
    return result.region is not None and not result.is_microarray_core
