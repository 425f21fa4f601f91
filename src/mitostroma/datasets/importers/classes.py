"""From the class names that people use to ours."""

import re
from collections.abc import Iterable, Mapping

from mitostroma.classes import Cell
from mitostroma.datasets.labels import LOOKALIKE, MITOSIS, TISSUE_OF_LABEL
from mitostroma.errors import UsageError

IGNORE = "ignore"  # no label, even inside a labelled shape
REGION = "region"  # a frame around other annotations
COUNTED = "counted"  # every mitosis inside is marked, even if there is none; or else every nucleus
CELL_OF_CLASS = {"epithelium": Cell.EPITHELIAL, "lymphocytes": Cell.LYMPHOCYTE, "stroma": Cell.STROMAL}

SYNONYMS = {
    "epithelium": "epi, epithelial, tumor, tumour, tum, carcinoma, invasive, invasive tumor, dcis, in situ, "
    "epithelial cell, epithelial cells, tumor cell, tumor cells, tumour cell, tumour cells",
    "stroma": "str, stromal, complex, complex stroma, stromal cell, stromal cells, fibroblast, fibroblasts",
    "lymphocytes": "lymphocyte, lympho, lym, immune cell, immune cells, til, tils",
    "other": "mucin, mucus, muc",
    "debris": "deb, necrosis",
    "fat": "adipose, adi",
    "glass": "empty, background, back",
    MITOSIS: "mitoses, mitotic, mitotic figure, mitotic figures",
    LOOKALIKE: "lookalikes, not mitosis, non mitosis, no mitosis, not mitotic figure, hard negative",
    IGNORE: "exclude, excluded, artifact, artefact",
    REGION: "roi",
    COUNTED: "mitosis region, mitosis roi",
}


def class_key(name: str) -> str:
    return re.sub(r"[\s_*-]", "", name.casefold())


OURS = list(TISSUE_OF_LABEL | SYNONYMS)
KNOWN = {class_key(synonym): ours for ours, synonyms in SYNONYMS.items() for synonym in synonyms.split(",")}
KNOWN |= {class_key(ours): ours for ours in OURS}


def parse_class_names(options: Iterable[str]) -> dict[str, str]:
    """Parse the values of --class, each THEIRS=OURS."""
    names = {}
    for option in options:
        theirs, _, ours = option.rpartition("=")
        if not theirs or class_key(ours) not in KNOWN:
            raise UsageError(f"--class {option}: write NAME=CLASS, where CLASS is one of {', '.join(OURS)}.")
        names[class_key(theirs)] = KNOWN[class_key(ours)]
    return names


def our_class(name: str, users_names: Mapping[str, str]) -> str | None:
    # Folders are often numbered, as in 01_TUMOR. A subclass is not guessed from its parent, since
    # "Tumor: Stroma" and "Mitosis: Rejected" say the opposite.
    keys = (class_key(name), class_key(re.sub(r"^\d+[\s_.-]+", "", name)))
    return next((names[key] for names in (users_names, KNOWN) for key in keys if key in names), None)
