"""The pictures in a TIFF, and what its header says of each."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import cast
from xml.etree.ElementTree import Element

import defusedxml.ElementTree
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from mitostroma.slides import color, limits
from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.pyramid import PHOTOGRAPH_NAME
from mitostroma.slides.scale import NO_SCALE, UM_PER_UNIT, StatedScale

Page = tifffile.TiffPage | tifffile.TiffFrame

_PHOTOGRAPH_TEXT = re.compile(rf"^{PHOTOGRAPH_NAME.pattern}( \d|\s*$)", re.I | re.M)
_MOST_COMPANION_BYTES = 64 << 20
_COLOR_SPACES = ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR")
_UM_PER_RESOLUTION_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}  # inch, cm, and tifffile's mm and µm
_APERIO_MPP = re.compile(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+(?:[eE]-?\d+)?)")


@dataclass(frozen=True)
class TiffPicture:
    """One level of one focal plane of one scene, or a photograph that is not named as one."""

    pages: Sequence[Page]  # three if red, green and blue are stored apart
    scale: StatedScale
    is_level: bool = False  # said to be a smaller copy of an earlier picture
    scene: int | None = None  # where the file says which pictures are focal planes of each other
    rgb_order: list[int] | None = None

    @property
    def tags(self) -> tifffile.TiffPage:
        return tags_of(self.pages[0])

    @property
    def size_px(self) -> tuple[int, int]:
        return self.tags.imagewidth, self.tags.imagelength


def tags_of(page: Page) -> tifffile.TiffPage:
    """A frame has only its own pixels, and shares the tags of the first page of its series."""
    return cast(tifffile.TiffPage, page.keyframe)


def is_aperio_ycbcr_jpeg2000(path: Path) -> bool:
    """Its tiles do not say that they are YCbCr, which OpenSlide knows."""
    with tifffile.TiffFile(path) as tiff:
        return tiff.pages.first.compression == COMPRESSION.APERIO_JP2000_YCBC


def pictures_in(path: Path, tiff: tifffile.TiffFile) -> list[TiffPicture]:
    """Return them in the file's order, without the photographs of the glass and its label."""
    if not len(tiff.pages):
        raise Unsuitable("the file is truncated: it holds no image. Copy it again.")
    limits.check_planes(len(tiff.pages))
    is_by_series = not tiff.is_svs and (tiff.is_ome or tiff.is_qpi or tiff.pages.first.samplesperpixel == 1)
    if pictures := list(_by_series(path, tiff) if is_by_series else _by_page(tiff)):
        return pictures
    raise Unsuitable("it holds only a label or an overview photograph. Export the scan itself.")


def _by_page(tiff: tifffile.TiffFile) -> Iterator[TiffPicture]:
    first = tiff.pages.first
    for page in map(tags_of, tiff.pages):
        if _PHOTOGRAPH_TEXT.search(f"{page.description}\n{page.tags.valueof('PageName', '')}"):
            continue
        picture = TiffPicture([page], _stated_scale(page), page.is_reduced and page.index > 0)
        if not tiff.is_svs:
            yield picture
            yield from (TiffPicture([level], NO_SCALE, is_level=True) for level in page.pages or ())
        elif page.is_tiled or page.index == 0:
            yield replace(picture, scale=_stated_scale(first), is_level=page.shape != first.shape, scene=0)


def _by_series(path: Path, tiff: tifffile.TiffFile) -> Iterator[TiffPicture]:
    described = _ome_pixels(path, tiff)
    labels = (tiff.imagej_metadata or {}).get("Labels", [])
    for number, series in enumerate(tiff.series):
        key = series.keyframe
        # tifffile passes over an image that it cannot read, so its number may be another in the header.
        size = str(key.imagewidth), str(key.imagelength)
        pixels = next((each for each in described if (each.get("SizeX"), each.get("SizeY")) == size), None)
        if pixels is not None and series.kind == "ome":
            described.remove(pixels)
        if PHOTOGRAPH_NAME.fullmatch(series.name):
            continue
        order = color.rgb_order(labels[:3], []) if pixels is None else _ome_order(pixels)
        scale, scene = _stated_scale(key, pixels), number if series.kind == "ome" else None
        for levels in zip(*(_planes(level) for level in series.levels), strict=False):
            for index, pages in enumerate(levels):
                yield TiffPicture(pages, scale, index > 0 or (number > 0 and key.is_reduced), scene, order)


def _ome_pixels(path: Path, tiff: tifffile.TiffFile) -> list[Element]:
    """Return the header's entry for each image, once it is safe to let tifffile list their planes."""
    try:
        ome = defusedxml.ElementTree.fromstring(tiff.ome_metadata or "<none/>")
        images = ome.findall("{*}Image/{*}Pixels") or _in_companion(path, ome)
    except defusedxml.DefusedXmlException as error:
        raise Unsuitable("its OME-XML declares entities, which are not expanded. Export it again.") from error
    except defusedxml.ElementTree.ParseError:
        return []  # the pixels may still be sound; the scale then has to be given
    planes = sum(math.prod(abs(int(pixels.get(f"Size{axis}", 1))) for axis in "ZTC") for pixels in images)
    runs = [int(each.get(key, 0)) for each in ome.iter() for key in ("PlaneCount", "NumPlanes")]
    limits.check_planes(max(planes, *runs))
    return images


def _in_companion(path: Path, ome: Element) -> list[Element]:
    """Return this file's entries in the header that it names, which is looked for only beside it."""
    named = ome.find("{*}BinaryOnly")
    companion = path.parent / PureWindowsPath("" if named is None else named.get("MetadataFile", "")).name
    if not companion.is_file() or companion.stat().st_size > _MOST_COMPANION_BYTES:
        return []
    return [
        pixels
        for pixels in defusedxml.ElementTree.fromstring(companion.read_bytes()).findall("{*}Image/{*}Pixels")
        if any((own.text or "").strip() == ome.get("UUID") for own in pixels.findall("{*}TiffData/{*}UUID"))
    ]


def _ome_order(pixels: Element) -> list[int] | None:
    channels = pixels.findall("{*}Channel")
    colors = [f"{int(channel.get('Color', -1)) & 0xFFFFFFFF:08x}" for channel in channels]
    return color.rgb_order([channel.get("Name") for channel in channels], colors)


def _stated_scale(page: tifffile.TiffPage, ome_pixels: Element | None = None) -> StatedScale:
    if ome_pixels is not None and (mpp := _physical_size_um(ome_pixels, "X")):
        return StatedScale(mpp, _physical_size_um(ome_pixels, "Y") or mpp, is_generic=True)
    if match := _APERIO_MPP.search(page.description):
        mpp = float(match[1].replace(",", "."))
        return StatedScale(mpp, mpp)
    imagej_unit = str((page.parent.imagej_metadata or {}).get("unit"))
    unit_um = UM_PER_UNIT.get(imagej_unit) or _UM_PER_RESOLUTION_UNIT.get(page.resolutionunit)
    per_unit_x, per_unit_y = page.resolution
    if not (unit_um and per_unit_x and "XResolution" in page.tags):
        return NO_SCALE
    mpp_x = unit_um / per_unit_x
    mpp_y = unit_um / per_unit_y if per_unit_y and "YResolution" in page.tags else mpp_x
    return StatedScale(mpp_x, mpp_y, from_resolution_tag=True, is_generic=not page.parent.is_qpi)


def _physical_size_um(pixels: Element, axis: str) -> float:
    """Return 0 if it is missing, is not a number or is not a length."""
    try:
        size = float(pixels.get(f"PhysicalSize{axis}", "0").replace(",", "."))
    except ValueError:
        return 0
    return size * UM_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)


def _planes(series: tifffile.TiffPageSeries) -> list[list[Page]]:
    """Return the page of each plane, or its three."""
    key = series.keyframe
    axes = series.axes[: len(series.axes) - len(key.axes)]
    shape = series.shape[: len(axes)]
    limits.check_planes(math.prod(shape))
    indices = np.arange(math.prod(shape)).reshape(shape)
    if "C" in axes and key.samplesperpixel == 1:
        indices = np.moveaxis(indices, axes.index("C"), -1).reshape(-1, shape[axes.index("C")])
        limits.check_channels(indices.shape[1])
    else:
        indices = indices.reshape(-1, 1)
    planes = [[series.pages[index] for index in plane] for plane in indices.tolist()]
    if whole := [pages for pages in planes if all(page is not None for page in pages)]:
        return cast(list[list[Page]], whole)
    raise Unsuitable("its pixels are missing or kept in other files. Export it as one file.")


def check_pixel_format(page: tifffile.TiffPage) -> None:
    if page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 4:
        limits.check_channels(page.samplesperpixel)
    compression, color_space = (getattr(each, "name", each) for each in (page.compression, page.photometric))
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        what = f"compression {compression}"
    elif color_space not in _COLOR_SPACES or _is_doubtful_ycbcr(page):
        what = f"color space {color_space}"
    elif page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
        what = "kind of samples"
    else:
        return
    raise Unsuitable(f"its {what} is not supported. Export it as RGB with JPEG or LZW compression.")


def _is_doubtful_ycbcr(page: tifffile.TiffPage) -> bool:
    """Other image codecs may or may not convert it themselves, and a refusal is better than wrong colors."""
    if page.photometric != PHOTOMETRIC.YCBCR:
        return False
    if page.compression == COMPRESSION.JPEG:
        return page.planarconfig != tifffile.PLANARCONFIG.CONTIG
    return page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS or page.subsampling != (1, 1)
