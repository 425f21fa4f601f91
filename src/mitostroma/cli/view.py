"""`mitostroma view`."""

from pathlib import Path
from typing import Annotated

import typer


def view(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder that `analyze -o` wrote.")],
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, show_default=False, help="By default any free one.")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Look at the results in the browser, review them and sign them off."""
    from mitostroma.viewer import serve

    def announce(link: str) -> None:
        print(f"Open {link}\nWhoever has this link can review. Stop with Ctrl-C.", flush=True)

    serve(out, port=port, opens_browser=not no_browser, announce=announce)
