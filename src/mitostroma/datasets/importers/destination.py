"""Putting a manifest and its files in place without overwriting anyone's work.

An import records what it wrote. It can be run again over its own untouched output; anything else in the
way needs --overwrite.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mitostroma.datasets.manifest import FILE_COLUMNS, write_manifest
from mitostroma.datasets.sample import Sample
from mitostroma.errors import UsageError
from mitostroma.files import write_text

RECORD_NAME = ".mitostroma-import.json"


class Record(BaseModel):
    source: str = ""
    manifest_sha256: str = ""
    files_sha256: dict[str, str] = {}


class Destination:
    def __init__(self, manifest: Path, *, source: str, overwrite: bool) -> None:
        if manifest.suffix.lower() != ".csv" or manifest.is_dir():
            raise UsageError(f"{manifest}: a manifest is a CSV file. Give -o a name that ends in .csv.")
        self.manifest = manifest
        self.folder = manifest.with_name(f"{manifest.stem}_files")
        self.source = source
        self.overwrite = overwrite
        try:
            self.earlier = Record.model_validate_json((self.folder / RECORD_NAME).read_bytes())
        except (OSError, ValidationError):
            self.earlier = Record()
        is_ours = self.earlier.source == source and _sha256(manifest) == self.earlier.manifest_sha256
        if manifest.exists() and not is_ours:
            self._claim(manifest)
        if self.folder.exists() and not self.earlier.source:
            self._claim(self.folder)

    def publish(self, samples: list[Sample], scratch: Path) -> list[Sample]:
        """Move the files that the samples name out of `scratch`, write the manifest and return its rows."""
        moves = [
            {
                column: self.folder / path.name
                for column in ("image", *FILE_COLUMNS)
                if (path := getattr(sample, column)) and path.parent == scratch
            }
            for sample in samples
        ]
        made = {path.name: _sha256(scratch / path.name) for move in moves for path in move.values()}
        present = {path.name: _sha256(path) for path in self.folder.glob("*")}
        untouched = dict(present.items() & self.earlier.files_sha256.items()).keys()
        for name in sorted(made.keys() & present.keys() - untouched):
            if made[name] != present[name]:
                self._claim(self.folder / name)

        self.folder.mkdir(exist_ok=True)
        for name in made:
            (scratch / name).replace(self.folder / name)
        samples = [replace(sample, **move) for sample, move in zip(samples, moves, strict=True)]
        write_manifest(self.manifest, samples)
        record = Record(source=self.source, manifest_sha256=_sha256(self.manifest), files_sha256=made)
        write_text(self.folder / RECORD_NAME, record.model_dump_json(indent=1))
        for name in untouched - made.keys():
            (self.folder / name).unlink()
        return samples

    def _claim(self, path: Path) -> None:
        if not self.overwrite:
            raise UsageError(
                f"{path} already exists, and is not as this import left it. "
                "Give -o another name, or add --overwrite to replace it."
            )


def _sha256(path: Path) -> str:
    if not path.is_file():
        return "no file"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
