"""What would make each input fail, found without running a network."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mitostroma.analysis.parts import regions_on, scenes_to_analyze
from mitostroma.engine.finder import Finder, why_too_coarse
from mitostroma.engine.workers import available_cores
from mitostroma.errors import MitostromaError
from mitostroma.inputs.entries import Input
from mitostroma.inputs.tables import name_key
from mitostroma.models.runners import LoadedModel
from mitostroma.slides import describe_slide, fingerprint_of, open_slide
from mitostroma.survey.cores.maps import read_map
from mitostroma.survey.cores.placing import place_cores


@dataclass
class Check:
    path: Path
    case: str | None
    scene: str | None = None
    format: str | None = None
    width_px: int | None = None
    height_px: int | None = None
    mpp: float | None = None
    exclude: str | None = None
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "excluded" if self.exclude else "fails" if self.errors else "ok"

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except MitostromaError as error:
            self.errors.append(str(error))


def check_inputs(
    inputs: Sequence[Input], models: Sequence[LoadedModel], mpp: float | None, **choice: Sequence[str]
) -> list[Check]:
    """Return a check for each input, or for each of its scenes. The options are as `analyze` takes them."""
    checks = []
    for entry in inputs:
        errors, scenes = [entry.error] if entry.error else [], []
        whole = Check(entry.path, entry.case, exclude=entry.exclude, errors=errors)
        if whole.status == "ok":
            with whole.noting_errors():
                scenes = scenes_to_analyze(entry)
        checks += [_check_scene(entry, scene, models, mpp, **choice) for scene in scenes] or [whole]
    _note_copies([check for check in checks if check.format])
    return checks


def _check_scene(
    entry: Input, scene: str | None, models: Sequence[LoadedModel], mpp: float | None, **choice: Sequence[str]
) -> Check:
    check = Check(entry.path, entry.case, scene)
    with (
        check.noting_errors(),
        open_slide(entry.path, mpp=mpp, override_mpp=entry.mpp, scene=scene) as slide,
    ):
        check.format, check.mpp = slide.format, slide.mpp
        check.width_px, check.height_px = slide.width_px, slide.height_px
        finder = Finder(slide, models, threads=available_cores())
        coarse = (why_too_coarse(slide, model.card) for model in models)
        check.notes += [*slide.notes, *filter(None, coarse)]
        if entry.roi:
            with check.noting_errors():  # so that a fault in the map is told too
                regions = regions_on(slide, entry.roi, **choice)
                check.notes += [note for region in regions for note in region.notes]
        if entry.tma_map:
            check.notes.append(_fit_map(finder, entry.tma_map))
    if check.format is None:
        with suppress(MitostromaError):  # a file without a scale still has a format
            info = describe_slide(entry.path, scene=scene)
            check.format, check.width_px, check.height_px = info.format, info.width_px, info.height_px
    return check


def _fit_map(finder: Finder, tma_map: Path) -> str:
    cores = place_cores(finder.survey, read_map(tma_map), finder.slide)
    finder.check(None)
    mapped = [core for core in cores if core.case]
    lost = sum(core.outline_um is None for core in mapped)
    cases, others = len({core.case for core in mapped}), len(cores) - len(mapped)
    return f"the map fits: {len(mapped)} cores of {cases} cases, {lost} lost; {others} more without a case"


def _note_copies(checks: Sequence[Check]) -> None:
    by_size, by_content = defaultdict(list), defaultdict(list)
    for check in checks:
        size = check.path.stat().st_size if check.path.is_file() else 0
        by_size[size, check.width_px, check.height_px, check.scene].append(check)
    for alike in by_size.values():
        for check in alike if alike[1:] else []:  # no other file needs to be read
            with suppress(OSError):
                by_content[fingerprint_of(check.path, check.scene)].append(check)
    for copies in by_content.values():
        cases = {name_key(check.case): check for check in copies if check.case}
        for check in copies:
            others = (other for case, other in cases.items() if check.case and case != name_key(check.case))
            if other := next((each for each in others if each.path != check.path), None):
                check.notes.append(
                    f"the same slide as {other.path.name} of case {other.case}: check the list"
                )
            elif check.path != copies[0].path:
                check.notes.append(f"the same slide as {copies[0].path.name}")
