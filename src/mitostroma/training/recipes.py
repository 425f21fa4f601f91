"""Every method that `mitostroma train` knows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mitostroma.models.card import Card
from mitostroma.strict import Strict

if TYPE_CHECKING:
    from mitostroma.training.run import Run


@dataclass(frozen=True)
class Recipe:
    """`train` writes its graphs into `run.out` and returns their card, which is saved last."""

    settings: type[Strict]  # its defaults, and the schema of a TOML file that changes them
    train: Callable[["Run", Any], Card]
    fine_tunes: bool = False
    takes_whole_slides: bool = False


XU_METHODS = (
    *(f"dcnn-{regions}-{classifier}" for regions in ("sw", "slic", "ncut") for classifier in ("smc", "svm")),
    *(f"{features}-sw-svm" for features in ("color", "lbp", "perception")),
)

# Named, not imported, so that a run loads only its own method.
RECIPES = {
    "tissue": "mitostroma.training.tissue.recipe:RECIPE",
    "lesion": "mitostroma.training.lesion.recipe:RECIPE",
    "mitosis": "mitostroma.training.mitosis.recipe:RECIPE",
    "alexnet": "mitostroma.papers.jimenez.training.alexnet:RECIPE",
    "unet": "mitostroma.papers.jimenez.training.unet:RECIPE",
    **dict.fromkeys(XU_METHODS, "mitostroma.papers.xu.training.recipe:RECIPE"),
}
