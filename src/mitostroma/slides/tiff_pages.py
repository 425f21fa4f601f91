"""Which pages of a TIFF make up the slide."""

import re
from pathlib import Path
from typing import cast

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from mitostroma.errors import InputError
from mitostroma.slides.source import Level

Page = tifffile.TiffPage | tifffile.TiffFrame

_PHOTOGRAPH_NAME = re.compile(r"(label|macro|overview|thumbnail)( image)?", re.IGNORECASE)
_PHOTOMETRICS = (
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.YCBCR,
)


def tags_of(page: Page) -> tifffile.TiffPage:
    """A frame has only its own pixels, and shares the tags of the first page of its series."""
    return cast(tifffile.TiffPage, page.keyframe)


def is_aperio_jpeg2000(path: Path) -> bool:
    """Its tiles may be YCbCr without saying so, which OpenSlide knows."""
    with tifffile.TiffFile(path) as tiff:
        return tiff.pages.first.compression in (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)


def stored_levels(path: Path, tiff: tifffile.TiffFile) -> tuple[list[list[Page]], tuple[str, ...]]:
    """Return the slide's pages, by level and channel, without the photographs of the glass and its label."""
    if not len(tiff.pages):
        raise InputError(f"{path}: the file is truncated: it holds no image. Copy it again.")
    if tiff.is_svs:
        return _shrinking([[tiff.pages.first], *([page] for page in tiff.pages[1:] if _is_level(page))]), ()
    images = [series for series in tiff.series if not _PHOTOGRAPH_NAME.fullmatch(series.name)]
    if not images:
        raise InputError(f"{path}: it holds only a label or an overview photograph. Export the scan itself.")
    largest = max(images, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
    stored = [_channel_pages(path, level) for level in largest.levels]
    notes = []
    if len(largest.pages) > len(stored[0]):
        notes.append(f"only one of its {len(largest.pages) // len(stored[0])} planes was read")
    others = [series for series in images if series is not largest and not series.keyframe.is_reduced]
    if others and tiff.is_ome:
        notes.append(f"only the largest of its {len(others) + 1} images was read")
    if len(stored) == 1 and len(stored[0]) == 1 and not tiff.is_ome:
        stored += [[page] for page in tiff.pages[1:] if _is_level(page) and tags_of(page).is_reduced]
    return _shrinking(stored), tuple(notes)


def _is_level(page: Page) -> bool:
    return tags_of(page).is_tiled and not re.search(r"^(label|macro) \d", tags_of(page).description, re.M)


def _shrinking(stored: list[list[Page]]) -> list[list[Page]]:
    """Keep each level that is a smaller copy of the first."""
    kept = stored[:1]
    full = tags_of(stored[0][0])
    for pages in stored[1:]:
        page = tags_of(pages[0])
        expected_height = page.imagewidth * full.imagelength / full.imagewidth
        is_same_shape = abs(page.imagelength - expected_height) <= 2 + 2 * full.imagelength / full.imagewidth
        if is_same_shape and page.imagewidth < tags_of(kept[-1][0]).imagewidth:
            kept.append(pages)
    return kept


def _channel_pages(path: Path, series: tifffile.TiffPageSeries) -> list[Page]:
    """Return the page that holds a level, or its three if red, green and blue are stored apart."""
    key = series.keyframe
    axes = series.axes[: len(series.axes) - len(key.axes)]
    shape = series.shape[: len(axes)]
    position = [size // 2 if axis == "Z" else 0 for axis, size in zip(axes, shape, strict=True)]
    indices = [int(np.ravel_multi_index(position, shape))] if axes else [0]
    channels = key.samplesperpixel if key.photometric == PHOTOMETRIC.MINISBLACK else 1
    if "C" in axes and key.samplesperpixel == 1:
        axis = axes.index("C")
        channels = shape[axis]
        indices = [indices[0] + channel * int(np.prod(shape[axis + 1 :])) for channel in range(channels)]
    if channels > 4 or len(indices) not in (1, 3):
        raise InputError(
            f"{path}: not H&E: it has {channels} channels, like a fluorescence image. Give a brightfield "
            "scan in RGB."
        )
    pages = [series.pages[index] for index in indices]
    if any(page is None for page in pages):
        raise InputError(f"{path}: its pixels are missing or kept in other files. Export it as one file.")
    return [page for page in pages if page is not None]


def check_pixel_format(path: Path, page: tifffile.TiffPage) -> None:
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        what = f"compression {getattr(page.compression, 'name', page.compression)}"
    elif page.photometric not in _PHOTOMETRICS or _is_doubtful_ycbcr(page):
        what = f"color space {getattr(page.photometric, 'name', page.photometric)}"
    elif page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
        what = "kind of samples"
    else:
        return
    raise InputError(f"{path}: its {what} is not supported. Export it as RGB with JPEG or LZW compression.")


def _is_doubtful_ycbcr(page: tifffile.TiffPage) -> bool:
    """Other image codecs may or may not convert it themselves, and a refusal is better than wrong colors."""
    if page.photometric != PHOTOMETRIC.YCBCR:
        return False
    if page.compression == COMPRESSION.JPEG:
        return page.planarconfig != tifffile.PLANARCONFIG.CONTIG
    return page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS or page.subsampling != (1, 1)


def level_of(index: int, page: tifffile.TiffPage, full: tifffile.TiffPage) -> Level:
    """Writers divide by a whole number and round the size, so the ratio of sizes is not the factor."""
    sides = (full.imagewidth, page.imagewidth), (full.imagelength, page.imagelength)
    ratio = max(sides)[0] / max(sides)[1]
    for factor in (2 ** round(np.log2(ratio)), round(ratio)):
        if all(abs(whole / factor - side) < 1 for whole, side in sides):
            return Level(index, page.imagewidth, page.imagelength, factor, factor)
    return Level(
        index,
        page.imagewidth,
        page.imagelength,
        full.imagewidth / page.imagewidth,
        full.imagelength / page.imagelength,
    )
