"""The blocks that have been run on one slide, kept for every later run, region and setting."""

import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mitostroma.files import DAMAGED, read_archive, write_archive, write_bytes
from mitostroma.results.arrays import Arrays, pack, unpack

_ENDING = ".block.npz"


class LayerStore:
    """One archive per slide. Blocks lie loose beside it until `close`, so that a run can resume."""

    def __init__(self, stem: Path | None, state: str = "") -> None:
        """Without a path, nothing is kept. Loose blocks serve only while the file's `state` is the same."""
        self._folder, self._new, self._prefix = stem, dict[str, bytes](), f"{state}-"

    def load(self, name: str) -> Arrays | None:
        """Return None for what is missing or damaged, which is then simply computed again."""
        with suppress(*DAMAGED):
            return unpack(self._new.get(name + _ENDING) or self._stored[name + _ENDING])
        return None

    def save(self, name: str, arrays: Arrays, *, at_once: bool = False) -> None:
        if self._folder:
            self._new[name + _ENDING] = pack(arrays)
            if at_once:
                self._folder.mkdir(parents=True, exist_ok=True)
                write_bytes(self._folder / (self._prefix + name + _ENDING), self._new[name + _ENDING])

    def close(self) -> None:
        if self._folder and (self._new or self._folder.exists()):
            self._folder.mkdir(parents=True, exist_ok=True)
            # Written inside the folder, so that half an archive goes with it.
            write_archive(self._folder / "all.zip", dict(sorted((self._stored | self._new).items())))
            (self._folder / "all.zip").replace(self._folder.with_suffix(".zip"))
        self.discard()

    def discard(self) -> None:
        """Forget all that `close` has not yet stored, and hold nothing in memory."""
        self._new = {}
        vars(self).pop("_stored", None)
        if self._folder and self._folder.exists():
            shutil.rmtree(self._folder)

    @cached_property
    def _stored(self) -> dict[str, bytes]:
        if not self._folder:
            return {}
        stored = read_archive(self._folder.with_suffix(".zip"))
        loose = self._folder.glob(f"{self._prefix}*{_ENDING}")
        return stored | {path.name.removeprefix(self._prefix): path.read_bytes() for path in loose}
