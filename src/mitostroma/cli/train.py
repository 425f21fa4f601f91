"""`mitostroma train`."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer

from mitostroma.cli.extras import require_train_extra

EXIT_S = 3  # kept back from --minutes for the card, the curves and leaving Python


def train(
    method: Annotated[
        str, typer.Argument(help="tissue, lesion, mitosis, or a paper's method such as dcnn-sw-smc or unet.")
    ],
    data: Annotated[list[Path], typer.Option(metavar="MANIFEST", help="Labelled images; may be repeated.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="MODEL", help="The model's new folder.")],
    minutes: Annotated[
        float | None, typer.Option(min=0.01, help="End within this time. Default: run every step.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds every random choice.")] = 0,
    init: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Fine-tune this bundled model or folder.")
    ] = None,
    settings: Annotated[
        Path | None, typer.Option(metavar="TOML", help="Changes to the recipe's default settings.")
    ] = None,
) -> None:
    """Train a model on labelled images. The same call resumes an interrupted run."""
    ends_s = time.monotonic() + 60 * (minutes or math.inf) - EXIT_S
    require_train_extra("train")
    from rich.console import Console
    from rich.progress import Progress

    from mitostroma.training import job
    from mitostroma.training.run import Deadline

    console = Console(stderr=True)
    with Progress(console=console, transient=True) as progress:
        model = job.train(
            method,
            data,
            out,
            settings_file=settings,
            seed=seed,
            init=init,
            deadline=Deadline(ends_s),
            progress=progress,
        )
    verdict = model.card.training_settings.get(job.VERDICT)
    scores = (f"{each.cohort} {each.split} {each.name}: {each.value:.3f}" for each in model.card.figures)
    for line in verdict if isinstance(verdict, list) else scores:
        print(line)
    option = f"--{model.card.task.replace('patch', 'tissue')}-model"
    print(f"Saved {out}. To run it: mitostroma analyze SLIDE -o OUT {option} {out.resolve()}")
