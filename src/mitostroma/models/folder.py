"""A model is a folder of ONNX graphs with a `card.json`."""

import hashlib
import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, PositiveInt, ValidationError

from mitostroma.errors import ModelError
from mitostroma.models.card import FORMAT_VERSION, Card
from mitostroma.models.graph import Device, Graph
from mitostroma.strict import describe_faults

BUNDLED = Path(__file__).parent / "bundled"
CARD_NAME = "card.json"
FLOAT_FOLDER = "float"  # in a model whose graphs were quantized, it holds them as they were
MAX_CARD_MB = 16
MAX_GRAPH_MB = 1000

Schema = TypeVar("Schema", bound=BaseModel)


class _Versioned(BaseModel):
    format_version: PositiveInt = FORMAT_VERSION


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card
    sha256: str  # of the card and every graph
    graphs_sha256: str = ""

    @property
    def own_folder(self) -> Path | None:
        """None for a bundled model, which is found by its name wherever the program is installed."""
        return None if self.folder.parent == BUNDLED else self.folder

    def graph(self, name: str, device: Device = "cpu") -> Graph:
        """Open `name`.onnx."""
        path = self.folder / f"{name}.onnx"
        return Graph(str(path), _read_member(self.folder, path, MAX_GRAPH_MB), device)

    def parameters(self, schema: type[Schema]) -> Schema:
        """Return the card's `parameters`, checked against a runner's schema."""
        return _checked(schema, self.card.parameters, self.folder / CARD_NAME)


def bundled_names() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD_NAME}"))


def load_model(source: str | Path) -> Model:
    """Load a bundled model by its name, or any model from its folder."""
    folder = BUNDLED / source if source in bundled_names() else Path(os.path.realpath(source))
    card_path = folder / CARD_NAME
    if not os.path.lexists(card_path):
        raise ModelError(
            f"{source} is not a model: give a folder with a {CARD_NAME}, "
            f"or one of {', '.join(bundled_names())}."
        )
    stored = _read_member(folder, card_path, MAX_CARD_MB)
    card = _parse_card(stored, card_path)
    digest, graphs = hashlib.sha256(stored), hashlib.sha256()
    for path in sorted(folder.glob("[!.]*.onnx")):  # not the "._" files that macOS leaves beside copies
        digest.update(graph := _read_member(folder, path, MAX_GRAPH_MB))
        graphs.update(graph)
    return Model(folder, card, digest.hexdigest(), graphs.hexdigest())


def _read_member(folder: Path, path: Path, limit_mb: int) -> bytes:
    """Read a file of a model, which may have come from a stranger."""
    target = Path(os.path.realpath(path))
    # Some installers link a package's files to their own store.
    if folder.parent != BUNDLED and not target.is_relative_to(os.path.realpath(folder)):
        raise ModelError(f"{path} leads outside the model's folder. Put the file itself there, not a link.")
    try:
        if not target.is_file():
            raise ModelError(f"{path} is missing or is not an ordinary file. Copy the whole model folder.")
        if target.stat().st_size > limit_mb * 10**6:
            raise ModelError(f"{path} is over the limit of {limit_mb} MB. Check that it is the right file.")
        return target.read_bytes()
    except OSError as error:
        raise ModelError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from error


def _parse_card(stored: bytes, path: Path) -> Card:
    try:
        fields = json.loads(stored, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is damaged ({error}). Correct it, or restore it from a copy.") from error
    if not isinstance(fields, dict):
        raise ModelError(f"{path} is not a valid card: it must be one JSON object. Correct it.")
    # The version comes first: a newer card's other keys would only read as mistakes.
    if (version := _checked(_Versioned, fields, path).format_version) > FORMAT_VERSION:
        raise ModelError(f"{path} has format {version}, newer than this program. Upgrade mitostroma.")
    return _checked(Card, fields, path)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is given twice")
    return dict(pairs)


def _checked(schema: type[Schema], fields: object, card_path: Path) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise ModelError(f"{card_path} is not a valid card. Correct it: {describe_faults(error)}") from error
