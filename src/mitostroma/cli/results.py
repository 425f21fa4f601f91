"""The commands that work on an output folder: `view`, `study` and `remove`."""

from pathlib import Path

from typer import Argument, BadParameter, Option, confirm, echo

from mitostroma.errors import UsageError

OUT = Argument(metavar="OUT", help="The folder that `analyze -o` wrote.")


def view(
    out: Path = OUT,
    reader: str | None = Option(
        None, metavar="NAME", help="Keep this reader's review apart from the first one."
    ),
    blind: bool = Option(
        False, "--blind", help="Show no automatic result or confidence, and no other reader's work."
    ),
    sample: float | None = Option(
        None, metavar="FRACTION", help="Offer this share of the cases, always the same."
    ),
    port: int = Option(0, metavar="N", min=0, max=65535, show_default=False, help="By default a free one."),
    no_browser: bool = Option(False, "--no-browser", help="Only print the link."),
) -> None:
    """Look at the results in the browser, review them and sign them off."""
    if reader is not None and not (reader := " ".join(reader.split())):
        raise BadParameter("give a name, or leave it out for the first reader", param_hint="--reader")
    if sample is not None and not 0 < sample <= 1:
        raise BadParameter("give a share over 0 and up to 1, such as 0.2", param_hint="--sample")
    if blind and reader is None:
        raise BadParameter("give --reader too, or you would see the first review", param_hint="--blind")
    from mitostroma.viewer.library import Reading
    from mitostroma.viewer.server import serve

    serve(out, Reading(reader, blind, sample), port=port, opens_browser=not no_browser)


def study(
    out: Path = OUT,
    reference: Path | None = Option(
        None, metavar="TABLE", help="Scores read on glass: a case column, and others named like ours."
    ),
    by: str | None = Option(
        None, metavar="COLUMN", help="Split each distribution by this column of the list."
    ),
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
        echo(f"Note: {reference} has cases that are not in the study ({len(unknown)}): {shown}", err=True)
    if described.reference and (unused := described.reference.unused_columns):
        echo(f"Note: {reference} has columns that were not used: {', '.join(unused)}", err=True)
    print(f"Wrote {out / PAGE} and {out / AGREEMENT}")


def remove(
    out: Path = OUT,
    case: str = Option(metavar="ID", help="The patient, as in the column `case`."),
    yes: bool = Option(False, "--yes", help="Do not ask."),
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
        confirm("Delete these folders for good, with their reviews and all else in them?", abort=True)
    remove_case(out.absolute(), case.strip())
    print(f"Removed {case}. Take it off your lists too, or the next run analyzes it again.")
    for tma_map in dict.fromkeys(row.tma_map for row in rows if row.tma_map):
        print(f"In {tma_map}, write (withdrawn) in its place. An empty cell would not fit the array.")
