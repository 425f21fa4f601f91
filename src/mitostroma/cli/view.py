"""`mitostroma view`."""

from pathlib import Path
from typing import Annotated

import typer


def view(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder that `analyze -o` wrote.")],
    reader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep this reader's review apart from the first one.")
    ] = None,
    blind: Annotated[
        bool,
        typer.Option("--blind", help="Show no automatic result or confidence, and no other reader's work."),
    ] = False,
    sample: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="Offer this share of the cases, always the same.")
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, show_default=False, help="By default a free one.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Look at the results in the browser, review them and sign them off."""
    if reader is not None and not (reader := " ".join(reader.split())):
        raise typer.BadParameter("give a name, or leave it out for the first reader", param_hint="--reader")
    if sample is not None and not 0 < sample <= 1:
        raise typer.BadParameter("give a share over 0 and up to 1, such as 0.2", param_hint="--sample")
    if blind and reader is None:
        raise typer.BadParameter("give --reader too, or you would see the first review", param_hint="--blind")
    from mitostroma.viewer.library import Reading
    from mitostroma.viewer.server import serve

    serve(out, Reading(reader, blind, sample), port=port, opens_browser=not no_browser, announce=typer.echo)
