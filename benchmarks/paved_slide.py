"""A 40x slide of any size, paved with squares of real tissue. For speed and memory, never accuracy."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import tifffile
from demo_slide import fetch_demo_slide

from mitostroma import open_slide
from mitostroma.datasets import read_image, read_manifests
from mitostroma.geometry import PixelBox, Rgb

MPP = 0.2527  # a usual 40x scale that no model's divides
SQUARE_PX = 1024
SQUARE_MM2 = (SQUARE_PX * MPP / 1000) ** 2
TILE_PX = 256
MOST_SQUARES = 48
GLASS = 242


@dataclass(frozen=True)
class PavedSlide:
    path: Path
    side_px: int
    tissue: list[PixelBox]

    @property
    def tissue_mm2(self) -> float:
        return len(self.tissue) * SQUARE_MM2


def choose_squares(manifest: Path | None, split: str, scratch: Path) -> list[Rgb]:
    """Return squares of tissue from a manifest's fields, or without one from the demo slide."""
    if manifest is None:
        return _squares_from_slide(fetch_demo_slide(scratch / "demo.svs"))
    if squares := _squares_from_manifest(manifest, split):
        return squares
    sys.exit(f"{manifest} has no field of at least 260 µm a side in the split {split}.")


def _squares_from_manifest(manifest: Path, split: str) -> list[Rgb]:
    """Return the middle of each field that is large enough."""
    squares = []
    for sample in read_manifests([manifest]):
        if sample.split == split and len(squares) < MOST_SQUARES:
            field = read_image(sample, MPP)
            top, left = ((side - SQUARE_PX) // 2 for side in field.shape[:2])
            if min(top, left) >= 0:
                squares.append(field[top : top + SQUARE_PX, left : left + SQUARE_PX].copy())
    return squares


def choose_bystanders(manifests: list[Path]) -> list[Rgb]:
    """Return squares of stroma, fat and benign tissue in equal numbers. Small tiles are mirrored out."""
    samples = [sample for sample in read_manifests(manifests) if sample.mpp <= 0.5]
    squares = []
    for label in ("stroma", "fat", "benign"):
        for sample in [sample for sample in samples if sample.label == label][:12]:
            grown = cv2.copyMakeBorder(
                read_image(sample, MPP), 0, SQUARE_PX, 0, SQUARE_PX, cv2.BORDER_REFLECT
            )
            squares.append(grown[:SQUARE_PX, :SQUARE_PX].copy())
    return squares or sys.exit("No row at 0.5 µm/px or finer has the label stroma, fat or benign.")


def _squares_from_slide(path: Path) -> list[Rgb]:
    """Return the squares of a small slide that are nearly all tissue."""
    with open_slide(path) as slide:
        squares = [slide.read(box, MPP) for box in slide.extent(MPP).tiles(SQUARE_PX)]
    return [square for square in squares if (square.min(axis=2) < 215).mean() > 0.7][:MOST_SQUARES]


def write_paved_slide(
    path: Path, squares: list[Rgb], tissue_mm2: float, *, side_px: int = 0, around: Sequence[Rgb] = ()
) -> PavedSlide:
    """Write a disc of tissue in the middle of glass, as an Aperio pyramid of JPEG tiles.

    With `around`, those squares pave all but its innermost fifth.
    """
    count = max(round(tissue_mm2 / SQUARE_MM2), 1)
    across = max(math.ceil(side_px / SQUARE_PX), math.ceil(1.4 * math.sqrt(count)) + 2)
    offsets = np.arange(across) - (across - 1) / 2
    nearest = np.argsort(np.hypot(offsets[:, None], offsets), axis=None, kind="stable")[:count]
    layout = np.zeros((across, across), np.uint8)  # 0 is glass
    layout.flat[nearest] = np.random.default_rng(0).integers(1, len(squares) + 1, count)
    if around:
        outer = nearest[count // 5 :]
        layout.flat[outer] = len(squares) + np.random.default_rng(1).integers(1, len(around) + 1, len(outer))
    pictures = [np.full_like(squares[0], GLASS), *squares, *around]
    side_px = across * SQUARE_PX
    header = _header(side_px)
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in (1, 4, 16, 64) if side_px > 100_000 else (1, 4, 16):
            tiff.write(
                _jpeg_tiles(pictures, layout, SQUARE_PX // downsample),
                shape=(side_px // downsample, side_px // downsample, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=header,
                metadata=None,
            )
            if downsample == 1:  # the second page of an SVS file is its thumbnail
                tiff.write(_paved(_shrunk(pictures, 4), layout), description=header, metadata=None)
    places = np.argwhere(layout).tolist()
    return PavedSlide(
        path, side_px, [PixelBox(x * SQUARE_PX, y * SQUARE_PX, SQUARE_PX, SQUARE_PX) for y, x in places]
    )


def write_solid_slide(path: Path, squares: list[Rgb], side_px: int) -> None:
    """Write a small slide of one level that is all tissue."""
    across = math.ceil(side_px / SQUARE_PX)
    layout = np.arange(across**2).reshape(across, across) % len(squares)
    rgb = _paved(np.stack(squares), layout)[:side_px, :side_px]
    tile = TILE_PX, TILE_PX
    tifffile.imwrite(path, rgb, tile=tile, compression="jpeg", description=_header(side_px), metadata=None)


def _header(side_px: int) -> str:
    return f"Aperio Image Library (paved)\n{side_px}x{side_px}|AppMag = 40|MPP = {MPP}"


def _shrunk(pictures: list[Rgb], square_px: int) -> np.ndarray:
    return np.stack(
        [cv2.resize(one, (square_px, square_px), interpolation=cv2.INTER_AREA) for one in pictures]
    )


def _paved(pictures: np.ndarray, layout: np.ndarray) -> Rgb:
    return np.concatenate(np.concatenate(pictures[layout], axis=1), axis=1)


def _jpeg_tiles(pictures: list[Rgb], layout: np.ndarray, square_px: int) -> Iterator[bytes]:
    """Yield a level's tiles row by row, encoding each distinct one once."""
    shrunk = _shrunk(pictures, square_px)
    span = max(TILE_PX // square_px, 1)  # squares along a tile's side
    padded = np.pad(layout, (0, span))

    @cache
    def encoded(kinds: bytes, top: int, left: int) -> bytes:
        under = _paved(shrunk, np.frombuffer(kinds, np.uint8).reshape(span, span))
        options = [cv2.IMWRITE_JPEG_QUALITY, 80, cv2.IMWRITE_JPEG_OPTIMIZE, not any(kinds)]
        return cv2.imencode(
            ".jpg", under[top : top + TILE_PX, left : left + TILE_PX, ::-1], [*map(int, options)]
        )[1].tobytes()

    starts = [divmod(start, square_px) for start in range(0, len(layout) * square_px, TILE_PX)]
    for row, top in starts:
        for column, left in starts:
            yield encoded(padded[row : row + span, column : column + span].tobytes(), top, left)
