"""Choosing the reader for a file, by its content."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from PIL import UnidentifiedImageError

from mitostroma.errors import InputError, MitostromaError
from mitostroma.geometry import Rgb
from mitostroma.slides import limits
from mitostroma.slides.formats import UNSUPPORTED_FORMATS, slides_in_folder
from mitostroma.slides.image_source import ImageSource
from mitostroma.slides.scale import decide_scale, file_mpp, scale_fault
from mitostroma.slides.slide import Slide, UnreadableRegion
from mitostroma.slides.source import Source
from mitostroma.slides.upright import Upright

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IMAGE_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"BM", b"RIFF")
_CONVERT = (
    "Convert it to OME-TIFF: in QuPath with File > Export images > OME TIFF, with bioformats2raw and "
    "raw2ometiff, or with the scanner's own software."
)


@dataclass(frozen=True)
class SlideInfo:
    """What can be told of a file without a scale. It holds none of the file's own text."""

    path: Path
    format: str
    width_px: int
    height_px: int
    levels_px: list[tuple[int, int]]
    downsamples: list[float]
    mpp: float | None
    scale_fault: str | None  # why `mpp` is None
    notes: tuple[str, ...]


def open_slide(
    path: str | os.PathLike[str], *, mpp: float | None = None, override_mpp: float | None = None
) -> Slide:
    """Open a slide, an ordinary image, or a folder that holds one slide.

    `mpp` (µm per pixel) only fills a missing or false scale; `override_mpp` replaces the file's.
    """
    file = _slide_path(Path(path))
    source = _open_source(file)
    try:
        slide = Slide(file, source, decide_scale(file, source.scale, mpp, override_mpp))
        side_mm = max(slide.width_px, slide.height_px) * slide.mpp / 1000
        if side_mm > limits.MAX_SIDE_MM:
            raise InputError(
                f"{file}: at {slide.mpp:.5g} µm/px it would be {side_mm:,.0f} mm long, and the limit is "
                f"{limits.MAX_SIDE_MM}. Check --mpp, or give the true scale in a list's mpp column."
            )
    except InputError:
        source.close()
        raise
    return slide


def read_whole_image(path: Path) -> Rgb:
    """Return all of an image that is small enough for that, whether or not it has a scale."""
    with closing(_open_source(_slide_path(path))) as source:
        limits.check_untiled_pixels(path, source.levels[0].width_px, source.levels[0].height_px)
        rgb, damaged = source.read(source.levels[0], source.levels[0].extent)
    if damaged:
        raise UnreadableRegion(f"{path}: some of its pixels are damaged. Copy or export it again.")
    return rgb


def describe_slide(path: str | os.PathLike[str]) -> SlideInfo:
    file = _slide_path(Path(path))
    with closing(_open_source(file)) as source:
        stored = [level for level in source.levels if level.reduction == 1]
        return SlideInfo(
            path=file,
            format=source.format,
            width_px=stored[0].width_px,
            height_px=stored[0].height_px,
            levels_px=[(level.width_px, level.height_px) for level in stored],
            downsamples=[level.downsample for level in stored],
            mpp=file_mpp(source.scale),
            scale_fault=scale_fault(source.scale),
            notes=source.notes,
        )


def _slide_path(path: Path) -> Path:
    try:
        if path.is_file():
            return path
        if not path.is_dir():
            raise InputError(f"{path}: no such file. Check the path.")
        if (mirax := path.absolute().with_name(f"{path.absolute().name}.mrxs")).is_file():
            return mirax
        slides = list(slides_in_folder(path))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Check the path and its permissions.") from error
    if len(slides) != 1:
        raise InputError(f"{path}: the folder holds {len(slides)} slides. Name one slide.")
    return slides[0]


def _open_source(path: Path) -> Source:
    if name := UNSUPPORTED_FORMATS.get(path.suffix.lower()):
        raise InputError(f"{path}: {name} files ({path.suffix.lower()}) cannot be read. {_CONVERT}")
    try:
        source = _choose_source(path)
    except MitostromaError:
        raise
    except PermissionError as error:
        raise InputError(f"{path}: no permission to read it. Change its permissions or copy it.") from error
    except Exception as error:  # parsers of damaged headers fail in every way there is
        cause = "no valid header" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"{path}: the file is damaged, truncated or of an unsupported variant ({cause}). Copy it again, "
            "or export it as OME-TIFF."
        ) from error
    try:
        limits.check_sides(path, source.levels[0].width_px, source.levels[0].height_px)
    except InputError:
        source.close()
        raise
    return Upright(source) if 2 <= source.orientation <= 8 else source


def _choose_source(path: Path) -> Source:
    with path.open("rb") as file:
        magic = file.read(4)
    is_mirax = path.suffix.lower() == ".mrxs"  # the file itself is only a JPEG preview
    if magic.startswith(_IMAGE_MAGIC) and not is_mirax:
        return ImageSource(path)

    # Imported here, since a batch of camera images needs neither library.
    import openslide

    from mitostroma.slides.openslide_source import OpenSlideSource
    from mitostroma.slides.tiff_pages import is_aperio_jpeg2000
    from mitostroma.slides.tiff_source import TiffSource

    if is_mirax and not (path.with_suffix("") / "Slidedat.ini").is_file():
        raise InputError(f"{path}: its folder {path.stem} with Slidedat.ini is missing. Copy both together.")
    vendor = "mirax" if is_mirax else openslide.OpenSlide.detect_format(path)
    if magic in _TIFF_MAGIC and (
        vendor in (None, "generic-tiff") or (vendor == "aperio" and not is_aperio_jpeg2000(path))
    ):
        return TiffSource(path)
    if vendor is not None:
        return OpenSlideSource(path)
    if not magic:
        raise InputError(f"{path}: the file is empty. Copy it again.")
    raise InputError(
        f"{path}: not a slide or image in a format that can be read, or it is damaged. {_CONVERT}"
    )
