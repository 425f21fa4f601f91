"""The output folder, and what lies where in it."""

import re
from contextlib import suppress
from pathlib import Path

from mitostroma.errors import UsageError
from mitostroma.files import digest_of
from mitostroma.results.folder import ResultFolder
from mitostroma.results.layers import LayerStore
from mitostroma.results.result import InputPart
from mitostroma.results.roster import FOLDER_NAME, RosterRow

SUMMARY, CASES, MARKER = "summary.csv", "cases.csv", ".mitostroma"
WORK_FOLDER = ".work"  # locks, and what only saves time
FINDINGS_FOLDER = ".findings"


def is_output_folder(path: Path) -> bool:
    return (path / MARKER).is_file()


def claim_output_folder(out: Path) -> None:
    """Make `out` an output folder, unless that would cost the user a table of their own."""
    for path in (out / SUMMARY, out / CASES):
        # A spreadsheet may hold it. Then it cannot be replaced either.
        with suppress(OSError), path.open("rb") as table:
            header = table.readline(1 << 16).lower()
            is_ours = b"mitotic_score_low" in header or (is_output_folder(out) and b"image" not in header)
            if not is_ours:
                raise UsageError(f"{path} is yours and would be overwritten. Rename it or choose another -o.")
    (out / WORK_FOLDER).mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()


def result_folders(out: Path) -> list[ResultFolder]:
    """Also those that have left the tables, or are not finished."""
    paths = sorted(out.absolute().iterdir())
    return [ResultFolder(path) for path in paths if FOLDER_NAME.fullmatch(path.name)]


def layer_store(out: Path, fingerprint: str, state: str = "") -> LayerStore:
    return LayerStore(out / FINDINGS_FOLDER / fingerprint, state)


def forget_slide(out: Path, fingerprint: str) -> None:
    """Delete what is kept of a slide outside its results' folders."""
    layer_store(out, fingerprint).discard()
    for file in (out / FINDINGS_FOLDER / f"{fingerprint}.zip", *out.glob(f"*-{fingerprint[:10]}-array.jpg")):
        file.unlink(missing_ok=True)


def folder_name(source: InputPart, *key: object) -> str:
    return f"{_plain_name(source.path, source.region or source.scene)}-{digest_of(key, 10)}"


def stand_in(row: RosterRow) -> RosterRow:
    """Return a row for an input or a part that has no result. Its folder is only a name."""
    key = row.path, row.roi, row.scene, row.region, row.case_key
    return row.but(folder=folder_name(row, *key), shapes=None, in_tables=True)


def array_picture(out: Path, source: InputPart) -> Path:
    return out / f"{_plain_name(source.path, source.scene)}-{(source.fingerprint or '')[:10]}-array.jpg"


def _plain_name(slide: Path, part: str | None) -> str:
    text = f"{slide.name.split('.')[0][:48]} {(part or '')[:24]}"
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-") or "slide"
