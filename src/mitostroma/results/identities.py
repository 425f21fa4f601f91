"""The fingerprints of files that have not changed since a run read them."""

from contextlib import suppress
from pathlib import Path

from mitostroma.files import digest_of, write_text
from mitostroma.slides.fingerprint import content_files, fingerprint_of


def state_of(slide: Path) -> str | None:
    """Changes with every write to a slide's files: no program can set a ctime back. None if it is gone."""
    with suppress(OSError, ValueError):
        stats = [file.stat() for file in content_files(slide)]
        state = slide, [(stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        return digest_of(state, 32)
    return None


def remembered_fingerprint(folder: Path, slide: Path, state: str | None) -> str | None:
    """Return None for what cannot be read. It is remembered in `folder`, if that has room."""
    known, fingerprint = folder / f"{state}.fingerprint", None
    with suppress(OSError, ValueError):
        if known.exists():
            return known.read_text()
        if state:
            write_text(known, fingerprint := fingerprint_of(slide))
    return fingerprint
