"""One file from its list's rows to its reports: recognize → divide → place → search → measure → settle."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from mitostroma.analysis.failures import failure
from mitostroma.analysis.naming import inherited
from mitostroma.analysis.parts import Part, divide, scenes_to_analyze
from mitostroma.analysis.placing import Entry, place, recognize, settle
from mitostroma.analysis.run import Run
from mitostroma.engine import Finder
from mitostroma.errors import InputError
from mitostroma.inputs.entries import Input
from mitostroma.report import publish, refresh
from mitostroma.results.folder import RESULT, ResultFolder
from mitostroma.results.identities import state_of
from mitostroma.results.layers import LayerStore
from mitostroma.results.output import layer_store
from mitostroma.results.result import Result
from mitostroma.results.roster import Row
from mitostroma.slides import open_slide
from mitostroma.survey.light import seen

Pending = tuple[Part, Entry]


def analyze_file(run: Run, inputs: Sequence[Input]) -> list[list[Result]]:
    """Return the results of each input, all of which name one file."""
    run.workers.raise_if_stopped()
    path = inputs[0].path
    state = state_of(path)
    fingerprint = run.identities.fingerprint(path, state)
    store = layer_store(run.out, fingerprint, state or "") if fingerprint else LayerStore(None)
    by_input: list[list[Entry]] = []
    planned: list[Pending] = []
    with run.claim(run.requests[path][0], fingerprint), ExitStack() as slides:
        known = {
            "fingerprint": fingerprint,
            "pixels": fingerprint and recognize(run, path, fingerprint, state),
        }
        rows = [row for row in run.roster.rows(path) if fingerprint and row.fingerprint == fingerprint]
        for given, request in zip(inputs, run.requests[path], strict=True):
            by_input.append([])
            # A row that is wrong says nothing of the slide.
            for each in [request] if given.error else inherited(request.but(**known), rows):
                for part in _parts_of(run, each, given.error, store, slides):
                    by_input[-1].append(
                        entry := Entry(each, part.planned(run) if isinstance(part, Part) else part)
                    )
                    if isinstance(part, Part):
                        planned.append((part, entry))
                    else:
                        run.progress.finished(part, is_reused=False)
        place(run, [entry for _, entry in planned])
        _analyze_parts(run, planned, partial(_check_unchanged, path, state))
        settle(run, [entry for entries in by_input for entry in entries])
        store.close() if state_of(path) == state else store.discard()
    for given in inputs:
        run.progress.input_finished(given)
    return [[entry.result for entry in entries] for entries in by_input]


def _parts_of(
    run: Run, request: Row, error: str | None, store: LayerStore, slides: ExitStack
) -> Iterator[Part | Result]:
    """What is not to be searched, or fails before that, comes as its result."""
    if request.exclude:
        notes = (_as_sentence(f"Excluded: {request.exclude}"),)
        yield Result(**dict(request.source), status="skipped", reason="excluded", notes=notes, folder=run.out)
        return
    try:
        scenes = scenes_to_analyze(request, error)
    except Exception as error:
        yield failure(request.source, error, run.out)
        return
    for scene in scenes:
        of_scene = request.but(scene=scene)
        try:
            slide = slides.enter_context(
                open_slide(request.path, scene=scene, mpp=run.mpp, override_mpp=request.list_mpp)
            )
            yield from divide(run, Finder(slide, run.models, store, threads=run.threads_per_input), of_scene)
        except Exception as error:
            yield failure(of_scene.source, error, run.out)


def _check_unchanged(path: Path, state: str | None) -> None:
    if state_of(path) != state:
        raise InputError(f"{path}: it changed while it was read. Run again once it is completely written.")


def _analyze_parts(run: Run, planned: Sequence[Pending], check_unchanged: Callable[[], None]) -> None:
    pending: dict[Finder, list[Pending]] = defaultdict(list)
    for part, entry in planned:
        folder = ResultFolder(entry.result.folder)
        try:
            if folder.is_current(entry.result):
                refresh(folder, with_tables=False)
                entry.result = folder.result()
                run.progress.finished(entry.result, is_reused=True)
            else:
                part.finder.check(part.within_um, checks_stain=not entry.result.is_microarray_core)
                pending[part.finder].append((part, entry))
        except Exception as error:
            _fail(run, entry, error)
    for finder, group in pending.items():
        _search_and_publish(run, finder, group, check_unchanged)


def _search_and_publish(
    run: Run, finder: Finder, group: Sequence[Pending], check_unchanged: Callable[[], None]
) -> None:
    source = group[0][0].source if len(group) == 1 else group[0][0].source.model_copy(update={"region": None})
    try:
        regions_um = [part.within_um for part, _ in group]
        finder.search(
            regions_um,
            run.workers,
            on_progress=partial(run.progress.searched, source),
            automatic=run.settings,
            own_beds_um={part.within_um for part, _ in group if part.drawn_um},
        )
        check_unchanged()
    except Exception as error:
        for _, entry in group:
            _fail(run, entry, error)
        return
    if len(group) == 1:
        _publish(run, *group[0])
    else:
        futures = [run.region_threads.submit(_publish, run, *pending) for pending in group]
        wait(futures)  # the slide must stay open for all of them
        for future in futures:
            future.result()
    try:
        check_unchanged()
    except InputError as error:  # the pictures may be of another slide
        for _, entry in group:
            if entry.result.status == "ok":
                (entry.result.folder / RESULT).unlink()
                _fail(run, entry, error)


def _publish(run: Run, part: Part, entry: Entry) -> None:
    finder = part.finder
    try:
        run.workers.raise_if_stopped()
        found = finder.findings(part.within_um)
        notes = tuple(map(_as_sentence, (*found.notes, *part.notes)))
        findings = replace(found, region_um=part.drawn_um, exclusions_um=part.exclusions_um, notes=notes)
        known = {
            "device": finder.device,
            "facts": finder.facts,
            "detector_folder": next(
                (each.model.own_folder for each in finder.models if each.is_detector), None
            ),
            "has_unreadable_pixels": bool(found.excluded_mm2.get("unreadable")),
        }
        entry.result = publish(
            entry.result.model_copy(update=known), findings, seen(finder.slide, finder.facts)
        )
    except Exception as error:
        return _fail(run, entry, error)
    run.progress.finished(entry.result, is_reused=False)


def _fail(run: Run, entry: Entry, error: Exception) -> None:
    entry.result = failure(entry.result.source, error, run.out).model_copy(
        update={"folder": entry.result.folder}
    )
    run.progress.finished(entry.result, is_reused=False)


def _as_sentence(note: str) -> str:
    """The summary puts all notes into one cell."""
    return f"{note[0].upper()}{note[1:].removesuffix('.')}."
