"""`mitostroma remove`."""

from pathlib import Path
from typing import Annotated

import typer

from mitostroma.errors import UsageError


def remove(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder that `analyze -o` wrote.")],
    case: Annotated[str, typer.Option(metavar="ID", help="The patient, as in the column `case`.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete a patient's results and reviews. The slides stay."""
    from mitostroma.results.output import is_output_folder
    from mitostroma.results.removal import remove_case, rows_of_case

    if not is_output_folder(out):
        raise UsageError(f"{out} holds no results. Give the folder that `mitostroma analyze -o` wrote.")
    if not (case.strip() and (rows := rows_of_case(out, case.strip()))):
        raise UsageError(f"{out} holds no result of the case '{case}'. Check its name in cases.csv.")
    for row in rows:
        print(f"{row.slide}: {out / row.folder if (out / row.folder).exists() else 'no files'}")
    if not yes:
        typer.confirm("Delete these folders for good, with their reviews and all else in them?", abort=True)
    remove_case(out.absolute(), case.strip())
    print(f"Removed {case}. Take it off your lists too, or the next run analyzes it again.")
    for tma_map in dict.fromkeys(row.tma_map for row in rows if row.tma_map):
        print(f"In {tma_map}, write (withdrawn) in its place. An empty cell would not fit the array.")
