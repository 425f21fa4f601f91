"""`mitostroma evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from mitostroma.cli.extras import require_train_extra


def evaluate(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Bundled names or model folders.")],
    data: Annotated[list[Path], typer.Option(metavar="MANIFEST", help="Labelled images; may be repeated.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="For metrics.csv and report.html.")],
    split: Annotated[Literal["train", "val", "test"], typer.Option(help="The rows to use.")] = "test",
    tissue_model: Annotated[
        str | None,
        typer.Option(metavar="M", help="Maps the tissue for detectors and lesion models. Default: tissue."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: all cores.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where the networks run.")] = "auto",
) -> None:
    """Compare models on labelled images, run as analyze runs them."""
    require_train_extra("evaluate")
    from rich.console import Console
    from rich.progress import Progress

    from mitostroma.evaluation import Evaluation, job
    from mitostroma.evaluation.table import HEADLINES, TITLES, describe

    with Progress(console=Console(stderr=True), transient=True) as progress:
        comparison = job.compare(
            models,
            data,
            out,
            split=split,
            tissue_model=tissue_model,
            workers=workers,
            device=device,
            progress=progress,
        )
    firsts: dict[
        tuple[str, ...], tuple[str, Evaluation]
    ] = {}  # each later model is held against the first that has the same labels
    for name, rows in comparison.items():
        for row in rows:
            defined = [figure for figure in HEADLINES[row.kind] if figure in row.estimates]
            figures = "; ".join(f"{TITLES[figure]} {describe(row.estimates[figure])}" for figure in defined)
            print(f"{name} on {row.cohort} {split}: {figures or 'nothing labelled or found'}")
            first_name, first = firsts.setdefault((row.model.card.task, row.cohort, row.kind), (name, row))
            if first is not row and (changes := row.difference_from(first, defined)):
                figures = "; ".join(
                    f"{TITLES[figure]} {describe(change)}" for figure, change in changes.items()
                )
                print(f"  Paired difference from {first_name}: {figures}")
    print(f"Saved {out / job.METRICS_NAME} and {out / job.PAGE_NAME}")
