"""Retrain a bundled model from manifests, measure it, and complete its card.

python recipes/retrain.py tissue --data DATA -o build/models --bundle

DATA holds the manifests that docs/models.md lists. Run again, it goes on where it was interrupted.
"""

import argparse
import shutil
import sys
from pathlib import Path

from model_labels import write_model_labels
from rich.progress import Progress

from mitostroma.datasets import read_manifests
from mitostroma.engine import available_cores
from mitostroma.errors import MitostromaError
from mitostroma.evaluation import Predictor, card_figures, evaluate
from mitostroma.models.folder import CARD_NAME, Model
from mitostroma.training import job

RECIPES = Path(__file__).parent
BUNDLED = RECIPES.parent / "src/mitostroma/models/bundled"
MANIFESTS = (
    "tissue/fields.csv",
    "tissue/tiles.csv",
    "mitosis/fields.csv",
    "mitosis/patches.csv",
    "unlabelled/fields.csv",
)
FIGURES = {
    "masks": ["accuracy", "stroma_percent_bias", "stroma_percent_error"],
    "tiles": ["right_fat", "right_debris", "lymphocytes_not_epithelium"],
    "points": ["f1", "precision", "recall", "count_bias_percent", "false_per_mm2"],
    "figures": ["recall_normal", "recall_atypical"],
}
RESEARCH_ONLY = "For research use. Some of its data is for non-commercial use only, or states no terms."
LIMITS = {
    "tissue": [
        "Its masks come from two breast microarrays. Fat and necrosis come from one lab's colon tiles.",
        "Single files of tumor cells, small dark tumor cells and epidermis are often called stroma.",
        "Also trained on model-labelled squares and on its own guesses, which no pathologist has checked.",
        RESEARCH_ONLY,
    ],
    "mitosis": [
        "Its threshold and false-positive rate come from two patients of one hospital.",
        "Its test fields come from that hospital too, on another scanner.",
        "It misses many of the tiny figures of small-celled tumors, and then counts too few.",
        "Dark, shrunken or crushed nuclei can be taken for mitoses: review the hot spot.",
        RESEARCH_ONLY,
    ],
}


def complete_card(model: Model, name: str, manifests: list[Path]) -> None:
    held_out = [sample for sample in read_manifests(manifests) if sample.split != "train"]
    rows = evaluate(Predictor(model), held_out, workers=available_cores())
    changes = {
        "name": name,
        "figures": [figure for row in rows for figure in card_figures([row], FIGURES[row.kind])],
        "limits": list(dict.fromkeys([*model.card.limits, *LIMITS[name]])),
    }
    job.write_card(model.folder, model.card.model_copy(update=changes))


def bundle(model: Model, name: str) -> None:
    (BUNDLED / name).mkdir(parents=True, exist_ok=True)
    for path in (*model.folder.glob("*.onnx"), model.folder / CARD_NAME):
        shutil.copyfile(path, BUNDLED / name / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=LIMITS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--out", type=Path, required=True, help="a folder for the work and the model")
    parser.add_argument("--bundle", action="store_true", help="replace the model in this clone's package")
    arguments = parser.parse_args()
    name = arguments.name
    manifests = [arguments.data / manifest for manifest in MANIFESTS]
    extra = [write_model_labels(read_manifests(manifests), arguments.out / "ml")] if name == "tissue" else []
    with Progress(transient=True) as progress:
        settings = RECIPES / f"{name}.toml"
        model = job.train(
            name, manifests + extra, arguments.out / name, settings_file=settings, progress=progress
        )
    complete_card(model, name, manifests)
    if arguments.bundle:
        bundle(model, name)


if __name__ == "__main__":
    try:
        main()
    except MitostromaError as error:
        sys.exit(str(error))
