"""`mitostroma evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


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
    from rich.console import Console
    from rich.progress import Progress

    from mitostroma.evaluation import job
    from mitostroma.evaluation.cohorts import Evaluation
    from mitostroma.evaluation.metrics import Estimate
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

    def listed(estimates: dict[str, Estimate]) -> str:
        return "; ".join(f"{TITLES[name]} {describe(found)}" for name, found in estimates.items())

    firsts: dict[object, tuple[str, Evaluation]] = {}  # later models are held against the first of their task
    for name, rows in comparison.items():
        for row in rows:
            defined = {key: row.estimates[key] for key in HEADLINES[row.kind] if key in row.estimates}
            print(f"{name} on {row.cohort} {split}: {listed(defined) or 'nothing labelled or found'}")
            first_name, first = firsts.setdefault((row.model.card.task, row.cohort, row.kind), (name, row))
            if first is not row and (changes := row.difference_from(first, list(defined))):
                print(f"  Paired difference from {first_name}: {listed(changes)}")
    print(f"Saved {out / job.METRICS_NAME} and {out / job.PAGE_NAME}")
