"""`mitostroma analyze`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from mitostroma.cli.status import INTERRUPTED, SOME_INPUT_FAILED


def analyze(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT", help="Slides, images, folders, or lists (CSV or Excel)."),
    ],
    out: Annotated[Path, Option("-o", "--out", metavar="OUT", help="The folder for the results.")],
    mpp: Annotated[
        float | None, Option(metavar="UM", help="µm per pixel, for inputs whose scale is missing or false.")
    ] = None,
    only: Annotated[
        Literal["tissue", "mitosis"] | None, Option(help="Measure only the stroma, or only the mitoses.")
    ] = None,
    hotspot_area: Annotated[float, Option(metavar="MM2", help="The hot spot's area in mm².")] = 2.0,
    roi: Annotated[
        Path | None,
        Option(
            metavar="FILE|FOLDER",
            help="QuPath, ASAP or ImageScope regions: a file, or a folder of files named as the slides.",
        ),
    ] = None,
    roi_class: Annotated[
        list[str] | None, Option(metavar="C", help="Analyze the shapes of this class. May be repeated.")
    ] = None,
    exclude_class: Annotated[
        list[str] | None, Option(metavar="C", help="Cut out the shapes of this class. May be repeated.")
    ] = None,
    per_region: Annotated[bool, Option("--per-region", help="Give each shape a result of its own.")] = False,
    tma_map: Annotated[
        Path | None,
        Option(metavar="FILE", help="Whose each core of a microarray is: a grid, or QuPath's cores."),
    ] = None,
    tissue_model: Annotated[str, Option(metavar="M", help="A bundled name or a model's folder.")] = "tissue",
    lesion_model: Annotated[
        str, Option(metavar="M|none", help="The same, or none to take all epithelium for invasive.")
    ] = "lesion",
    mitosis_model: Annotated[
        str, Option(metavar="M", help="A bundled name or a model's folder.")
    ] = "mitosis",
    workers: Annotated[int | None, Option(metavar="N", help="Threads to use.  [default: every core]")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where the networks run.")] = "auto",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the blocks on this Dask scheduler.")
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="K/N", help="Analyze every Nth slide, from the Kth: for a job array.")
    ] = None,
) -> None:
    """Map the tissue, count mitoses and write a report for each input.

    The same command again resumes an interrupted run, and keeps the results that are up to date.
    """
    given = {name: value for name, value in locals().items() if value is not None}  # named as in Python
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers fill the cores; read when numpy loads
    from mitostroma import analysis
    from mitostroma.cli.display import Bars, print_results

    try:
        with Bars() as bars:
            results = analysis.analyze(**given, progress=bars)
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to go on from here.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    print_results(results, out, reused=bars.reused)
    if any(result.status == "failed" for result in results):
        raise typer.Exit(SOME_INPUT_FAILED)
