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
    from mitostroma.cohort import case_folders, remove_case
    from mitostroma.store import is_output_folder

    if not is_output_folder(out):
        raise UsageError(f"{out} holds no results. Give the folder that `mitostroma analyze -o` wrote.")
    if not (case.strip() and (records := case_folders(out, case.strip()))):
        raise UsageError(f"{out} holds no result of the case '{case}'. Check its name in cases.csv.")
    for record in records:
        print(f"{record.slide}: {record.folder}")
    if not yes:
        typer.confirm("Delete these folders for good, with their reviews and all else in them?", abort=True)
    remove_case(out, case.strip())
    print(f"Removed {case}. Take it off your list or map too, or the next run analyzes it again.")
