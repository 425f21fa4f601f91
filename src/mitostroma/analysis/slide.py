"""One file from its list's rows to its reports: recognize → divide → place → search → measure → settle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from mitostroma.analysis.failures import failure
from mitostroma.analysis.naming import inherited
from mitostroma.analysis.parts import Part, divide, scenes_to_analyze
from mitostroma.analysis.placing import Entry, place, recognize, settle
from mitostroma.analysis.run import AnalysisRun
from mitostroma.engine.finder import Finder
from mitostroma.errors import InputError
from mitostroma.report.exports import publish, refresh
from mitostroma.results.folder import ResultFolder
from mitostroma.results.identities import remembered_fingerprint, state_of
from mitostroma.results.layers import LayerStore
from mitostroma.results.output import WORK_FOLDER, layer_store, stand_in
from mitostroma.results.result import Result
from mitostroma.results.roster import Outcome, RosterRow
from mitostroma.slides import open_slide
from mitostroma.survey.light import seen

Planned = tuple[Part, Entry]


class SlideFile:
    def __init__(self, run: AnalysisRun, path: Path) -> None:
        self._run, self._path, self._state = run, path, state_of(path)
        self._fingerprint = known = remembered_fingerprint(run.out / WORK_FOLDER, path, self._state)
        self._store = layer_store(run.out, known, self._state or "") if known else LayerStore(None)
        self._planned: dict[Finder, list[Planned]] = defaultdict(list)

    def analyze(self) -> list[list[Result]]:
        """Return the results of each request that names the file."""
        run, path, fingerprint = self._run, self._path, self._fingerprint
        with run.claim(path, fingerprint), ExitStack() as slides:
            pixels = fingerprint and recognize(run, path, fingerprint, self._state)
            rows = [row for row in run.roster.rows(path) if fingerprint and row.fingerprint == fingerprint]
            by_request = [
                [
                    self._entry(request, part)
                    for request in inherited(given, rows, fingerprint=fingerprint, pixels=pixels)
                    for part in self._parts(request, slides)
                ]
                for given in run.requests[path]
            ]
            place(run, [entry for planned in self._planned.values() for _, entry in planned])
            for finder, planned in self._planned.items():
                if outdated := list(self._outdated(planned)):
                    self._search(finder, outdated)
            settle(run, [entry for entries in by_request for entry in entries])
            self._store.close() if state_of(path) == self._state else self._store.discard()
        return [[entry.result for entry in entries] for entries in by_request]

    def _parts(self, request: RosterRow, slides: ExitStack) -> Iterator[Part | RosterRow]:
        run = self._run
        if request.exclude:
            notes = (_as_sentence(f"Excluded: {request.exclude}"),)
            request = request.but(outcome=Outcome(status="skipped", reason="excluded", notes=notes))
        if request.outcome:
            yield request
            return
        try:
            scenes = scenes_to_analyze(request)
        except Exception as error:
            yield request.but(outcome=failure(self._path, error, run.out))
            return
        for scene in scenes:
            try:
                slide = open_slide(self._path, scene=scene, mpp=run.mpp, override_mpp=request.list_mpp)
                slides.enter_context(slide)
                finder = Finder(slide, run.models, self._store, threads=run.threads_per_input)
                yield from divide(run.out, finder, request.but(scene=scene))
            except Exception as error:
                yield request.but(scene=scene, outcome=failure(self._path, error, run.out))

    def _entry(self, request: RosterRow, part: Part | RosterRow) -> Entry:
        run = self._run
        if isinstance(part, Part):
            entry = Entry(request, part.row, part.planned(run.out, run.settings))
            self._planned[part.finder].append((part, entry))
        else:
            entry = Entry(request, stand_in(part), part.without_analysis(run.out))
            run.progress.finished(entry.result, is_reused=False)
        return entry

    def _outdated(self, planned: Sequence[Planned]) -> Iterator[Planned]:
        for part, entry in planned:
            with self._failing(entry):
                if (folder := ResultFolder(entry.result.folder)).is_current(entry.result):
                    refresh(folder, with_tables=False)
                    entry.result = folder.result()
                    self._run.progress.finished(entry.result, is_reused=True)
                else:
                    part.finder.check(part.within_um, checks_stain=not part.row.is_microarray_core)
                    yield part, entry

    def _search(self, finder: Finder, planned: Sequence[Planned]) -> None:
        run, (parts, entries) = self._run, zip(*planned, strict=True)
        source = parts[0].row if len(parts) == 1 else parts[0].row.but(region=None)
        with self._failing(*entries):
            finder.search(
                [part.within_um for part in parts],
                run.workers,
                on_progress=partial(run.progress.searched, source),
                automatic=run.settings,
                own_beds_um={part.within_um for part in parts if part.drawn_um},
            )
            self._check_unchanged()
            self._store.close()
        if entries[0].result.status == "failed":
            return
        if len(planned) == 1:
            return self._publish(*planned[0])
        futures = [run.region_threads.submit(self._publish, *each) for each in planned]
        for future in wait(futures).done:  # the slide must stay open for all of them
            future.result()

    def _publish(self, part: Part, entry: Entry) -> None:
        finder = part.finder
        with self._failing(entry):
            self._run.workers.raise_if_stopped()
            found = finder.findings(part.within_um)
            notes = tuple(map(_as_sentence, (*found.notes, *part.notes)))
            found = replace(found, region_um=part.drawn_um, exclusions_um=part.exclusions_um, notes=notes)
            detectors = (each.model.own_folder for each in finder.models if each.is_detector)
            known = {"device": finder.device, "facts": finder.facts, "detector_folder": next(detectors, None)}
            known["has_unreadable_pixels"] = bool(found.excluded_mm2.get("unreadable"))
            planned = entry.result.model_copy(update=known)
            entry.result = publish(planned, found, seen(finder.slide, finder.facts), self._check_unchanged)
            self._run.progress.finished(entry.result, is_reused=False)

    def _check_unchanged(self) -> None:
        if state_of(self._path) != self._state:
            raise InputError(
                f"{self._path}: it changed while it was read. Run again once it is completely written."
            )

    @contextmanager
    def _failing(self, *entries: Entry) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            outcome = failure(self._path, error, self._run.out)
            for entry in entries:
                entry.result = entry.row.but(outcome=outcome).without_analysis(entry.result.folder)
                self._run.progress.finished(entry.result, is_reused=False)


def _as_sentence(note: str) -> str:
    """The summary puts all notes into one cell."""
    return f"{note[0].upper()}{note[1:].removesuffix('.')}."
