"""The output folder, and what lies where in it."""

import re
from pathlib import Path

from mitostroma.errors import UsageError
from mitostroma.store.folder import ResultFolder
from mitostroma.store.layers import LayerStore
from mitostroma.store.result import Source

SUMMARY, CASES, MARKER = "summary.csv", "cases.csv", ".mitostroma"
WORK_FOLDER = ".work"  # locks, and what only saves time
FINDINGS_FOLDER = ".findings"
FOLDER_NAME = re.compile(r".+-[0-9a-f]{10}")


def is_output_folder(path: Path) -> bool:
    return (path / MARKER).is_file()


def claim_output_folder(out: Path) -> None:
    """Make `out` an output folder, unless that would cost the user a table of their own."""
    for path in (out / SUMMARY, out / CASES):
        if path.is_file():
            with path.open("rb") as table:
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


def layer_store(out: Path, fingerprint: str) -> LayerStore:
    return LayerStore(out / FINDINGS_FOLDER / fingerprint)


def array_picture(out: Path, source: Source) -> Path:
    name = plain_name(source.path, source.scene)
    return out / f"{name}-{(source.fingerprint or '')[:10]}-array.jpg"


def plain_name(slide: Path, part: str | None) -> str:
    text = f"{slide.name.split('.')[0][:48]} {(part or '')[:24]}"
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-") or "slide"
