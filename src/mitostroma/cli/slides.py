"""The commands that read slides: `analyze` and `inspect`."""

import json
import os
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from typer import Argument, Exit, Option

if TYPE_CHECKING:
    from mitostroma.analysis.checking import Check

SOME_INPUT_FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130  # exit statuses, besides 0 for all done
AS_FOR_ANALYZE = "As for analyze."


def analyze(
    inputs: list[Path] = Argument(metavar="INPUT", help="Slides, images, folders, or lists (CSV or Excel)."),
    out: Path = Option(..., "-o", "--out", metavar="OUT", help="The folder for the results."),
    mpp: float | None = Option(
        None, metavar="UM", help="µm per pixel, for inputs whose scale is missing or false."
    ),
    only: Literal["tissue", "mitosis"] | None = Option(
        None, help="Measure only the stroma, or only the mitoses."
    ),
    hotspot_area: float = Option(2.0, metavar="MM2", help="The hot spot's area in mm²."),
    roi: Path | None = Option(
        None,
        metavar="FILE|FOLDER",
        help="QuPath, ASAP or ImageScope regions: a file, or a folder of files named as the slides.",
    ),
    roi_class: list[str] = Option([], metavar="C", help="Analyze the shapes of this class. May be repeated."),
    exclude_class: list[str] = Option(
        [], metavar="C", help="Cut out the shapes of this class. May be repeated."
    ),
    per_region: bool = Option(False, "--per-region", help="Give each shape a result of its own."),
    tma_map: Path | None = Option(
        None, metavar="FILE", help="Whose each core of a microarray is: a grid, or QuPath's cores."
    ),
    tissue_model: str = Option("tissue", metavar="M", help="A bundled name or a model's folder."),
    lesion_model: str = Option(
        "lesion", metavar="M|none", help="The same, or none to take all epithelium for invasive."
    ),
    mitosis_model: str = Option("mitosis", metavar="M", help="A bundled name or a model's folder."),
    workers: int | None = Option(None, metavar="N", help="Threads to use.  [default: every core]"),
    device: Literal["auto", "cpu", "cuda"] = Option("auto", help="Where the networks run."),
    scheduler: str | None = Option(None, metavar="ADDRESS", help="Run the blocks on this Dask scheduler."),
    shard: str | None = Option(
        None, metavar="K/N", help="Analyze every Nth slide, from the Kth: for a job array."
    ),
) -> None:
    """Map the tissue, count mitoses and write a report for each input.

    The same command again resumes an interrupted run, and keeps the results that are up to date.
    """
    given = dict(locals())  # named as in Python
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers fill the cores; read when numpy loads
    from mitostroma.analysis import batch
    from mitostroma.cli.display import Bars, print_results

    bars = Bars()
    try:
        with bars.shown:
            results = batch.analyze(**given, progress=bars)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to go on from here.", file=sys.stderr)
        raise Exit(INTERRUPTED) from None
    print_results(results, out, reused=bars.reused)
    if any(result.status == "failed" for result in results):
        raise Exit(SOME_INPUT_FAILED)


def inspect(
    paths: list[Path] = Argument(metavar="INPUT", help="A slide or an image; or several, folders or lists."),
    as_json: bool = Option(False, "--json", help="Print one JSON object."),
    mpp: float | None = Option(None, metavar="UM", help=AS_FOR_ANALYZE),
    roi: Path | None = Option(None, metavar="FILE|FOLDER", help=AS_FOR_ANALYZE),
    roi_class: list[str] = Option([], metavar="C", help=AS_FOR_ANALYZE),
    exclude_class: list[str] = Option([], metavar="C", help=AS_FOR_ANALYZE),
    tma_map: Path | None = Option(None, metavar="FILE", help=AS_FOR_ANALYZE),
    tissue_model: str = Option("tissue", metavar="M", help=AS_FOR_ANALYZE),
    mitosis_model: str = Option("mitosis", metavar="M", help=AS_FOR_ANALYZE),
) -> None:
    """Show a slide's format, size, levels and scale, as `analyze` reads them.

    For a list or a folder, show a line per slide with what would make `analyze` fail. No network is run.
    """
    from mitostroma.inputs.tables import TABLE_SUFFIXES

    is_plain = mpp is None and not (paths[1:] or roi or tma_map or paths[0].suffix.lower() in TABLE_SUFFIXES)
    if is_plain and not os.path.isdir(paths[0]):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        return _describe(paths[0], as_json)

    from mitostroma.analysis.batch import check_positive
    from mitostroma.analysis.checking import check_inputs
    from mitostroma.inputs.collecting import collect_inputs
    from mitostroma.models.folder import load_model
    from mitostroma.models.runners import LoadedModel

    check_positive({"--mpp": mpp})
    inputs, skipped = collect_inputs(paths, roi=roi, tma_map=tma_map)
    if is_plain and len(inputs) == 1 and not inputs[0].error:  # such as a MIRAX or DICOM folder
        return _describe(inputs[0].path, as_json)
    names = {"tissue": tissue_model, "mitosis": mitosis_model}
    models = [LoadedModel(load_model(name), layer) for layer, name in names.items()]
    checks = check_inputs(inputs, models, mpp, roi_classes=roi_class, exclude_classes=exclude_class)
    if as_json:
        slides = [{"status": check.status, **asdict(check)} for check in checks]
        print(json.dumps({"slides": slides, "skipped": list(map(asdict, skipped))}, indent=2, default=str))
    else:
        _print_lines(checks, len(skipped))
    if any(check.errors for check in checks):
        raise Exit(SOME_INPUT_FAILED)


def _print_lines(checks: "list[Check]", skipped: int) -> None:
    here = f"{os.path.commonpath([check.path.parent for check in checks])}{os.sep}"
    lines = []
    for check in checks:
        remarks = [check.exclude or "", *(each.removeprefix(f"{check.path}: ") for each in check.errors)]
        lines.append(
            [
                check.status,
                str(check.path).removeprefix(here) + (f" [{check.scene}]" if check.scene else ""),
                check.format or "-",
                f"{check.mpp:.4g} µm/px" if check.mpp else "no scale" if check.format else "-",
                " ".join("; ".join(filter(None, [*remarks, *check.notes])).split()),
            ]
        )
    widths = [min(max(map(len, column)), 48) for column in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())
    counts = Counter(check.status for check in checks)
    print(
        f"\nOf {len(checks):,}: {counts['ok']:,} ok, {counts['fails']:,} would fail, "
        f"{counts['excluded']:,} excluded."
        + (f" {skipped:,} other files or repeats are skipped." if skipped else "")
    )


def _describe(path: Path, as_json: bool) -> None:
    from mitostroma.slides import describe_slide

    info = describe_slide(path)
    notes = list(info.notes)
    if info.scale_fault:
        notes.append(f"{info.scale_fault}: give analyze the true one with --mpp")
    size_mm = [side * info.mpp / 1000 for side in (info.width_px, info.height_px)] if info.mpp else None
    if as_json:
        fields = asdict(info) | {"path": str(info.path.absolute()), "size_mm": size_mm, "notes": notes}
        print(json.dumps(fields, indent=2))
        return
    print(info.path)
    print(f"  Format  {info.format}")
    print(f"  Pixels  {info.width_px} × {info.height_px}")
    print(f"  Scale   {f'{info.mpp:.4g} µm/px' if info.mpp else 'unknown'}")
    if size_mm:
        print(f"  Size    {size_mm[0]:.2f} × {size_mm[1]:.2f} mm")
    for index, ((width, height), downsample) in enumerate(zip(info.levels_px, info.downsamples, strict=True)):
        print(f"  Level {index} {width} × {height}, downsample {downsample:.4g}")
    for note in notes:
        print(f"  Note    {note}")
