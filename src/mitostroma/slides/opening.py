"""Choosing the reader for a file, by its content."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from mitostroma.errors import InputError, MitostromaError, checked_path
from mitostroma.geometry import Rgb
from mitostroma.slides import limits
from mitostroma.slides.fingerprint import pixel_hash
from mitostroma.slides.formats import UNSUPPORTED_SUFFIXES, is_zarr, slide_of_folder, slides_in_folder
from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.pyramid import Pyramid, Scenes, Upright
from mitostroma.slides.scale import decide_scale
from mitostroma.slides.slide import Slide
from mitostroma.slides.stacks import sharpest
from mitostroma.slides.whole_image import WholeImage

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IMAGE_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"BM", b"RIFF")
_CONVERT = (
    "Convert it to OME-TIFF: in QuPath with File > Export images > OME TIFF, with bioformats2raw and "
    "raw2ometiff, or with the scanner's own software. A single field may also be a PNG at its full size."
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
    path: str | os.PathLike[str],
    *,
    mpp: float | None = None,
    override_mpp: float | None = None,
    scene: str | None = None,
) -> Slide:
    """Open a slide, an ordinary image, or a folder that holds one slide.

    `mpp` (µm per pixel) only fills a missing or false scale; `override_mpp` replaces the file's. `scene` is
    one of `scenes_of(path)`; without it, a TIFF gives its largest and a CZI file all on one canvas.
    """
    with _opening(path) as (file, resources):
        scene, pyramid = _open_pyramid(file, scene, resources)
        mpp, _, _ = scale = decide_scale(pyramid.scale, mpp, override_mpp)
        side_mm = max(pyramid.levels[0].width_px, pyramid.levels[0].height_px) * mpp / 1000
        remedy = "Check --mpp, or give the true scale in a list's mpp column."
        limits.check(math.ceil(side_mm), limits.MAX_SIDE_MM, f"mm a side at {mpp:.5g} µm/px", remedy)
        return Slide(file, scene, pyramid, scale, resources.pop_all())


def scenes_of(path: str | os.PathLike[str]) -> list[str | None]:
    """Return the names of a file's scenes, or `[None]` if it has one. They are numbered, as in QuPath."""
    with _opening(path) as (file, resources):
        return _names(_open_scenes(file, resources, by_scene=True))


def pixels_of(path: Path) -> str:
    """Return a hash of a file's scans, which no label, tag or other text enters."""
    with _opening(path) as (file, resources):
        return pixel_hash(planes[0] for planes in _open_scenes(file, resources, by_scene=True))


def read_whole_image(path: Path) -> Rgb:
    """Return all of an image that is small enough for that, whether or not it has a scale."""
    with _opening(path) as (file, resources):
        _, pyramid = _open_pyramid(file, None, resources)
        limits.check_untiled_pixels(pyramid.levels[0].width_px * pyramid.levels[0].height_px)
        rgb, damaged = pyramid.read(pyramid.levels[0], pyramid.levels[0].extent)
        if damaged:
            raise Unsuitable("some of its pixels are damaged. Copy or export it again.")
    return rgb


def describe_slide(path: str | os.PathLike[str], *, scene: str | None = None) -> SlideInfo:
    with _opening(path) as (file, resources):
        _, pyramid = _open_pyramid(file, scene, resources)
        return SlideInfo(
            path=file,
            format=pyramid.format,
            width_px=pyramid.levels[0].width_px,
            height_px=pyramid.levels[0].height_px,
            levels_px=[(level.width_px, level.height_px) for level in pyramid.stored_levels],
            downsamples=[level.downsample for level in pyramid.stored_levels],
            mpp=pyramid.scale.mpp,
            scale_fault=pyramid.scale.fault,
            notes=pyramid.notes,
        )


@contextmanager
def _opening(given: str | os.PathLike[str]) -> Iterator[tuple[Path, ExitStack]]:
    """Yield the slide's file, and turn whatever goes wrong with it into an error that names it."""
    path = checked_path(given)
    try:
        with ExitStack() as resources:
            yield (path := _slide_path(path)), resources
    except (MitostromaError, MemoryError):
        raise
    except Exception as error:  # parsers of damaged headers fail in every way there is
        raise InputError(f"{path}: {_explained(error)}") from error


def _explained(error: Exception) -> str:
    if isinstance(error, Unsuitable):
        return str(error)
    if isinstance(error, PermissionError):
        return "no permission to read it. Change its permissions or copy it."
    if isinstance(error, Image.DecompressionBombError):
        return f"too large: the limit without tiles is {limits.MAX_UNTILED_PIXELS:,} pixels. {limits.RETILE}"
    cause = "no valid header" if isinstance(error, UnidentifiedImageError) else error
    return (
        f"the file is damaged, truncated or of an unsupported variant ({cause}). Copy it again, or export "
        "it as OME-TIFF."
    )


def _slide_path(path: Path) -> Path:
    try:
        if path.is_file() or is_zarr(path):
            return path
        if not path.is_dir():
            raise Unsuitable("no such file. Check the path.")
        if mirax := slide_of_folder(path.absolute()):
            return mirax
        slides = list(slides_in_folder(path))
    except (OSError, ValueError) as error:
        raise Unsuitable(f"cannot be read ({error}). Check the path and its permissions.") from error
    if len(slides) != 1:
        raise Unsuitable(f"the folder holds {len(slides)} slides. Name one slide.")
    return slides[0]


def _names(scenes: Scenes) -> list[str | None]:
    """A file's own names for them may be the patient's."""
    return [f"Scene {at + 1}" for at in range(len(scenes))] if len(scenes) > 1 else [None]


def _open_pyramid(path: Path, scene: str | None, resources: ExitStack) -> tuple[str | None, Pyramid]:
    scenes = _open_scenes(path, resources, by_scene=scene is not None)
    by_name, notes = dict(zip(_names(scenes), scenes, strict=True)), []
    if scene is None and len(scenes) > 1:
        sizes = {name: planes[0].levels[0] for name, planes in by_name.items()}
        scene = max(sizes, key=lambda name: sizes[name].width_px * sizes[name].height_px)
        notes.append(f"this is {scene}, the largest of its {len(scenes)} scenes")
    if not (planes := by_name.get(scene)):
        raise Unsuitable(f"it has no {scene}: its scenes number {len(scenes)}. Check the file.")
    limits.check_sides(planes[0].levels[0].width_px, planes[0].levels[0].height_px)
    pyramid = planes[0]
    if len(planes) > 1:
        pyramid = planes[index := sharpest(planes)]
        notes.append(f"plane {index + 1} of its {len(planes)} focal planes is the sharpest, and was read")
    pyramid.notes = (*pyramid.notes, *notes)
    return scene, Upright(pyramid) if 2 <= pyramid.orientation <= 8 else pyramid


def _open_scenes(path: Path, resources: ExitStack, *, by_scene: bool) -> Scenes:
    """Each library is imported when it is needed, since a batch of camera images needs none of them."""
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise Unsuitable(f"{path.suffix.lower()} files cannot be read. {_CONVERT}")
    if path.is_dir():
        from mitostroma.slides.zarr_pyramid import open_zarr

        return open_zarr(path, resources)
    with path.open("rb") as file:
        magic = file.read(4)
    is_mirax = path.suffix.lower() == ".mrxs"  # the file itself is only a JPEG preview
    if magic.startswith(_IMAGE_MAGIC) and not is_mirax:
        return [[WholeImage(path, resources)]]

    import openslide

    from mitostroma.slides.scanner_files import open_scanner_file
    from mitostroma.slides.tiff_pages import is_aperio_ycbcr_jpeg2000
    from mitostroma.slides.tiff_pyramid import open_tiff

    if is_mirax and not (path.with_suffix("") / "Slidedat.ini").is_file():
        raise Unsuitable(f"its folder {path.stem} with Slidedat.ini is missing. Copy both together.")
    vendor = "mirax" if is_mirax else openslide.OpenSlide.detect_format(path)
    if magic in _TIFF_MAGIC and (
        vendor in (None, "generic-tiff") or (vendor == "aperio" and not is_aperio_ycbcr_jpeg2000(path))
    ):
        return open_tiff(path, resources)
    if vendor is not None:
        return open_scanner_file(path, vendor, resources, by_scene=by_scene)
    if not magic:
        raise Unsuitable("the file is empty. Copy it again.")
    raise Unsuitable(f"not a slide or image in a format that can be read, or it is damaged. {_CONVERT}")
