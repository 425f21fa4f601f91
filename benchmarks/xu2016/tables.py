"""Our Table 4 beside the paper's, in Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from scores import Score

from mitostroma.evaluation.metrics import binary_metrics
from mitostroma.inputs.tables import read_table

MEASURES = ("tpr", "tnr", "ppv", "npv", "fpr", "fdr", "fnr", "accuracy", "f1", "mcc")
HEADER = (
    "Method",
    "Run",
    "TPR",
    "TNR",
    "PPV",
    "NPV",
    "FPR",
    "FDR",
    "FNR",
    "ACC",
    "F1",
    "MCC",
    "AUC",
    "ACC 95 %",
)
RUNS = {"paper": "ours", "modern": "ours, modern", "bundled": "ours"}
# Table 4 of Xu, Luo, Wang, Gilmore and Madabhushi, Neurocomputing 2016, in per cent.
PAPER = {
    (row.text("method"), row.text("cohort")): [row.text(name) for name in MEASURES]
    for row in read_table(
        Path(__file__).with_name("table4-paper.csv"), required=("method", "cohort", *MEASURES)
    )
}


def all_tables(scores: list[Score]) -> str:
    compared = [score for score in scores if score.entry.variant in RUNS]
    parts = []
    for data, cohort in dict.fromkeys((score.entry.data, score.cohort) for score in compared):
        rows = [score for score in compared if (score.entry.data, score.cohort) == (data, cohort)]
        title = f"{cohort}, {rows[0].total.counts['images']:.0f} test images"
        positive = "epithelium" if data == "fields" else "stroma"
        parts.append(f"### {title}: {positive} is positive\n\n{_markdown(HEADER, _rows(rows))}")
    if sizes := [score for score in scores if score.entry.window_px]:
        parts.append(f"### AUC (ACC) by window size\n\n{_by_window(sizes)}")
    fields = [score for score in compared if score.entry.data == "fields"]
    if fields:
        on_val = (f"{cohort} val ACC" for cohort in dict.fromkeys(score.cohort for score in fields))
        header = ("Model", "CPU s per image", "Lowest Dice", *on_val)
        parts.append(f"### Cost, Dice and validation\n\n{_markdown(header, _costs(fields))}")
    return "\n".join(parts)


def _rows(scores: list[Score]) -> Iterator[list[str]]:
    for method in dict.fromkeys(score.entry.method for score in scores):
        for score in (score for score in scores if score.entry.method == method):
            tp, fn, fp, tn = (score.total.counts[name] for name in ("tp", "fn", "fp", "tn"))
            if score.entry.data == "patches":  # as in the paper's rows for D2
                tp, fn, fp, tn = tn, fp, fn, tp
            values, accuracy = binary_metrics(tp=tp, fn=fn, fp=fp, tn=tn), score.estimates["accuracy"]
            interval = f"{_percent(accuracy.low)}–{_percent(accuracy.high)}"
            figures = [_percent(values[name]) for name in MEASURES]
            yield [method, RUNS[score.entry.variant], *figures, *_percents(score, "auc"), interval]
        if published := PAPER.get((method, score.cohort if score.entry.data == "fields" else "D2")):
            yield [method, "*paper*", *(f"*{value}*" for value in published), "", ""]


def _by_window(scores: list[Score]) -> str:
    sizes = sorted({score.entry.window_px for score in scores})
    cells = defaultdict(dict)
    for score in scores:
        auc, accuracy = _percents(score, "auc", "accuracy")
        cells[score.cohort, score.entry.method][score.entry.window_px] = f"{auc} ({accuracy})"
    rows = ([*key, *(cells[key].get(size, "") for size in sizes)] for key in sorted(cells))
    return _markdown(("Cohort", "Method", *(f"{size} px" for size in sizes)), rows)


def _costs(scores: list[Score]) -> Iterator[list[str]]:
    for name in dict.fromkeys(score.entry.name for score in scores):
        rows = [score for score in scores if score.entry.name == name]
        dice = min(
            row.estimates[f"{tissue}_dice"].value for row in rows for tissue in ("epithelium", "stroma")
        )
        on_val = (_percent(row.val_accuracy) for row in rows)
        yield [rows[0].entry.title, f"{rows[0].cpu_s_per_image:.2f}", f"{dice:.2f}", *on_val]


def _percents(score: Score, *names: str) -> list[str]:
    return [_percent(score.estimates[name].value if name in score.estimates else None) for name in names]


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _markdown(header: tuple[str, ...], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
