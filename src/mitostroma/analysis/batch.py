"""One call: check it, load the models once, and run its inputs side by side."""

import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from mitostroma.analysis import Progress
from mitostroma.analysis.failures import failure
from mitostroma.analysis.naming import changes, enroll, kept_unlisted
from mitostroma.analysis.run import AnalysisRun
from mitostroma.analysis.slide import SlideFile
from mitostroma.engine.cluster import cluster_workers
from mitostroma.engine.workers import available_cores, local_workers
from mitostroma.errors import InputError, MitostromaError, UsageError
from mitostroma.inputs.collecting import collect_inputs
from mitostroma.inputs.entries import Input
from mitostroma.measure.layout import Settings
from mitostroma.models.folder import Model, load_model
from mitostroma.models.graph import Device, choose_device, why_gpu_is_idle
from mitostroma.models.runners import LoadedModel
from mitostroma.results.locks import among_others
from mitostroma.results.output import WORK_FOLDER, claim_output_folder, folder_name
from mitostroma.results.result import InputPart, Result
from mitostroma.results.roster import Listing, RosterRow, roster_of
from mitostroma.results.tables import rebuild_tables
from mitostroma.results.upgrade.step import upgrade

POLL_S = 0.5  # Windows delivers Ctrl-C only between waits
TABLES_EVERY_S = 120  # so that a long run's summary can be read before it ends

PathLike = str | os.PathLike[str]
ModelSource = PathLike | Model


def analyze(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    mpp: float | None = None,
    only: Literal["tissue", "mitosis"] | None = None,
    hotspot_area: float = 2.0,
    roi: PathLike | None = None,
    roi_class: str | Iterable[str] = (),
    exclude_class: str | Iterable[str] = (),
    per_region: bool = False,
    tma_map: PathLike | None = None,
    tissue_model: ModelSource = "tissue",
    lesion_model: ModelSource | None = "lesion",
    mitosis_model: ModelSource = "mitosis",
    workers: int | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    scheduler: object = None,
    shard: str | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Analyze slides, images, folders or lists into the folder `out`, as `mitostroma analyze` does.

    Return the results in the order of the inputs. An input that fails gives a result with `status` "failed";
    only a wrong call raises. `mpp` is in µm per pixel and `hotspot_area` in mm². `scheduler` is a Dask
    scheduler's address, a cluster or a client.
    """
    check_positive({"--mpp": mpp, "--hotspot-area": hotspot_area, "--workers": workers})
    _check_choice("--only", only, (None, "tissue", "mitosis"))
    _check_choice("--device", device, ("auto", "cpu", "cuda"))
    is_local, own_share, folder = scheduler is None, _share(shard), Path(out).resolve()
    local_device = choose_device(device) if is_local else "cpu"
    sources = inputs if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    entries, skipped = collect_inputs(sources, out=folder, roi=roi, tma_map=tma_map)
    choice = {
        "roi_classes": _names(roi_class),
        "exclude_classes": _names(exclude_class),
        "per_region": per_region,
    }
    if any(choice.values()) and not any(entry.roi or entry.error or entry.exclude for entry in entries):
        raise UsageError(
            "--roi-class, --exclude-class and --per-region need --roi, or a list with a roi column."
        )
    models = _load_models(tissue_model, lesion_model, mitosis_model, only, local_device)

    requests = {entry: _request(entry, folder, choice if entry.roi else {}) for entry in entries}
    by_file = defaultdict(list)
    for entry in entries:
        by_file[entry.path].append(entry)
    files, count = list(by_file.values())[own_share], workers or available_cores()
    progress = progress or Progress()
    with (
        local_workers(count) if is_local else cluster_workers(scheduler, device) as block_workers,
        ThreadPoolExecutor(count, "region") as region_threads,
    ):
        try:
            claim_output_folder(folder)
        except OSError as error:
            raise UsageError(
                f"-o {folder}: cannot be made a folder ({error.strerror}). Choose another."
            ) from error
        progress.planned([entry for own in files for entry in own], skipped)
        if is_local:
            is_idle = (device, local_device) == ("auto", "cpu")
            progress.running_on(local_device, why_gpu_is_idle() if is_idle else None)
        run = AnalysisRun(
            out=folder,
            settings=Settings(only=only, hotspot_area_mm2=hotspot_area),
            mpp=mpp,
            models=models,
            roster=roster_of(folder),
            requests={path: [requests[entry] for entry in own] for path, own in by_file.items()},
            workers=block_workers,
            region_threads=region_threads,
            threads_per_input=max(count // max(len(files), 1), 1),
            progress=progress,
        )
        with _in_the_roster(run, requests):
            # With a cluster, an input's thread mostly waits.
            results = _run_all(run, files, threads=count if is_local else 2 * count)
    return [result for entry in entries for result in results.get(entry, ())]


def check_positive(options: dict[str, float | None]) -> None:
    for name, value in options.items():
        if value is not None and not (math.isfinite(value) and value > 0):
            raise UsageError(f"{name} must be a number above 0, not {value}.")


@contextmanager
def _in_the_roster(run: AnalysisRun, requests: dict[Input, RosterRow]) -> Iterator[None]:
    """Enter what the lists say. However the run ends, say which cases it has changed."""
    try:
        with among_others(run.out / WORK_FOLDER):
            upgrade(run.out)
            before = run.roster.rows()
            try:
                enroll(run.roster, requests)
                yield
                with run.roster.editing():
                    run.roster.rewrite()
            finally:
                after = run.roster.rows()
                for line in (*changes(before, after), *kept_unlisted(after, list(requests.values()))):
                    run.progress.notice(line)
    except OSError as error:
        raise MitostromaError(
            f"{run.out} cannot be written ({error}). Finished results are safe. Free some space, or close "
            "its tables in other programs, then run the same command again."
        ) from error


def _load_models(
    tissue: ModelSource, lesion: ModelSource | None, mitosis: ModelSource, only: str | None, device: Device
) -> list[LoadedModel]:
    def loaded(source: ModelSource, layer: str) -> LoadedModel:
        name = Path(source) if isinstance(source, os.PathLike) else source
        return LoadedModel(name if isinstance(name, Model) else load_model(name), layer, device)

    models = [loaded(tissue, "tissue")]
    card = models[0].card
    if card.task == "patch":
        if only == "mitosis":
            raise UsageError(f"--only mitosis needs a tissue map, but '{card.name}' classifies patches.")
        return models
    # The bundled lesion model would refuse the other stains that a user's tissue model is made for.
    if lesion and lesion != "none" and (lesion != "lesion" or card.stain == "H&E"):
        models.append(loaded(lesion, "lesion"))
    if only != "tissue":
        models.append(loaded(mitosis, "mitosis"))
    return models


def _run_all(run: AnalysisRun, files: list[list[Input]], *, threads: int) -> dict[Input, list[Result]]:
    """While one slide is surveyed or reported, the blocks of the others keep the cores busy."""

    def analyze_file(entries: list[Input]) -> None:
        run.workers.raise_if_stopped()
        results.update(zip(entries, SlideFile(run, entries[0].path).analyze(), strict=True))
        for entry in entries:
            run.progress.input_finished(entry)

    pool, results = ThreadPoolExecutor(threads, "input"), dict[Input, list[Result]]()
    try:
        written_s, waiting = time.monotonic(), {pool.submit(analyze_file, entries) for entries in files}
        while waiting:
            done, waiting = wait(waiting, POLL_S, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if time.monotonic() - written_s > TABLES_EVERY_S:
                try:
                    rebuild_tables(run.out)
                except OSError as error:
                    run.progress.notice(
                        f"A table cannot be written for now ({error}). Close it in other programs."
                    )
                written_s = time.monotonic()
    finally:
        run.workers.stop()
        pool.shutdown(cancel_futures=True)
        rebuild_tables(run.out)
    return results


def _request(entry: Input, out: Path, choice: dict[str, Any]) -> RosterRow:
    """`choice` holds the options that pick the regions."""
    source = InputPart(
        **{name: value for name, value in vars(entry).items() if name in InputPart.model_fields}
    )
    said = {"slide": entry.path.name, "gives_case": bool(entry.case or entry.tma_map)}
    return RosterRow(
        **dict(source) | choice,
        folder=folder_name(source),
        lists=tuple(Listing.of(path, out, **said) for path in entry.listed_in),
        list_mpp=entry.mpp,
        exclude=entry.exclude,
        outcome=failure(entry.path, InputError(entry.error), out) if entry.error else None,
    )


def _share(shard: str | None) -> slice:
    """0/N and N/N are one shard, so that a job array may count from either."""
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", "1/1" if shard is None else shard)
    if not match or int(match[1]) > int(match[2]):
        raise UsageError(f"--shard must be K/N with K from 1 to N, such as 3/10, not {shard!r}.")
    return slice((int(match[1]) - 1) % int(match[2]), None, int(match[2]))


def _names(classes: str | Iterable[str]) -> tuple[str, ...]:
    return (classes,) if isinstance(classes, str) else tuple(classes)


def _check_choice(name: str, value: str | None, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(filter(None, choices))}, not {value!r}.")
