"""OME-Zarr 0.4 to 0.6, as one image or as the series that bioformats2raw writes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.pyramid import PHOTOGRAPH_NAME, Level, Patch, Pyramid, Scenes
from mitostroma.slides.scale import NO_SCALE, UM_PER_UNIT, StatedScale
from mitostroma.slides.tiles import CACHE_BYTES, DamagedTile, TileCache, assemble, tile_cache

# Of format 2, whose header may name any codec; one of them, pickle, would run the file as a program.
_CODECS = {"blosc", "bz2", "delta", "gzip", "lz4", "lzma", "shuffle", "zlib", "zstd"}
_LEAST_TILE_PX = 256


def open_zarr(path: Path, resources: ExitStack) -> Scenes:
    root = zarr.open_group(path, mode="r", use_consolidated=False)
    groups = [root]
    if "multiscales" not in _described(root):
        numbers = sorted((child.name for child in path.iterdir() if child.name.isdecimal()), key=int)
        groups = [zarr.open_group(path / number, mode="r", use_consolidated=False) for number in numbers]
    cache = tile_cache(resources, 4 * CACHE_BYTES)  # chunks are far larger than a scanner's tiles
    scenes = [
        _planes(group, cache)
        for group in groups
        for image in _described(group).get("multiscales", [])[:1]
        if not PHOTOGRAPH_NAME.fullmatch(image.get("name") or "")
    ]
    if not scenes:
        raise Unsuitable(
            "the folder holds no OME-Zarr image, or a plate of them. Copy it again with its hidden "
            "files, or name one image's folder."
        )
    return [planes for planes in scenes if planes[0].scale.mpp_x] or scenes  # a photograph has no scale


def _described(group: zarr.Group) -> dict[str, Any]:
    attributes: dict[str, Any] = dict(group.attrs)
    return attributes.get("ome", attributes)


def _planes(group: zarr.Group, cache: TileCache) -> list[Pyramid]:
    described = _described(group)
    image = described["multiscales"][0]
    arrays: list[Any] = [group[dataset["path"]] for dataset in image["datasets"]]
    axes = _axes(image)
    kinds = "".join("c" if axis.get("type") == "channel" else axis["name"].lower()[0] for axis in axes)
    sizes = dict(zip(kinds, arrays[0].shape, strict=True))
    limits.check_channels(sizes.get("c", 1))
    others = {kind: size for kind, size in sizes.items() if kind not in "cyx"}
    limits.check_planes(math.prod(others.values()))
    for array in arrays:
        chunk_px = math.prod(side for kind, side in zip(kinds, array.chunks, strict=True) if kind != "c")
        limits.check_untiled_pixels(chunk_px, array.dtype.itemsize)
        if array.metadata.zarr_format == 2:
            named = {codec.codec_id for codec in (*array.filters, *array.compressors)}
            if unknown := named - _CODECS:
                raise Unsuitable(f"its codec {min(unknown)} is not supported. Export it with Blosc.")

    whole = _scale_of(image, len(axes))
    steps = [_scale_of(dataset, len(axes)) * whole for dataset in image["datasets"]]
    x, y = kinds.index("x"), kinds.index("y")
    mpp_x, mpp_y = (float(steps[0][at]) * UM_PER_UNIT.get(axes[at].get("unit", ""), 0) for at in (x, y))
    levels = [
        Level(index, array.shape[x], array.shape[y], step[x] / steps[0][x], step[y] / steps[0][y])
        for index, (array, step) in enumerate(zip(arrays, steps, strict=True))
    ]
    # A level is used only if its stated scale fits its size.
    levels = [each for each in levels if abs(levels[0].width_px / each.downsample_x - each.width_px) < 2]
    channels = described.get("omero", {}).get("channels", [])
    order = color.rgb_order(*([channel.get(key) for channel in channels] for key in ("label", "color")))
    scale = StatedScale(mpp_x, mpp_y, is_generic=True)
    if "coordinateSystems" in image and (whole != 1).any():
        scale = NO_SCALE  # that leads on to another system, and which of the two is the glass's is not said
    places = (dict(zip(others, place, strict=True)) for place in np.ndindex(*others.values()))
    return [ZarrPyramid(levels, arrays, kinds, place, order, cache, scale) for place in places]


def _axes(image: dict[str, Any]) -> list[dict[str, Any]]:
    """From 0.6 on, they are those of the coordinate system that the levels map to."""
    if systems := image.get("coordinateSystems"):
        output = image["datasets"][0]["coordinateTransformations"][0].get("output")
        name = output.get("name") if isinstance(output, dict) else output
        return next((system for system in systems if system["name"] == name), systems[0])["axes"]
    return [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]


def _scale_of(entry: dict[str, Any], axis_count: int) -> NDArray[np.float64]:
    parts = entry.get("coordinateTransformations") or entry.get("transformations", [])
    own = entry.get("scale", np.ones(axis_count))
    return np.prod([own, *(_scale_of(part, axis_count) for part in parts)], axis=0)


def _absent_chunks(array: Any, wanted: Sequence[slice]) -> Iterator[tuple[slice, ...]]:
    """Yield the parts of `wanted` whose files are not there."""
    by_axis = []  # what is wanted of each chunk, by its number
    for part, side, size in zip(wanted, array.shape, array.shards or array.chunks, strict=True):
        start, stop, _ = part.indices(side)
        numbers = range(start // size, -(-stop // size))
        by_axis.append({at: slice(max(at * size, start), min((at + 1) * size, stop)) for at in numbers})
    for place in product(*by_axis):
        if not Path(array.store.root, array.path, array.metadata.encode_chunk_key(place)).is_file():
            yield tuple(parts[at] for parts, at in zip(by_axis, place, strict=True))


@dataclass(eq=False)
class ZarrPyramid(Pyramid):
    levels: Sequence[Level]
    _arrays: list[Any]  # by level
    _kinds: str  # a letter for each axis
    _place: dict[str, int]  # of this plane, on the axes other than channel, y and x
    _rgb_order: list[int] | None
    _cache: TileCache
    scale: StatedScale = NO_SCALE
    format = "ome-zarr"

    def read(self, level: Level, box: PixelBox) -> Patch:
        def decode(column: int, row: int) -> Rgb:
            samples = self._samples(level, column, row)
            values = color.to_bytes(samples, 255 if samples.dtype == np.uint8 else self._white)
            return color.on_glass(np.ascontiguousarray(values[..., self._rgb_order or slice(None)]))

        def tile_at(column: int, row: int) -> Rgb:
            return self._cache((self, level.index, column, row), lambda: decode(column, row))

        return assemble(box, self._tile_size_px(level), tile_at)

    def _tile_size_px(self, level: Level) -> tuple[int, int]:
        width, height = (self._arrays[level.index].chunks[self._kinds.index(kind)] for kind in "xy")
        return width * -(-_LEAST_TILE_PX // width), height * -(-_LEAST_TILE_PX // height)

    def _samples(self, level: Level, column: int, row: int) -> NDArray:
        width, height = self._tile_size_px(level)
        rows, columns = PixelBox(column * width, row * height, width, height).slices
        by_kind = {kind: slice(at, at + 1) for kind, at in self._place.items()}
        by_kind |= {"c": slice(None), "y": rows, "x": columns}
        array, wanted = self._arrays[level.index], tuple(by_kind[kind] for kind in self._kinds)
        try:
            if any(self._is_lost(level, part) for part in _absent_chunks(array, wanted)):
                raise DamagedTile("a chunk is missing")
            samples = array[wanted].squeeze(tuple(map(self._kinds.index, self._place)))
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise DamagedTile(error) from error
        kept = [kind for kind in self._kinds if kind in "cyx"]
        return np.atleast_3d(samples.transpose([kept.index(kind) for kind in "yxc" if kind in kept]))

    def _is_lost(self, level: Level, absent: Sequence[slice]) -> bool:
        """Writers leave out chunks of only the fill value. A coarser level tells those from lost ones."""
        for coarser in (each for each in self.levels if each.index > level.index):
            array, there = self._arrays[coarser.index], list(absent)
            for at in map(self._kinds.index, "xy"):
                by, span = level.downsample / coarser.downsample, absent[at]
                # Without the rim, into which the neighbours are smoothed.
                middle = min(int((span.start + span.stop) / 2 * by), array.shape[at] - 1)
                start, stop = int(span.start * by) + 2, int(span.stop * by) - 2
                there[at] = slice(min(start, middle), max(stop, middle + 1))
            if not any(_absent_chunks(array, there)):
                return bool((array[tuple(there)] != (array.fill_value or 0)).any())
        return True

    @cached_property
    def _white(self) -> float:
        level = self.levels[-1]
        width, height = self._tile_size_px(level)
        places = list(np.ndindex(-(-level.width_px // width), -(-level.height_px // height)))
        return color.white_of_tiles(places, lambda column, row: self._samples(level, column, row))
