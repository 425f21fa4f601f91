"""The fingerprints of files that have not changed since a run read them."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from mitostroma.files import write_text
from mitostroma.slides import fingerprint_of, slide_files


class Identities:
    def __init__(self, path: Path) -> None:
        self._path, self._known, self._new = path, dict[str, str](), dict[str, str]()
        with suppress(OSError, ValueError):
            self._known = json.loads(path.read_bytes())

    def fingerprint(self, slide: Path) -> str | None:
        """Return None for what cannot be read. No program can set a file's ctime back."""
        with suppress(OSError, ValueError):
            stats = [file.stat() for file in slide_files(slide)]
            state = slide, [(stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
            key = hashlib.sha256(ascii(state).encode()).hexdigest()[:32]
            if key not in self._known:
                self._known[key] = self._new[key] = fingerprint_of(slide)
            return self._known[key]
        return None

    def save(self) -> None:
        if self._new:
            with suppress(OSError):
                write_text(self._path, json.dumps(self._known))
