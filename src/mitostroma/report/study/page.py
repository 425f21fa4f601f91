"""`study.html`, which needs no other file, no script and no network, and `agreement.csv`."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from mitostroma.errors import UsageError
from mitostroma.files import write_text
from mitostroma.inputs.tables import write_csv
from mitostroma.report.study.agreement import COLUMNS
from mitostroma.report.study.describing import Study
from mitostroma.report.study.plots import bland_altman_plot

PAGE, AGREEMENT = "study.html", "agreement.csv"
_OUR_MARKS = {PAGE: b'name="generator" content="mitostroma', AGREEMENT: b"statistic"}


def write_study(out: Path, study: Study) -> None:
    for name, mark in _OUR_MARKS.items():
        if (path := out / name).is_file() and mark not in path.read_bytes()[:300]:
            raise UsageError(f"{path} is yours and would be overwritten. Rename it.")
    write_text(out / PAGE, render_page(study).encode(errors="backslashreplace").decode())
    write_csv(out / AGREEMENT, COLUMNS, (row for each in study.comparisons for row in each.rows()))


def render_page(study: Study) -> str:
    environment = Environment(
        loader=PackageLoader("mitostroma.report.study"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    return environment.get_template(PAGE).render(
        study=study, version=version("mitostroma"), bland_altman_plot=bland_altman_plot
    )


def _number(value: float | None, decimals: int | None = None) -> str:
    if value is None:
        return "–"
    return (f"{value:z,.10g}" if decimals is None else f"{value:z,.{decimals}f}").replace("-", "−")
