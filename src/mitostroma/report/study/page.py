"""`study.html` and `agreement.csv`."""

from pathlib import Path

from mitostroma.inputs.tables import write_csv
from mitostroma.measure.score import CUTOFFS_PER_MM2
from mitostroma.measure.stroma_field import FIELD_MM2
from mitostroma.report.study.agreement import COLUMNS
from mitostroma.report.study.describing import Study
from mitostroma.report.templating import refuse_to_overwrite, write_page

PAGE, AGREEMENT = "study.html", "agreement.csv"


def write_study(out: Path, study: Study) -> None:
    refuse_to_overwrite(out, {PAGE: b'name="generator" content="mitostroma', AGREEMENT: b"statistic"})
    rules = {"cutoffs_per_mm2": CUTOFFS_PER_MM2, "field_mm2": FIELD_MM2}
    write_page(out / PAGE, "report/study/templates/study.html", study=study, **rules)
    write_csv(out / AGREEMENT, COLUMNS, (row for each in study.comparisons for row in each.rows()))
