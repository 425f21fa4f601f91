"""A model is a folder of ONNX graphs with a `card.json`."""

import hashlib
import json
import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mitostroma.errors import ModelError
from mitostroma.models.card import FORMAT_VERSION, Card, Task
from mitostroma.models.graph import Device, Graph

BUNDLED = Path(__file__).parent / "bundled"
CARD_NAME = "card.json"

Schema = TypeVar("Schema", bound=BaseModel)


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card
    sha256: str  # of the card and every graph

    def graph(self, name: str, device: Device = "cpu") -> Graph:
        """Open `name`.onnx."""
        path = self.folder / f"{name}.onnx"
        if not path.is_file():
            raise ModelError(f"{path} is missing. Copy the whole model folder.")
        return Graph(str(path), path.read_bytes(), device)

    def parameters(self, schema: type[Schema]) -> Schema:
        """Return the card's `parameters`, checked against a runner's schema."""
        return _checked(schema, self.card.parameters, self.folder / CARD_NAME)

    def runner(self, runners: Mapping[str, str], *, tasks: Collection[Task]) -> Any:
        """Return the class that runs this model. A card only picks among `runners`: it cannot name code."""
        if self.card.task not in tasks:
            raise ModelError(
                f"{self.folder} is a {self.card.task} model, but a {' or '.join(tasks)} model is needed here."
            )
        if self.card.runner not in runners:
            raise ModelError(
                f"{self.folder / CARD_NAME} names the runner {self.card.runner!r}. "
                f"Use one of {', '.join(runners)}, or upgrade mitostroma."
            )
        return pkgutil.resolve_name(runners[self.card.runner])


def bundled_names() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD_NAME}"))


def load_model(source: str | Path) -> Model:
    """Load a bundled model by its name, or any model from its folder."""
    folder = BUNDLED / source if source in bundled_names() else Path(source).resolve()
    card_path = folder / CARD_NAME
    if not card_path.is_file():
        raise ModelError(
            f"{source} is not a model: give a folder with a {CARD_NAME}, "
            f"or one of {', '.join(bundled_names())}."
        )
    try:
        fields = json.loads(card_path.read_bytes())
    except ValueError as error:
        raise ModelError(f"{card_path} is damaged ({error}). Restore it from a copy.") from error
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError(f"{card_path} has format {version}, newer than this program. Upgrade mitostroma.")
    digest = hashlib.sha256()
    for path in [card_path, *sorted(folder.glob("*.onnx"))]:
        digest.update(path.read_bytes())
    return Model(folder, _checked(Card, fields, card_path), digest.hexdigest())


def describe_faults(error: ValidationError) -> str:
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]])) for fault in error.errors()
    )


def _checked(schema: type[Schema], fields: object, card_path: Path) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise ModelError(f"{card_path} is not a valid card. Correct it: {describe_faults(error)}") from error
