"""What every page starts from: the report, a notebook's display, the viewer, `study` and `evaluate`."""

import base64
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from mitostroma.classes import Tissue
from mitostroma.errors import UsageError
from mitostroma.files import write_bytes
from mitostroma.measure.columns import LYMPHOCYTE_UM2, MEASUREMENTS, Column
from mitostroma.report.colors import COLORS, DASHES, HATCH_ANGLES
from mitostroma.results.crops import CROP_UM
from mitostroma.review.signatures import VERDICTS


def _number(value: float | None, decimals: int | None = None, unit: str = "") -> str:
    if value is None:
        return "–"
    digits = format(float(value), "z,.10g" if decimals is None else f"z,.{decimals}f").replace("-", "−")
    return f"{digits}\N{NO-BREAK SPACE}{unit}".strip()


def _area(value_mm2: float | None) -> str:
    return _number(value_mm2, 3 if value_mm2 and value_mm2 < 1 else 2, "mm²")


def _measured(value: float | str | None, column: Column) -> str:
    if isinstance(value, str):
        return value
    return (
        _area(value) if column.unit == "mm²" else _number(value, column.decimals, "%" * (column.unit == "%"))
    )


# A template is named by its path within the package.
TEMPLATES = Environment(
    loader=PackageLoader("mitostroma", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "number": _number,
    "area": _area,
    "measured": _measured,
    "base64": lambda raw: base64.b64encode(raw).decode(),
}
TEMPLATES.globals |= {
    "colors": {name: f"#{bytes(rgb).hex()}" for name, rgb in COLORS.items()},
    "dashes": DASHES,
    "hatch_angles": HATCH_ANGLES,
    "tissues": Tissue.rows(),
    "declared": MEASUREMENTS,
    "verdicts": VERDICTS,
    "crop_um": CROP_UM,
    "lymphocyte_um2": LYMPHOCYTE_UM2,
}


def refuse_to_overwrite(folder: Path, marks: Mapping[str, bytes]) -> None:
    """`marks` holds what each of our files says near its start, and a user's file of that name does not."""
    for name, mark in marks.items():
        if (path := folder / name).is_file() and mark not in path.read_bytes()[:300]:
            raise UsageError(f"{path} is yours and would be overwritten. Rename it.")


def write_page(path: Path, template: str, **values: object) -> None:
    page = TEMPLATES.get_template(template).render(values, version=version("mitostroma"))
    write_bytes(path, page.encode(errors="backslashreplace"))  # a file name need not be valid Unicode
