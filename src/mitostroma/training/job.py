"""One call of `mitostroma train`: check it, run the recipe, and write the card last."""

import hashlib
import pkgutil
import shutil
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import get_type_hints

import cv2
import torch
from filelock import FileLock, Timeout
from pydantic import ValidationError
from rich.progress import Progress

from mitostroma.datasets import Sample, credit_for, read_manifests
from mitostroma.datasets.loading import WHOLE_SLIDE_FROM_MM2, is_whole_slide
from mitostroma.errors import InputError, UsageError
from mitostroma.files import write_text
from mitostroma.models.card import Card, TrainingSet
from mitostroma.models.folder import CARD_NAME, Model, load_model
from mitostroma.strict import Strict, describe_faults
from mitostroma.training.curves import save_curves
from mitostroma.training.run import CHECKPOINTS, Deadline, Run
from mitostroma.training.verdict import TIME_SHARE, judge_fine_tuning

VERDICT = "verdict"  # in a fine-tuned model's `training_settings`: lines that compare it with its start

BUNDLED_METHODS = ("tissue", "lesion", "mitosis")  # only these fine-tune and take whole slides
XU_METHODS = (
    *(f"dcnn-{regions}-{classifier}" for regions in ("sw", "slic", "ncut") for classifier in ("smc", "svm")),
    *(f"{features}-sw-svm" for features in ("color", "lbp", "perception")),
)
# A recipe is a function `(run, settings)` that writes its graphs into `run.out` and returns their card.
# The type of `settings` holds the defaults, and is the schema of a TOML file that changes them.
# Recipes are named, not imported, so that a run loads only its own.
RECIPES = {
    **{method: f"mitostroma.training.{method}.recipe:train" for method in BUNDLED_METHODS},
    **{method: f"mitostroma.papers.jimenez.training.{method}:train" for method in ("alexnet", "unet")},
    **dict.fromkeys(XU_METHODS, "mitostroma.papers.xu.training.recipe:train"),
}


def train(
    method: str,
    manifests: Sequence[Path],
    out: Path,
    *,
    settings_file: Path | None = None,
    settings_table: str | None = None,
    seed: int = 0,
    init: str | None = None,
    deadline: Deadline = Deadline(),  # noqa: B008 (frozen)
    progress: Progress | None = None,
) -> Model:
    """Train `method` into the folder `out`, going on from where the same call was interrupted.

    The settings are the whole of `settings_file`, or the table in it that `settings_table` names.
    """
    if method not in RECIPES:
        raise UsageError(f"There is no method {method!r}. Choose one of {', '.join(RECIPES)}.")
    recipe = pkgutil.resolve_name(RECIPES[method])
    start = load_model(init) if init else None
    if start and not (method in BUNDLED_METHODS and start.card.method == method):
        raise UsageError(
            f"--init {init}: only the bundled models' methods can be fine-tuned, "
            "each from a model of its own method."
        )
    settings = _read_settings(get_type_hints(recipe)["settings"], settings_file, settings_table)
    samples = [sample for sample in read_manifests(manifests) if sample.split != "test"]
    if method not in BUNDLED_METHODS and (slide := next(filter(is_whole_slide, samples), None)):
        raise InputError(
            f"{slide.image}: it is over {WHOLE_SLIDE_FROM_MM2:g} mm², and train {method} takes no whole "
            "slides. Leave its row out, or cut it into fields with import qupath."
        )
    if not any(sample.split == "train" for sample in samples):
        raise InputError(f"{', '.join(map(str, manifests))}: no row has split train. Mark some cases so.")
    fingerprint = _fingerprint(method, samples, settings, seed, start)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    run = Run(method, samples, out, seed, start, device, deadline, progress or Progress(disable=True))
    if (out / CARD_NAME).exists() and load_model(out).card.training_settings.get("run") == fingerprint:
        run.say(f"{out} has been trained on this data with these settings. Delete it to train it again.")
        return load_model(out)
    _claim(out)
    try:
        with FileLock(run.scratch / "lock", timeout=0):
            _drop_other_runs_checkpoints(run, fingerprint)
            cv2.setNumThreads(1)  # crops are too small to share out
            torch.manual_seed(seed)
            run.deadline = deadline.share(1 - TIME_SHARE) if start else deadline
            card = recipe(run, settings)
            record = settings.model_dump(mode="json") | card.training_settings
            if start:
                run.deadline = deadline
                record[VERDICT] = list(judge_fine_tuning(run, start, Model(out, card, "")))
            record.update(seed=seed, steps_done=run.steps_done, init=start and start.sha256, run=fingerprint)
            provenance = {"method": method, "training_data": _training_data(run), "training_settings": record}
            save_curves(run.curves, out)
            write_card(out, card.model_copy(update=provenance))
    except Timeout as error:
        raise UsageError(f"Another run is training into {out}. Wait for it, or choose another -o.") from error
    shutil.rmtree(run.scratch)
    return load_model(out)


def write_card(folder: Path, card: Card) -> None:
    write_text(folder / CARD_NAME, card.model_dump_json(indent=1) + "\n")


def _read_settings(schema: type[Strict], path: Path | None, table: str | None) -> Strict:
    if path is None:
        return schema()
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return schema.model_validate(given.get(table, {}) if table else given)
    except ValidationError as error:
        known = ", ".join(schema.model_fields)
        raise UsageError(f"{path}: {describe_faults(error)}. This method's settings are {known}.") from error
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read ({error}). Give a TOML file saved as UTF-8.") from error


def _fingerprint(method: str, samples: list[Sample], settings: Strict, seed: int, start: Model | None) -> str:
    digest = hashlib.sha256(repr((method, settings, seed, start and start.sha256)).encode())
    for sample in samples:
        files = (sample.image, sample.mask, sample.points, sample.outlines, sample.cells)
        stats = [path.stat() for path in files if path and path.exists()]
        digest.update(repr((sample, [(stat.st_size, stat.st_mtime_ns) for stat in stats])).encode())
    return digest.hexdigest()[:16]


def _claim(out: Path) -> None:
    """Take a folder only if it is new, empty or holds an unfinished run."""
    unfinished = (out / CHECKPOINTS / "run").exists() and not (out / CARD_NAME).exists()
    if out.exists() and not unfinished and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out} is in use and will not be overwritten. Choose another -o, or delete it.")
    (out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    (out / CHECKPOINTS / "run").touch()


def _drop_other_runs_checkpoints(run: Run, fingerprint: str) -> None:
    marker = run.scratch / "run"
    if marker.read_text() not in ("", fingerprint):
        run.say(f"{run.out} holds an unfinished run with other data or settings: starting over.")
        for path in run.scratch.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in ("lock", "run"):
                path.unlink()
    write_text(marker, fingerprint)


def _training_data(run: Run) -> list[TrainingSet]:
    """Name the cases that the model, or the one that it started from, was trained or tuned on."""
    inherited = {item.cohort: item for item in run.init.card.training_data} if run.init else {}
    cases = defaultdict(set, {cohort: set(item.cases) for cohort, item in inherited.items()})
    for sample in run.split("train"):
        cases[sample.cohort].add(sample.case)
    data = []
    for cohort in sorted(cases):
        earlier = inherited.get(cohort)
        credit, terms = (earlier.credit, earlier.terms) if earlier else credit_for(cohort)
        data.append(TrainingSet(cohort=cohort, cases=sorted(cases[cohort]), credit=credit, terms=terms))
    return data
