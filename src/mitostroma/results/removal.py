"""Deleting all that an output folder holds of one patient."""

import shutil
from pathlib import Path

from mitostroma.errors import MitostromaError
from mitostroma.inputs.tables import name_key
from mitostroma.results.locks import alone
from mitostroma.results.output import WORK_FOLDER, forget_slide
from mitostroma.results.roster import RosterRow, roster_of
from mitostroma.results.tables import rebuild_tables
from mitostroma.results.upgrade.step import all_rows, upgrade

STUDY_FILES = ("study.html", "agreement.csv")


def rows_of_case(out: Path, case: str) -> list[RosterRow]:
    """Also what has left the tables, and what shows the patient's tissue without being anybody's."""
    rows = all_rows(out)
    own = [row for row in rows if row.case_key == name_key(case)]
    slides = {row.content for row in own}
    undivided = {row.content for row in own if not (row.core or row.roi)}
    return own + [row for row in rows if not row.case and row.content in (undivided if row.core else slides)]


def remove_case(out: Path, case: str) -> None:
    """The rows go last, so that a removal that is killed or fails can be finished."""
    busy = f"Nothing was removed: `analyze` is running in {out}. Let it end or stop it, and run this again."
    with alone(out / WORK_FOLDER, MitostromaError(busy)):
        roster = roster_of(out)
        try:
            upgrade(out)
            with roster.editing():
                own = rows_of_case(out, case)
                roster.save(row.but(in_tables=False) for row in own)
            for name in STUDY_FILES:
                (out / name).unlink(missing_ok=True)
            folders = {row.folder for row in own}
            others = {row.fingerprint for row in roster.rows() if row.folder not in folders}
            for row in own:
                # A row that only failed on another patient's slide has stored nothing of its own.
                if row.fingerprint and (row.shapes is not None or row.fingerprint not in others):
                    forget_slide(out, row.fingerprint)
            for folder in (out / row.folder for row in own):
                if folder.exists():
                    shutil.rmtree(folder)
            rebuild_tables(out)
            with roster.editing():
                roster.rewrite(without=folders)
        except OSError as error:
            raise MitostromaError(
                f"Some of {case} is left in {out} ({error}). Close its files in other programs, or allow "
                "writing there, and run this again."
            ) from error
        nobodys = (row.folder for row in roster.rows() if row.path.name == row.folder)
        if unknown := [folder for folder in nobodys if (out / folder).exists()]:
            raise MitostromaError(
                f"Removed {case}, but left {', '.join(unknown)} in {out}: a damaged record hides its case. "
                "Look at the report in it, and delete the folder if it is this patient's."
            )
