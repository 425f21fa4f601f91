"""JSON records with a format version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mitostroma.errors import MitostromaError
from mitostroma.strict import describe_faults

FORMAT_VERSION = 3

Fields = dict[str, Any]


class StoreError(MitostromaError):
    """A stored result or review cannot be read."""


class NewerFormat(StoreError):
    """A later version of the program wrote it, so it is neither read nor replaced."""


def to_json(fields: Fields) -> str:
    text = json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode() + "\n"  # a file name need not be valid Unicode


@contextmanager
def reading(path: Path, content: bytes | None = None, *, remedy: str) -> Iterator[tuple[int, Fields]]:
    """Yield a record's version and fields, and name the file if they turn out to be wrong."""
    try:
        fields = json.loads(path.read_bytes() if content is None else content)
        if not isinstance(fields, dict) or not isinstance(version := fields.pop("format_version", None), int):
            raise ValueError("it has no format version")
        if version > FORMAT_VERSION:
            raise NewerFormat(f"{path} has format {version}, newer than this program. Upgrade mitostroma.")
        yield version, fields
    except ValidationError as error:
        raise StoreError(f"{path} is damaged ({describe_faults(error)}). {remedy}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{path} cannot be read ({error}). {remedy}") from error
