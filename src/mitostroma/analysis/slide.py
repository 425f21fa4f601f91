"""One input from file to report: open → find → measure → store → report."""

import errno
from concurrent.futures import wait
from dataclasses import replace
from functools import partial

from mitostroma.analysis.parts import Part, drawn_parts, microarray_cores
from mitostroma.analysis.progress import log
from mitostroma.analysis.run import Run
from mitostroma.engine import Search
from mitostroma.errors import InputError, MitostromaError
from mitostroma.inputs import Input
from mitostroma.report import publish, reuse
from mitostroma.results import Result, ResultFolder, Source, describe_run
from mitostroma.slides import open_slide


def analyze_input(run: Run, entry: Input) -> list[Result]:
    """Return a result for the input, or for each of its regions or cores. A failure is a result too."""
    source = Source(
        path=entry.path, roi=entry.roi, case=entry.case, specimen=entry.specimen, extra=entry.extra
    )
    try:
        run.workers.raise_if_stopped()
        if entry.error:
            raise InputError(entry.error)
        with run.claim(source), open_slide(entry.path, mpp=run.mpp, override_mpp=entry.mpp) as slide:
            search = Search.of(slide, run.tissue, run.mitosis)
            results = _analyze_parts(run, search, drawn_parts(run, slide, source))
    except Exception as error:  # whatever it is, it must not stop the other inputs
        results = [_failure(run, source, error)]
    run.progress.input_finished(entry)
    return results


def _analyze_parts(run: Run, search: Search, parts: list[Part]) -> list[Result]:
    if len(parts) == 1:
        return _analyze_part(run, search, parts[0])
    futures = [run.region_threads.submit(_analyze_part, run, search, part) for part in parts]
    wait(futures)  # the slide must stay open for all of them
    return [result for future in futures for result in future.result()]


def _analyze_part(run: Run, search: Search, part: Part) -> list[Result]:
    slide, source = search.slide, part.source
    folder = ResultFolder.of(run.out, source)
    try:
        run.workers.raise_if_stopped()
        models = [loaded.model for loaded in search.models.values()]
        provenance = describe_run(
            slide, models, run.settings, region_um=part.within_um, exclusions_um=part.exclusions_um
        )
        checkpoints = run.checkpoints(source, provenance)
        result = stored = reuse(folder, source, provenance)
        if result is None:
            threads = run.threads_per_input if source.region is None else 1  # regions run side by side
            surveyed = search.survey(
                part.within_um, checks_stain=not source.is_microarray_core, threads=threads
            )
            if cores := microarray_cores(search, part, surveyed):
                return _analyze_parts(run, search, cores)
            on_progress = partial(run.progress.searched, source)
            found = search.run(surveyed, run.workers, checkpoints=checkpoints, on_progress=on_progress)
            findings = replace(
                found,
                region_um=part.drawn_um,
                exclusions_um=part.exclusions_um,
                notes=tuple(map(_as_sentence, (*found.notes, *part.notes))),
            )
            result = publish(folder, source, provenance, findings, slide)
        checkpoints.clear()
    except Exception as error:
        return [_failure(run, source, error)]
    run.progress.finished(result, is_reused=stored is not None)
    return [result]


def _as_sentence(note: str) -> str:
    """The summary puts all notes into one cell."""
    return f"{note[0].upper()}{note[1:].removesuffix('.')}."


def _failure(run: Run, source: Source, error: Exception) -> Result:
    if isinstance(error, MitostromaError):
        message = str(error)
    elif isinstance(error, OSError):
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = (
            f"Free some space for {run.out}"
            if is_full
            else f"Check the drive and the permissions of {run.out}"
        )
        message = f"{source.path}: {error}. {remedy}, then run the same command again."
    else:
        log.debug("Unexpected error in %s", source.path, exc_info=error)
        message = f"{source.path}: unexpected {type(error).__name__} ({error}). If it recurs, report it."
    result = ResultFolder.of(run.out, source).record_failure(source, message)
    run.progress.finished(result, is_reused=False)
    return result
