"""`mitostroma analyze`."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mitostroma.cli.status import INTERRUPTED, SOME_INPUT_FAILED


class Only(StrEnum):
    TISSUE = "tissue"
    MITOSIS = "mitosis"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


def analyze(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT", help="Slides, images, folders, or lists (CSV or Excel)."),
    ],
    out: Annotated[Path, Option("-o", "--out", metavar="OUT", help="The folder for the results.")],
    mpp: Annotated[
        float | None, Option(metavar="UM", help="µm per pixel, for inputs whose scale is missing or false.")
    ] = None,
    only: Annotated[Only | None, Option(help="Measure only the stroma, or only the mitoses.")] = None,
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
    device: Annotated[Device, Option(help="Where the networks run.")] = Device.AUTO,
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
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers fill the cores; read when numpy loads
    from mitostroma import analysis
    from mitostroma.cli.display import Bars, print_results

    try:
        with Bars() as bars:
            results = analysis.analyze(
                inputs,
                out,
                mpp=mpp,
                only=only.value if only else None,
                hotspot_area=hotspot_area,
                roi=roi,
                roi_class=roi_class or (),
                exclude_class=exclude_class or (),
                per_region=per_region,
                tma_map=tma_map,
                tissue_model=tissue_model,
                lesion_model=lesion_model,
                mitosis_model=mitosis_model,
                workers=workers,
                device=device.value,
                scheduler=scheduler,
                shard=shard,
                progress=bars,
            )
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to go on from here.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    print_results(results, out, reused=bars.reused)
    if any(result.status == "failed" for result in results):
        raise typer.Exit(SOME_INPUT_FAILED)
