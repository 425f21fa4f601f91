"""One call of `mitostroma evaluate`: check it, run each model, and write the table and the page."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich.markup import escape
from rich.progress import Progress

from mitostroma.datasets import Sample, Split, read_manifests
from mitostroma.engine.workers import available_cores
from mitostroma.errors import InputError, UsageError
from mitostroma.evaluation.cohorts import Evaluation, evaluate
from mitostroma.evaluation.mistakes import jpeg_of
from mitostroma.evaluation.plots import plot_cohort
from mitostroma.evaluation.predictor import LABELS_NEEDED, Predictor, kind_of
from mitostroma.evaluation.table import TITLES, Comparison, describe, warnings_about, write_metrics
from mitostroma.models.folder import CARD_NAME, Model, bundled_names, load_model
from mitostroma.models.graph import choose_device
from mitostroma.report.templating import refuse_to_overwrite, write_page

METRICS_NAME, PAGE_NAME = "metrics.csv", "report.html"


def compare(
    names: Sequence[str],
    manifests: Sequence[Path],
    out: Path,
    *,
    split: Split,
    tissue_model: str | None,
    workers: int | None,
    device: str,
    progress: Progress,
) -> Comparison:
    say = partial(progress.console.print, markup=False, highlight=False, soft_wrap=True)
    tissue = load_model(tissue_model) if tissue_model else None
    predictors = {
        name: Predictor(load_model(name), tissue=tissue, device=choose_device(device)) for name in names
    }
    for name in set(names) & set(bundled_names()):
        if Path(name, CARD_NAME).exists():
            say(f"Warning: {name} means the bundled model. For the folder of that name, write ./{name}.")
    samples = _read_split(manifests, split)
    work = {name: _labelled_for(name, predictor.model, samples) for name, predictor in predictors.items()}
    if unused := set(samples).difference(*work.values()):
        named = ", ".join(sorted({sample.cohort for sample in unused}))
        say(f"Left out: {len(unused)} images of {named}, which have no labels for these models' tasks.")
    if out.is_file():
        raise UsageError(f"{out} is a file. Give -o a folder.")
    refuse_to_overwrite(out, {METRICS_NAME: b"positive_class", PAGE_NAME: b"<title>mitostroma evaluation<"})
    out.mkdir(parents=True, exist_ok=True)
    comparison, cohorts = {}, defaultdict[object, dict[str, Evaluation]](dict)
    for name, predictor in predictors.items():
        tracked = progress.track(work[name], description=escape(name))
        comparison[name] = evaluate(predictor, tracked, workers=workers or available_cores())
        for evaluation in comparison[name]:
            cohorts[evaluation.cohort, evaluation.kind][name] = evaluation
            for warning in warnings_about(name, evaluation):
                say(f"Warning: {warning}")
    write_metrics(out / METRICS_NAME, comparison)
    helpers = {helper.__name__: helper for helper in (describe, jpeg_of, plot_cohort, warnings_about)}
    write_page(out / PAGE_NAME, "evaluation/page.html", cohorts=cohorts, titles=TITLES, **helpers)
    return comparison


def _read_split(manifests: Sequence[Path], split: Split) -> list[Sample]:
    samples = read_manifests(manifests)
    if chosen := [sample for sample in samples if sample.split == split]:
        return chosen
    present = " or ".join(sorted({sample.split for sample in samples}))
    raise InputError(f"{', '.join(map(str, manifests))}: no row has split {split}. Give --split {present}.")


def _labelled_for(name: str, model: Model, samples: list[Sample]) -> list[Sample]:
    task = model.card.task
    if labelled := [sample for sample in samples if kind_of(task, sample)]:
        return labelled
    raise InputError(
        f"{name} is a {task} model, and no {samples[0].split} row has labels for it. "
        f"Give a manifest whose rows have {LABELS_NEEDED[task]}."
    )
