"""One file from its list's rows to its reports: divide → place → search → measure → store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from mitostroma.analysis.failures import failure
from mitostroma.analysis.parts import Part, divide, scenes_to_analyze
from mitostroma.analysis.run import Run
from mitostroma.engine import Finder
from mitostroma.inputs import Input
from mitostroma.report import publish, refresh
from mitostroma.slides import open_slide
from mitostroma.store import Result, ResultFolder, Source
from mitostroma.store.layers import LayerStore
from mitostroma.store.output import layer_store
from mitostroma.survey.light import seen

Pending = tuple[Part, Result]  # with its planned result


def analyze_file(run: Run, entries: Sequence[Input]) -> list[list[Result]]:
    """Return the results of each entry, all of which name one file. They replace those that it had."""
    run.workers.raise_if_stopped()
    fingerprint = run.identities.fingerprint(entries[0].path)
    sources = [_source(run, entry, fingerprint) for entry in entries]
    store = layer_store(run.out, fingerprint) if fingerprint else LayerStore(None)
    with run.claim(sources[0]), ExitStack() as slides:
        pairs = zip(entries, sources, strict=True)
        divided = [list(_parts_of(run, entry, source, store, slides)) for entry, source in pairs]
        finished = iter(_analyze_parts(run, [part for parts in divided for part in parts]))
        store.close()
    for entry in entries:
        run.progress.input_finished(entry)
    return [[next(finished) for _ in parts] for parts in divided]


def _source(run: Run, entry: Input, fingerprint: str | None) -> Source:
    copied = {name: getattr(entry, name) for name in ("path", "roi", "tma_map", "case", "specimen", "extra")}
    classes = tuple(sorted(name.casefold() for name in run.roi_classes)) if entry.roi else ()
    return Source(**copied, fingerprint=fingerprint, roi_classes=classes)


def _parts_of(
    run: Run, entry: Input, source: Source, store: LayerStore, slides: ExitStack
) -> Iterator[Part | Result]:
    """What is not to be searched, or fails before that, comes as its result."""
    if entry.exclude:
        notes = (_as_sentence(f"Excluded: {entry.exclude}"),)
        yield Result(**dict(source), status="skipped", reason="excluded", notes=notes, folder=run.out)
        return
    try:
        scenes = scenes_to_analyze(entry)
    except Exception as error:
        yield failure(source, error, run.out, run.out)
        return
    for scene in scenes:
        of_scene = source.model_copy(update={"scene": scene})
        try:
            slide = slides.enter_context(
                open_slide(entry.path, scene=scene, mpp=run.mpp, override_mpp=entry.mpp)
            )
            yield from divide(run, Finder(slide, run.models, store, threads=run.threads_per_input), of_scene)
        except Exception as error:
            yield failure(of_scene, error, run.out, run.out)


def _analyze_parts(run: Run, parts: Sequence[Part | Result]) -> list[Result]:
    planned = [part.planned(run) if isinstance(part, Part) else part for part in parts]
    slides = {part.finder.slide: None for part in parts if isinstance(part, Part)}
    planned, replaced = run.catalog.place(planned, list(slides))
    results: dict[object, Result] = {}
    pending: dict[Finder, list[Pending]] = defaultdict(list)
    for part, result in zip(parts, planned, strict=True):
        if isinstance(part, Result):
            results[result.folder] = _failed(run, result)
        elif outcome := _reused_or_refused(run, part, result):
            results[result.folder] = outcome
        else:
            pending[part.finder].append((part, result))
    for finder, group in pending.items():
        results |= {result.folder: result for result in _search_and_publish(run, finder, group)}
    for record in replaced:
        ResultFolder(record.folder).retire(record.path)
    return [results[result.folder] for result in planned]


def _reused_or_refused(run: Run, part: Part, planned: Result) -> Result | None:
    folder = ResultFolder(planned.folder)
    try:
        if not folder.is_current(planned):
            part.finder.check(part.within_um, checks_stain=not planned.is_microarray_core)
            return None
        folder.reinstate(part.source)
        refresh(folder, with_tables=False)
        result = folder.result()
    except Exception as error:
        return _failed(run, failure(part.source, error, folder.path, run.out))
    run.progress.finished(result, is_reused=True)
    return result


def _search_and_publish(run: Run, finder: Finder, group: Sequence[Pending]) -> list[Result]:
    source = group[0][0].source if len(group) == 1 else group[0][0].source.model_copy(update={"region": None})
    try:
        regions_um = [part.within_um for part, _ in group]
        finder.search(regions_um, run.workers, on_progress=partial(run.progress.searched, source))
    except Exception as error:
        return [_failed(run, failure(part.source, error, planned.folder, run.out)) for part, planned in group]
    if len(group) == 1:
        return [_publish(run, *group[0])]
    futures = [run.region_threads.submit(_publish, run, *pending) for pending in group]
    wait(futures)  # the slide must stay open for all of them
    return [future.result() for future in futures]


def _publish(run: Run, part: Part, planned: Result) -> Result:
    finder = part.finder
    try:
        run.workers.raise_if_stopped()
        found = finder.findings(part.within_um)
        notes = tuple(map(_as_sentence, (*found.notes, *part.notes)))
        findings = replace(found, region_um=part.drawn_um, exclusions_um=part.exclusions_um, notes=notes)
        planned = planned.model_copy(update={"device": finder.device, "facts": finder.facts})
        result = publish(planned, findings, seen(finder.slide, finder.facts))
    except Exception as error:
        return _failed(run, failure(part.source, error, planned.folder, run.out))
    run.progress.finished(result, is_reused=False)
    return result


def _failed(run: Run, outcome: Result) -> Result:
    result = ResultFolder(outcome.folder).save_failure(outcome)
    run.progress.finished(result, is_reused=False)
    return result


def _as_sentence(note: str) -> str:
    """The summary puts all notes into one cell."""
    return f"{note[0].upper()}{note[1:].removesuffix('.')}."
