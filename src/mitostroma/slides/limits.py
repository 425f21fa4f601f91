"""Limits on images, far above real use, that keep a damaged or unsuitable file from exhausting memory."""

MAX_UNTILED_PIXELS = 120_000_000  # of an image, strip or tile that can only be decoded whole
MAX_UNTILED_BYTES = 1_000_000_000  # of a PNG, JPEG or BMP file
MAX_SIDE_PX = 1_000_000
MAX_PLANES = 5_000  # of all scenes, channels and levels
MAX_SIDE_MM = 250  # the largest glass slides are 200 mm long

RETILE = "Save it as a tiled TIFF, for example with `vips tiffsave IN OUT.tif --tile --pyramid`."


class Unsuitable(Exception):
    """Why a file cannot be opened, and the remedy. `opening` puts the file's name before it."""


def check(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise Unsuitable(f"too large: it has {count:,} {what}, and the limit is {limit:,}. {remedy}")


def check_untiled_pixels(count: int, bytes_per_sample: int = 1) -> None:
    check(count, MAX_UNTILED_PIXELS // bytes_per_sample, "pixels in one piece", RETILE)


def check_sides(width_px: int, height_px: int) -> None:
    if min(width_px, height_px) < 1:
        raise Unsuitable("the image has no pixels. Export it again.")
    check(max(width_px, height_px), MAX_SIDE_PX, "pixels a side", "If that is false, export the slide again.")


def check_planes(count: int) -> None:
    check(count, MAX_PLANES, "planes", "Export the plane that is in focus.")


def check_channels(count: int) -> None:
    if count not in (1, 3):
        raise Unsuitable(f"not H&E: it has {count} channels, like fluorescence. Give a brightfield scan.")
