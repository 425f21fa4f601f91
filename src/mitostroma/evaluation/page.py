"""The self-contained page that compares models, cohort by cohort."""

import base64
import io
from collections import defaultdict
from pathlib import Path

import jinja2
from PIL import Image

from mitostroma.evaluation.cohorts import Evaluation
from mitostroma.evaluation.mistakes import Mistake
from mitostroma.evaluation.pictures import draw
from mitostroma.evaluation.plots import plot_cohort
from mitostroma.evaluation.table import TITLES, Comparison, describe, warnings_about
from mitostroma.files import write_text


def write_page(path: Path, comparison: Comparison) -> None:
    cohorts: defaultdict[tuple[str, str], dict[str, Evaluation]] = defaultdict(dict)
    for name, evaluations in comparison.items():
        for evaluation in evaluations:
            cohorts[evaluation.cohort, evaluation.kind][name] = evaluation
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mitostroma.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"describe": describe, "picture": _picture, "plot": _plot}
    page = environment.get_template("page.html").render(
        cohorts=cohorts, titles=TITLES, warnings_about=warnings_about
    )
    write_text(path, page)


def _picture(mistake: Mistake) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(draw(mistake)).save(jpeg, "JPEG", quality=88)
    return _data_url("jpeg", jpeg.getvalue())


def _plot(evaluations: dict[str, Evaluation]) -> str | None:
    png = plot_cohort(evaluations)
    return _data_url("png", png) if png else None


def _data_url(image_format: str, encoded: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(encoded).decode()}"
