"""Sorting a TIFF's pictures into scenes, focal planes and levels. Pixels decide what tags do not."""

import logging
import math
from contextlib import ExitStack
from pathlib import Path

import tifffile

from mitostroma.slides.pyramid import Scenes
from mitostroma.slides.stacks import show_the_same
from mitostroma.slides.tiff_pages import TiffPicture, pictures_in
from mitostroma.slides.tiff_pyramid import TiffPyramid
from mitostroma.slides.tiles import CACHE_BYTES, tile_cache

_STRIP_CACHE_BYTES = 256 << 20  # strips span the image, and a window needs a thousand rows of them
_SCENE_SCALES = 4.5  # scans on one slide differ by less in µm/px; a photograph of the glass is far coarser
_LARGEST_STEP = 16  # from one level to the next

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters of it becomes an InputError


def open_tiff(path: Path, resources: ExitStack) -> Scenes:
    # `_multifile` would let OME-XML name other files to open.
    tiff = resources.enter_context(tifffile.TiffFile(path, _multifile=False))
    tiff.filehandle.set_lock(True)  # many threads read from it
    pictures = pictures_in(path, tiff)
    largest = max(pictures, key=lambda picture: math.prod(picture.size_px))
    cache = tile_cache(resources, CACHE_BYTES if largest.tags.is_tiled else _STRIP_CACHE_BYTES)

    scenes: list[list[TiffPyramid]] = []
    passed_over = 0
    for picture in pictures:
        planes = scenes[-1] if scenes else []
        # Levels follow their plane, or come size by size for all planes.
        lacking = (plane for plane in planes if _lacks(plane, picture))
        fits = ((plane, by) for plane in lacking if (by := _downsample(plane, picture)))
        if fit := next(fits, None):
            plane, downsample = fit
            if picture.tags.is_tiled or not plane.picture.tags.is_tiled:  # else it is a thumbnail
                plane.add_level(picture, downsample)
        elif picture is largest or (not picture.is_level and _is_scan(picture, largest)):
            pyramid = TiffPyramid(cache, picture)
            if planes and _is_same_scene(planes[0], pyramid):
                planes.append(pyramid)
            else:
                scenes.append([pyramid])
        else:
            passed_over += not picture.is_level
    if passed_over:
        for pyramid in (pyramid for planes in scenes for pyramid in planes):
            pyramid.notes = (f"images in the file that seem to be no scans were not read ({passed_over})",)
    return scenes


def _lacks(plane: TiffPyramid, picture: TiffPicture) -> bool:
    """Tell whether a picture may be a plane's next level. Padding gives the last few the same size."""
    if picture.size_px == plane.smallest.size_px:
        return not picture.is_level and plane.smallest is not plane.picture
    return all(map(int.__le__, picture.size_px, plane.smallest.size_px))


def _is_scan(picture: TiffPicture, largest: TiffPicture) -> bool:
    """A label or an overview that has no name lacks the scans' scale, or else their tiles."""
    mpp, usual = picture.scale.mpp, largest.scale.mpp
    if picture.size_px == largest.size_px:
        return True
    if usual is None:
        return picture.tags.is_tiled == largest.tags.is_tiled
    return mpp is not None and mpp < _SCENE_SCALES * usual


def _is_same_scene(first: TiffPyramid, other: TiffPyramid) -> bool:
    if first.picture.scene is not None:
        return first.picture.scene == other.picture.scene
    return first.picture.size_px == other.picture.size_px and show_the_same(other, first, 1)


def _downsample(plane: TiffPyramid, picture: TiffPicture) -> tuple[float, float] | None:
    """Return the factors in x and y by which `picture` is a smaller copy of `plane`, if it is one."""
    factors = _possible_factors(plane, picture)
    if not factors or (picture.is_level and len(factors) == 1):
        return next(iter(factors), None)
    pyramid = TiffPyramid(plane.cache, picture)
    return next((pair for pair in factors if show_the_same(plane, pyramid, max(pair))), None)


def _possible_factors(plane: TiffPyramid, picture: TiffPicture) -> list[tuple[float, float]]:
    """Writers divide by a whole number and round the size, some up to whole tiles."""
    sides = list(zip(plane.picture.size_px, picture.size_px, strict=True))
    (full_width, width), (full_height, height) = sides
    ratio = max(sides)[0] / max(sides)[1]
    nearest = 2 ** round(math.log2(ratio)), round(ratio)
    rounded = [by for by in nearest if all(abs(a / by - b) < 1 for a, b in sides)]
    factors: list[tuple[float, float]] = [(by, by) for by in rounded[:1]]
    tags, finer = picture.tags, plane.levels[-1].downsample / plane.levels[-1].reduction
    if tags.is_tiled and not (tags.is_svs or width % tags.tilewidth or height % tags.tilelength):
        factors += [
            (by, by)
            for by in (finer * step for step in range(2, _LARGEST_STEP + 1))
            if -1 < width - full_width / by < tags.tilewidth
            and -1 < height - full_height / by < tags.tilelength
            and by not in rounded
        ]
    if not rounded and abs(height - width * full_height / full_width) <= 2 + 2 * full_height / full_width:
        factors.append((full_width / width, full_height / height))
    return [pair for pair in factors if min(pair) > finer]
