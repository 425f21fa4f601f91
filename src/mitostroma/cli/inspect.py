"""`mitostroma inspect`."""

import json
import os
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from mitostroma.cli.status import SOME_INPUT_FAILED

if TYPE_CHECKING:
    from mitostroma.analysis.checking import Check

AS_FOR_ANALYZE = "As for analyze."


def inspect(
    paths: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="A slide or an image; or several, folders or lists.")
    ],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    mpp: Annotated[float | None, Option(metavar="UM", help=AS_FOR_ANALYZE)] = None,
    roi: Annotated[Path | None, Option(metavar="FILE|FOLDER", help=AS_FOR_ANALYZE)] = None,
    roi_class: Annotated[list[str] | None, Option(metavar="C", help=AS_FOR_ANALYZE)] = None,
    exclude_class: Annotated[list[str] | None, Option(metavar="C", help=AS_FOR_ANALYZE)] = None,
    tma_map: Annotated[Path | None, Option(metavar="FILE", help=AS_FOR_ANALYZE)] = None,
    tissue_model: Annotated[str, Option(metavar="M", help=AS_FOR_ANALYZE)] = "tissue",
    mitosis_model: Annotated[str, Option(metavar="M", help=AS_FOR_ANALYZE)] = "mitosis",
) -> None:
    """Show a slide's format, size, levels and scale, as `analyze` reads them.

    For a list or a folder, show a line per slide with what would make `analyze` fail. No network is run.
    """
    from mitostroma.inputs.tables import TABLE_SUFFIXES

    is_plain = not (
        paths[1:] or mpp is not None or roi or tma_map or paths[0].suffix.lower() in TABLE_SUFFIXES
    )
    if is_plain and not os.path.isdir(paths[0]):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        return _describe(paths[0], as_json)

    from mitostroma.analysis.batch import check_positive
    from mitostroma.analysis.checking import Options, check_inputs
    from mitostroma.engine import LoadedModel
    from mitostroma.inputs.collecting import collect_inputs
    from mitostroma.models.folder import load_model

    check_positive({"--mpp": mpp})
    inputs, skipped = collect_inputs(paths, roi=roi, tma_map=tma_map)
    if is_plain and len(inputs) == 1 and not inputs[0].error:  # such as a MIRAX or DICOM folder
        return _describe(inputs[0].path, as_json)
    names = {"tissue": tissue_model, "mitosis": mitosis_model}
    models = [LoadedModel(load_model(name), layer) for layer, name in names.items()]
    checks = check_inputs(inputs, Options(models, mpp, roi_class or (), exclude_class or ()))
    if as_json:
        slides = [{"status": check.status, **asdict(check)} for check in checks]
        print(json.dumps({"slides": slides, "skipped": list(map(asdict, skipped))}, indent=2, default=str))
    else:
        _print_lines(checks, len(skipped))
    if any(check.errors for check in checks):
        raise typer.Exit(SOME_INPUT_FAILED)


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
