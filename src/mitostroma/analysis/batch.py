"""One call: check it, load the models once, and run its inputs side by side."""

import math
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Literal

from mitostroma.analysis.progress import Progress
from mitostroma.analysis.run import WORK_FOLDER, Run
from mitostroma.analysis.slide import analyze_input
from mitostroma.analysis.superseded import retire_superseded
from mitostroma.engine import LoadedModel, available_cores, cluster_workers, local_workers
from mitostroma.errors import MitostromaError, UsageError
from mitostroma.inputs import Input, collect_inputs
from mitostroma.models.folder import Model, load_model
from mitostroma.models.graph import choose_device
from mitostroma.results import Result, Settings, claim_output_folder, rebuild_tables

TABLES_EVERY_S = 120  # so that a long run's summary can be read before it ends

PathLike = str | os.PathLike[str]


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
    tissue_model: PathLike | Model = "tissue",
    mitosis_model: PathLike | Model = "mitosis",
    workers: int | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Analyze slides, images, folders or lists into the folder `out`, as `mitostroma analyze` does.

    Return the results in the order of the inputs. An input that fails gives a result with `status` "failed";
    only a wrong call raises. `mpp` is in µm per pixel and `hotspot_area` in mm².
    """
    _check_positive({"--mpp": mpp, "--hotspot-area": hotspot_area, "--workers": workers})
    _check_choice("--only", only, (None, "tissue", "mitosis"))
    _check_choice("--device", device, ("auto", "cpu", "cuda"))
    local_device = "cpu" if scheduler else choose_device(device)
    folder = Path(out).resolve()
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    entries, skipped = collect_inputs(sources, out=folder, roi=None if roi is None else Path(roi))
    if (roi_class or exclude_class or per_region) and not any(entry.roi or entry.error for entry in entries):
        raise UsageError(
            "--roi-class, --exclude-class and --per-region need --roi, or a list with a roi column."
        )

    tissue = LoadedModel(_model(tissue_model), "tissue", local_device)
    is_patch_classifier = tissue.card.task == "patch"
    if is_patch_classifier and only == "mitosis":
        raise UsageError(f"--only mitosis needs a tissue map, but '{tissue.card.name}' classifies patches.")
    counts_mitoses = only != "tissue" and not is_patch_classifier
    mitosis = LoadedModel(_model(mitosis_model), "mitosis", local_device) if counts_mitoses else None

    count = workers or available_cores()
    progress = progress or Progress()
    with (
        cluster_workers(scheduler, device) if scheduler else local_workers(count) as block_workers,
        ThreadPoolExecutor(count, "region") as region_threads,
    ):
        _make_folder(folder)
        progress.planned(entries, skipped)
        run = Run(
            out=folder,
            settings=Settings(only=only, hotspot_area_mm2=hotspot_area),
            mpp=mpp,
            roi_classes=_names(roi_class),
            exclude_classes=_names(exclude_class),
            per_region=per_region,
            tissue=tissue,
            mitosis=mitosis,
            workers=block_workers,
            region_threads=region_threads,
            threads_per_input=max(count // len(entries), 1),
            progress=progress,
        )
        # With a cluster, an input's thread mostly waits.
        return _run_all(run, entries, threads=2 * count if scheduler else count)


def _run_all(run: Run, entries: list[Input], *, threads: int) -> list[Result]:
    """While one slide is surveyed or reported, the blocks of the others keep the cores busy."""
    pool = ThreadPoolExecutor(threads, "input")
    futures = []
    try:
        futures = [pool.submit(analyze_input, run, entry) for entry in entries]
        written_s = time.monotonic()
        for _ in as_completed(futures):
            if time.monotonic() - written_s > TABLES_EVERY_S:
                _write_tables(run.out, [])
                written_s = time.monotonic()
    finally:
        run.workers.stop()
        pool.shutdown(cancel_futures=True)
        finished = [future for future in futures if not future.cancelled() and not future.exception()]
        _write_tables(run.out, [result for future in finished for result in future.result()])
    return [result for future in futures for result in future.result()]


def _write_tables(out: Path, results: list[Result]) -> None:
    try:
        retire_superseded(out, results)
        rebuild_tables(out, unsaved=[result for result in results if result.error])
    except OSError as error:
        raise MitostromaError(
            f"{out}: the summary could not be written ({error}). Finished results are safe. "
            "Free some space, or close the file in other programs, then run the same command again."
        ) from error


def _make_folder(out: Path) -> None:
    try:
        claim_output_folder(out)
        (out / WORK_FOLDER).mkdir(exist_ok=True)
    except OSError as error:
        raise UsageError(f"-o {out}: cannot be made a folder ({error.strerror}). Choose another.") from error


def _model(source: PathLike | Model) -> Model:
    return (
        source
        if isinstance(source, Model)
        else load_model(source if isinstance(source, str) else Path(source))
    )


def _names(classes: str | Iterable[str]) -> tuple[str, ...]:
    return (classes,) if isinstance(classes, str) else tuple(classes)


def _check_positive(options: dict[str, float | None]) -> None:
    for name, value in options.items():
        if value is not None and not (math.isfinite(value) and value > 0):
            raise UsageError(f"{name} must be a number above 0, not {value}.")


def _check_choice(name: str, value: str | None, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(filter(None, choices))}, not {value!r}.")
