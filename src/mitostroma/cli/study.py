"""`mitostroma study`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def study(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder that `analyze -o` wrote.")],
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Scores read on glass: a case column, and others named like ours."
        ),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Split each distribution by this column of the list.")
    ] = None,
) -> None:
    """Write one page on the whole cohort: its flow, distributions, agreement and methods."""
    from mitostroma.report.study.describing import AGREEMENT, PAGE, Study, write_study

    described = Study(out, reference=reference, by=by)
    write_study(out, described)
    for step in described.steps:
        losses = f" ({', '.join(step.losses)})" if step.losses else ""
        print(f"{step.causes.total():,} {step.before}: {step.causes[None]:,} {step.after}{losses}")
    if described.reference and (unknown := described.reference.unknown_cases):
        shown = ", ".join(unknown[:10]) + ("…" if unknown[10:] else "")
        print(
            f"Note: {reference} has cases that are not in the study ({len(unknown)}): {shown}",
            file=sys.stderr,
        )
    if described.reference and (unused := described.reference.unused_columns):
        print(f"Note: {reference} has columns that were not used: {', '.join(unused)}", file=sys.stderr)
    print(f"Wrote {out / PAGE} and {out / AGREEMENT}")
