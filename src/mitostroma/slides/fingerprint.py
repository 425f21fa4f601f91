"""A slide's identity, from its content alone: no name, path or date enters it."""

import hashlib
import os
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from mitostroma.files import digest_of
from mitostroma.geometry import PixelBox
from mitostroma.slides.formats import is_clutter, slide_files
from mitostroma.slides.pyramid import Pyramid

_WHOLE_BYTES = 32 << 20  # up to this, every byte counts
_BLOCK_BYTES = 32 << 10
_BLOCKS = 128  # spread over a larger slide, besides each file's start and end
_MOST_FILES = 256  # that are read; an OME-Zarr slide has a file per tile
_SQUARES, _SQUARE_PX = 12, 256  # across and down


def content_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return slide_files(path)
    return sorted(Path(at, name) for at, _, names in os.walk(path) for name in names if not is_clutter(name))


def fingerprint_of(path: Path, scene: str | None = None) -> str:
    """Return `Slide.fingerprint` without opening the slide. Raises OSError."""
    files = sorted((file.stat().st_size, str(file)) for file in content_files(path))
    total = sum(size for size, _ in files)
    if total > _WHOLE_BYTES:
        read = files[:: len(files) // _MOST_FILES + 1]
        digests = [_sampled(Path(file), size, 2 + _BLOCKS * size // total) for size, file in read]
    else:
        digests = [hashlib.sha256(Path(file).read_bytes()).hexdigest() for _, file in files]
    identity = [scene, [size for size, _ in files], sorted(digests)]
    return digest_of(identity, 32)


def pixel_hash(pyramids: Iterable[Pyramid]) -> str:
    """Hash stored pixels from all over the finest and the coarsest level: of a small image, all of them."""
    digest = hashlib.sha256()
    for pyramid in pyramids:
        for level in dict.fromkeys([pyramid.levels[0], pyramid.stored_levels[-1]]):
            digest.update(f"{level.width_px} {level.height_px}".encode())
            lefts, tops = (
                range(0, side, _SQUARE_PX * -(-side // (_SQUARES * _SQUARE_PX)))
                for side in (level.width_px, level.height_px)
            )
            for top, left in product(tops, lefts):
                box = PixelBox(left, top, _SQUARE_PX, _SQUARE_PX).intersection(level.extent)
                digest.update(pyramid.read(level, box)[0].tobytes())
    return digest.hexdigest()[:32]


def _sampled(path: Path, size: int, blocks: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in range(blocks):
            file.seek(max(size - _BLOCK_BYTES, 0) * block // (blocks - 1))
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()
