"""Limits on images, far above real use, that keep a damaged or unsuitable file from exhausting memory."""

from pathlib import Path

from mitostroma.errors import InputError

MAX_UNTILED_PIXELS = 120_000_000  # of an image, strip or tile that can only be decoded whole
MAX_UNTILED_BYTES = 1_000_000_000  # of a PNG, JPEG or BMP file
MAX_SIDE_PX = 1_000_000
MAX_PLANES = 5_000  # of all scenes, channels and levels
MAX_SIDE_MM = 250  # the largest glass slides are 200 mm long

RETILE = "Save it as a tiled TIFF, for example with `vips tiffsave IN OUT.tif --tile --pyramid`."


def check_untiled_pixels(path: Path, width_px: int, height_px: int, *, bytes_per_sample: int = 1) -> None:
    limit = MAX_UNTILED_PIXELS // bytes_per_sample
    if width_px * height_px > limit:
        raise InputError(
            f"{path}: too large: {width_px:,} × {height_px:,} pixels in one piece, and the limit for an "
            f"untiled image is {limit:,}. {RETILE}"
        )


def check_sides(path: Path, width_px: int, height_px: int) -> None:
    if min(width_px, height_px) < 1:
        raise InputError(f"{path}: the image has no pixels. Export it again.")
    if max(width_px, height_px) > MAX_SIDE_PX:
        raise InputError(
            f"{path}: too large: {width_px:,} × {height_px:,} pixels, and the limit is {MAX_SIDE_PX:,} a "
            "side. If the header is damaged, export the slide again."
        )


def check_planes(path: Path, count: int) -> None:
    if count > MAX_PLANES:
        raise InputError(
            f"{path}: too large: its header names {count:,} planes, and the limit is {MAX_PLANES:,}. Export "
            "the plane that is in focus."
        )


def check_channels(path: Path, count: int) -> None:
    if count not in (1, 3):
        raise InputError(
            f"{path}: not H&E: it has {count} channels, like a fluorescence image. Give a brightfield scan "
            "in RGB."
        )
