"""The commands that make and judge models: `import`, `train`, `evaluate` and `models`."""

import math
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from typer import Argument, Option

from mitostroma.errors import InputError, UsageError

TRAIN_MODULES = ("onnx", "onnxscript", "sklearn", "timm", "torch")
EXIT_S = 3  # kept back from --minutes for the card, the curves and leaving Python
DATA = Option(..., "--data", metavar="MANIFEST", help="Labelled images; may be repeated.")


def import_labels(
    format_name: str = Argument(metavar="FORMAT", help="One of the formats above."),
    folder: Path = Argument(metavar="FOLDER", help="Searched with its subfolders."),
    manifest: Path = Option(
        ..., "-o", "--out", metavar="MANIFEST", help="NAME.csv; masks and points go to NAME_files/."
    ),
    mpp: float | None = Option(
        None, metavar="UM", help="µm/px of tiles and of slides that lack it; replaces a public set's scale."
    ),
    class_names: list[str] = Option(
        [], "--class", metavar="NAME=CLASS", help="What a class of yours means, as in Benign=epithelium."
    ),
    case_pattern: str | None = Option(
        None, metavar="REGEX", help="Finds the patient in a file's path below FOLDER, as in 'P[0-9]+'."
    ),
    cohort: str | None = Option(None, metavar="NAME", help="By default the set's name, or the folder's."),
    overwrite: bool = Option(
        False, "--overwrite", help="Replace files that this import did not write, or you edited."
    ),
) -> None:
    """Write a training manifest, split by case, from labelled images.

    \b
    qupath    slides, each with NAME.geojson beside it
    reviews   the OUT of analyze, after a review in view
    folders   a folder of tiles per class; needs --mpp
    icpr2012  A00_01.bmp beside A00_01.csv
    atypia14  A03_00Aa.tiff with A03_00Aa_mitosis.csv
    tupac16   a folder per case, 01.tif beside 01.csv
    midog     001.tiff and so on, with the set's JSON file
    beck2011  0.1_110_10_4.jpg with the label image 1_110_10_4.jpg
    bcss      images/ beside masks/
    """
    given = dict(locals())  # named as in Python
    from mitostroma.datasets.importers import import_dataset

    imported = import_dataset(**given)
    for note in imported.notes:
        print(note, file=sys.stderr)
    print(f"Wrote {manifest}")
    for split in ("train", "val", "test"):
        cases = [sample.case for sample in imported.samples if sample.split == split]
        print(f"  {split:<5} {len(cases):>7,} images {len(set(cases)):>5,} cases")
    if imported.problems:
        raise InputError("\n".join(["the manifest lacks some of the labels.", *imported.problems]))


def train(
    method: str = Argument(help="tissue, lesion, mitosis, or a paper's method such as dcnn-sw-smc or unet."),
    manifests: list[Path] = DATA,
    out: Path = Option(..., "--out", "-o", metavar="MODEL", help="The model's new folder."),
    minutes: float | None = Option(None, min=0.01, help="End within this time. Default: run every step."),
    seed: int = Option(0, min=0, help="Seeds every random choice."),
    init: str | None = Option(None, metavar="MODEL", help="Fine-tune this bundled model or folder."),
    settings_file: Path | None = Option(
        None, "--settings", metavar="TOML", help="Changes to the recipe's default settings."
    ),
) -> None:
    """Train a model on labelled images. The same call resumes an interrupted run."""
    given = {name: value for name, value in locals().items() if name != "minutes"}  # named as in Python
    ends_s = time.monotonic() + 60 * (minutes or math.inf) - EXIT_S
    if missing := [module for module in TRAIN_MODULES if find_spec(module) is None]:
        raise UsageError(
            f"mitostroma train needs the extra mitostroma[train] (missing: {', '.join(missing)}). "
            'In a clone of the project, run: pip install ".[train]"'
        )
    from rich.console import Console
    from rich.progress import Progress

    from mitostroma.training import job
    from mitostroma.training.run import Deadline

    with Progress(console=Console(stderr=True), transient=True) as progress:
        model = job.train(**given, deadline=Deadline(ends_s), progress=progress)
    verdict = model.card.training_settings.get(job.VERDICT)
    scores = (f"{each.cohort} {each.split} {each.name}: {each.value:.3f}" for each in model.card.figures)
    for line in verdict if isinstance(verdict, list) else scores:
        print(line)
    option = f"--{model.card.task.replace('patch', 'tissue')}-model"
    print(f"Saved {out}. To run it: mitostroma analyze SLIDE -o OUT {option} {out.resolve()}")


def evaluate(
    names: list[str] = Argument(metavar="MODEL...", help="Bundled names or model folders."),
    manifests: list[Path] = DATA,
    out: Path = Option(..., "--out", "-o", metavar="DIR", help="For metrics.csv and report.html."),
    split: Literal["train", "val", "test"] = Option("test", help="The rows to use."),
    tissue_model: str | None = Option(
        None, metavar="M", help="Maps the tissue for detectors and lesion models. Default: tissue."
    ),
    workers: int | None = Option(None, min=1, metavar="N", help="Default: all cores."),
    device: Literal["auto", "cpu", "cuda"] = Option("auto", help="Where the networks run."),
) -> None:
    """Compare models on labelled images, run as analyze runs them."""
    given = dict(locals())  # named as in Python
    from rich.console import Console
    from rich.progress import Progress

    from mitostroma.evaluation import job
    from mitostroma.evaluation.cohorts import Evaluation
    from mitostroma.evaluation.metrics import Estimate
    from mitostroma.evaluation.table import HEADLINES, TITLES, describe

    with Progress(console=Console(stderr=True), transient=True) as progress:
        comparison = job.compare(**given, progress=progress)

    def listed(estimates: dict[str, Estimate]) -> str:
        return "; ".join(f"{TITLES[name]} {describe(found)}" for name, found in estimates.items())

    firsts: dict[object, tuple[str, Evaluation]] = {}  # later models are held against the first of their task
    for name, rows in comparison.items():
        for row in rows:
            defined = {key: row.estimates[key] for key in HEADLINES[row.kind] if key in row.estimates}
            print(f"{name} on {row.cohort} {split}: {listed(defined) or 'nothing labelled or found'}")
            first_name, first = firsts.setdefault((row.model.card.task, row.cohort, row.kind), (name, row))
            if first is not row and (changes := row.difference_from(first, list(defined))):
                print(f"  Paired difference from {first_name}: {listed(changes)}")
    print(f"Saved {out / job.METRICS_NAME} and {out / job.PAGE_NAME}")


def list_models() -> None:
    """List the bundled models with their data, terms, measured accuracy and limits."""
    from mitostroma.models.folder import bundled_names, load_model

    for name in bundled_names():
        model = load_model(name)
        card = model.card
        print(f"{name}: {card.description}")
        print(f"  Runs at {card.mpp:g} µm/px, on scans no coarser than {card.coarsest_mpp:.2f} µm/px")
        print(f"  Folder: {model.folder}")
        for item in card.training_data:
            print(f"  Data: {item.cohort}, {len(item.cases)} cases. {item.credit} Terms: {item.terms}")
        for each in card.figures:
            interval = "" if each.low is None else f" ({each.low:.2f} to {each.high:.2f})"
            print(f"  {each.cohort} {each.split}, {each.name}: {each.value:.3f}{interval}")
        for limit in card.limits:
            print(f"  Limit: {limit}")
        print()
