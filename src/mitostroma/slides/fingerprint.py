"""A slide's identity, from its content alone: no name, path or date enters it."""

import hashlib
import os
from pathlib import Path

from mitostroma.slides.formats import is_clutter, slide_files

_WHOLE_BYTES = 32 << 20  # up to this, every byte counts
_BLOCK_BYTES = 32 << 10
_BLOCKS = 128  # spread over a larger slide, besides each file's start and end
_MOST_FILES = 256  # that are read; an OME-Zarr slide has a file per tile


def fingerprint_of(path: Path, scene: str | None = None) -> str:
    """Return `Slide.fingerprint` without opening the slide. Raises OSError."""
    if path.is_dir():
        names = [
            f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names if not is_clutter(name)
        ]
    else:
        names = list(map(str, slide_files(path)))
    files = sorted((os.stat(name).st_size, name) for name in names)  # noqa: PTH116 (far quicker for so many)
    total = sum(size for size, _ in files)
    if total > _WHOLE_BYTES:
        read = files[:: len(files) // _MOST_FILES + 1]
        digests = [_sampled(Path(file), size, 2 + _BLOCKS * size // total) for size, file in read]
    else:
        digests = [hashlib.sha256(Path(file).read_bytes()).hexdigest() for _, file in files]
    identity = [scene, [size for size, _ in files], sorted(digests)]
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]


def _sampled(path: Path, size: int, blocks: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in range(blocks):
            file.seek(max(size - _BLOCK_BYTES, 0) * block // (blocks - 1))
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()
