"""Finished blocks on disk, so that an interrupted slide goes on where it stopped."""

import hashlib
import zipfile
import zlib
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np

from mitostroma.engine.block import BlockOutput
from mitostroma.engine.plan import Block
from mitostroma.files import atomic_path

_ENDING = ".block.npz"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    key: str  # stands for all that a block's output depends on, besides the block itself

    def load(self, block: Block) -> BlockOutput | None:
        """Return None for a block that is missing or damaged, which is then simply run again."""
        try:
            with self._path(block).open("rb") as file, np.load(file) as arrays:
                return BlockOutput(**{field.name: arrays[field.name] for field in fields(BlockOutput)})
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            return None

    def save(self, block: Block, output: BlockOutput) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(self._path(block)) as scratch:
            np.savez(scratch, **vars(output))

    def clear(self) -> None:
        """Delete this folder's blocks, those of other keys and half-written ones too."""
        for path in self.folder.glob(f"*{_ENDING}"):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _path(self, block: Block) -> Path:
        name = hashlib.sha256(repr((self.key, astuple(block))).encode()).hexdigest()[:32]
        return self.folder / f"{name}{_ENDING}"
