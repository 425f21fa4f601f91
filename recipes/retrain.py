"""Retrain a bundled model from manifests, measure it, and complete its card.

python recipes/retrain.py tissue --data DATA -o build/models --bundle

recipes/NAME.toml says which manifests under DATA it takes. Run again, it goes on where it was interrupted.
"""

import argparse
import pkgutil
import shutil
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import torch
from pydantic import Field, JsonValue
from quantize import quantize
from rich.progress import Progress

from mitostroma.datasets import Sample, read_manifests, write_manifest
from mitostroma.engine.workers import available_cores
from mitostroma.errors import MitostromaError
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.evaluation.cohorts import card_figures
from mitostroma.models.folder import Model
from mitostroma.strict import Strict
from mitostroma.training import job
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.run import Deadline, Run

RECIPES = Path(__file__).parent
BUNDLED = RECIPES.parent / "src/mitostroma/models/bundled"
RESEARCH_ONLY = "For research use. Some of its data is for non-commercial use only, or states no terms."


class Plan(Strict):
    """What recipes/NAME.toml holds."""

    manifests: list[str]  # under DATA; their val and test rows give the card's figures
    # "module:function" in this folder, which makes more rows from (samples, DATA, a folder for its files).
    made_rows: str | None = None
    made_only: bool = False  # those rows replace the manifests'
    figures: dict[str, list[str]]  # by kind of label, the figures that the card states
    limits: list[str]
    quantized: dict[str, int] = Field({})  # graphs to run in 8 bits, each with a side in px that it takes
    settings: dict[str, JsonValue] = Field({})  # as for `train --settings`


def with_own_threshold(model: Model, samples: list[Sample]) -> Model:
    """Choose it on val for the 8-bit graphs, and with no regard to a starting model's."""
    with Progress(transient=True) as progress:
        run = Run("mitosis", samples, model.folder, 0, None, torch.device("cpu"), Deadline(), progress)
        return replace(model, card=calibrate_detector(run, model.card))


def complete_card(model: Model, name: str, plan: Plan, manifests: list[Path]) -> None:
    trained = {(item.cohort, case) for item in model.card.training_data for case in item.cases}
    held_out = [
        replace(sample, split="val") if sample.split == "train" else sample  # a recipe may hold out more
        for sample in read_manifests(manifests)
        if (sample.cohort, sample.case) not in trained
    ]
    if model.card.task == "mitosis":
        model = with_own_threshold(model, held_out)
    rows = evaluate(Predictor(model), held_out, workers=available_cores())
    changes = {
        "name": name,
        "figures": [figure for row in rows for figure in card_figures([row], plan.figures.get(row.kind, []))],
        "limits": list(dict.fromkeys([*model.card.limits, *plan.limits, RESEARCH_ONLY])),
    }
    job.write_card(model.folder, model.card.model_copy(update=changes))


def bundle(model: Model, name: str) -> None:
    shutil.rmtree(BUNDLED / name, ignore_errors=True)
    shutil.copytree(model.folder, BUNDLED / name, ignore=shutil.ignore_patterns("curves.*"))


def read_plan(name: str) -> Plan:
    return Plan.model_validate(tomllib.loads((RECIPES / f"{name}.toml").read_text(encoding="utf-8")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=sorted(path.stem for path in RECIPES.glob("*.toml")))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--out", type=Path, required=True, help="a folder for the work and the model")
    parser.add_argument("--init", metavar="MODEL", help="go on from this model, and not from the start")
    parser.add_argument("--bundle", action="store_true", help="replace the model in this clone's package")
    arguments = parser.parse_args()
    name, plan = arguments.name, read_plan(arguments.name)
    manifests, made = [arguments.data / manifest for manifest in plan.manifests], []
    if plan.made_rows:
        made = [arguments.out / f"{name}-labels/made.csv"]
        if not made[0].exists():  # an interrupted run resumes only on untouched files
            made[0].parent.mkdir(parents=True, exist_ok=True)
            make = pkgutil.resolve_name(plan.made_rows)
            write_manifest(made[0], make(read_manifests(manifests), arguments.data, made[0].parent))
    if plan.made_only:
        manifests, made = made, []
    with Progress(transient=True) as progress:
        model = job.train(
            name,
            manifests + made,
            arguments.out / name,
            settings_file=RECIPES / f"{name}.toml",
            settings_table="settings",
            init=arguments.init,
            progress=progress,
        )
    learnt = [sample for sample in read_manifests(manifests) if sample.split == "train"]
    for graph, side_px in plan.quantized.items():
        quantize(model, graph, learnt, side_px)
    complete_card(model, name, plan, manifests)
    if arguments.bundle:
        bundle(model, name)


if __name__ == "__main__":
    try:
        main()
    except MitostromaError as error:
        sys.exit(str(error))
