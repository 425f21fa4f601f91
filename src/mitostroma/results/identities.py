"""The fingerprints of files that have not changed since a run read them."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from mitostroma.files import write_text
from mitostroma.slides.fingerprint import content_files, fingerprint_of


def state_of(slide: Path) -> str | None:
    """Changes with every write to a slide's files: no program can set a ctime back. None if it is gone."""
    with suppress(OSError, ValueError):
        stats = [file.stat() for file in content_files(slide)]
        state = slide, [(stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]
    return None


class Identities:
    def __init__(self, path: Path) -> None:
        self._path, self._known, self._has_new = path, dict[str, str](), False
        with suppress(OSError, ValueError):
            self._known = json.loads(path.read_bytes())

    def fingerprint(self, slide: Path, state: str | None) -> str | None:
        """Return None for what cannot be read."""
        if state and state not in self._known:
            with suppress(OSError, ValueError):
                self._known[state], self._has_new = fingerprint_of(slide), True
        return self._known.get(state or "")

    def save(self) -> None:
        if self._has_new:
            with suppress(OSError):
                write_text(self._path, json.dumps(self._known))
