"""OME-Zarr 0.4 and 0.5, as one image or as the series that bioformats2raw writes."""

import math
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from mitostroma.errors import InputError
from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import color, limits
from mitostroma.slides.source import PHOTOGRAPH_NAME, Level, Patch, Scenes, Source, StatedScale
from mitostroma.slides.tiff_scale import UM_PER_UNIT
from mitostroma.slides.tiles import CACHE_BYTES, DamagedTile, TileCache, assemble

# Of format 2, whose header may name any codec; one of them, pickle, would run the file as a program.
_CODECS = {"blosc", "bz2", "delta", "gzip", "lz4", "lzma", "shuffle", "zlib", "zstd"}
_LEAST_TILE_PX = 256


def open_zarr(path: Path, resources: ExitStack) -> Scenes:
    root = zarr.open_group(path, mode="r", use_consolidated=False)
    groups = [root]
    if "multiscales" not in _described(root):
        numbers = sorted((child.name for child in path.iterdir() if child.name.isdecimal()), key=int)
        groups = [zarr.open_group(path / number, mode="r", use_consolidated=False) for number in numbers]
    cache = TileCache(4 * CACHE_BYTES)  # chunks are far larger than a scanner's tiles
    resources.callback(cache.clear)
    scenes = [
        _planes(path, group, cache)
        for group in groups
        for image in _described(group).get("multiscales", [])[:1]
        if not PHOTOGRAPH_NAME.fullmatch(image.get("name") or "")
    ]
    if not scenes:
        raise InputError(
            f"{path}: the folder holds no OME-Zarr image, or a plate of them. Copy it again with its hidden "
            "files, or name one image's folder."
        )
    return [planes for planes in scenes if planes[0].scale] or scenes  # a photograph has no scale


def _described(group: zarr.Group) -> dict[str, Any]:
    attributes: dict[str, Any] = dict(group.attrs)
    return attributes.get("ome", attributes)


def _planes(path: Path, group: zarr.Group, cache: TileCache) -> list[Source]:
    described = _described(group)
    image = described["multiscales"][0]
    arrays: list[Any] = [group[dataset["path"]] for dataset in image["datasets"]]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
    kinds = "".join("c" if axis.get("type") == "channel" else axis["name"].lower()[0] for axis in axes)
    sizes = dict(zip(kinds, arrays[0].shape, strict=True))
    limits.check_channels(path, sizes.get("c", 1))
    others = [size for kind, size in sizes.items() if kind not in "cyx"]
    limits.check_planes(path, math.prod(others))
    for array in arrays:
        chunk = dict(zip(kinds, array.chunks, strict=True))
        rows = math.prod(size for kind, size in chunk.items() if kind not in "cx")
        limits.check_untiled_pixels(path, chunk["x"], rows, bytes_per_sample=array.dtype.itemsize)
        if array.metadata.zarr_format == 2:
            named = {codec.codec_id for codec in (*array.filters, *array.compressors)}
            if unknown := named - _CODECS:
                raise InputError(f"{path}: its codec {min(unknown)} is not supported. Export it with Blosc.")

    steps = [_scale_of(dataset, len(axes)) * _scale_of(image, len(axes)) for dataset in image["datasets"]]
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
    scale = StatedScale(mpp_x, mpp_y, is_generic=True) if mpp_x else None
    return [ZarrSource(arrays, kinds, place, levels, scale, order, cache) for place in np.ndindex(*others)]


def _scale_of(entry: dict[str, Any], axis_count: int) -> NDArray[np.float64]:
    steps = [each["scale"] for each in entry.get("coordinateTransformations", []) if "scale" in each]
    return np.prod([np.ones(axis_count), *steps], axis=0)


class ZarrSource(Source):
    """The plane at `place` on the axes other than channel, y and x."""

    format = "ome-zarr"

    def __init__(
        self,
        arrays: list[Any],
        kinds: str,
        place: tuple[int, ...],
        levels: list[Level],
        scale: StatedScale | None,
        rgb_order: list[int] | None,
        cache: TileCache,
    ) -> None:
        self.levels, self.scale = levels, scale
        self._arrays, self._kinds, self._rgb_order, self._cache = arrays, kinds, rgb_order, cache
        self._place = dict(zip((kind for kind in kinds if kind not in "cyx"), place, strict=True))

    def read(self, level: Level, box: PixelBox) -> Patch:
        def decode(column: int, row: int) -> Rgb:
            samples = self._samples(level, column, row)
            values = color.to_bytes(samples, 255 if samples.dtype == np.uint8 else self._white)
            return color.on_glass(np.ascontiguousarray(values[..., self._rgb_order or slice(None)]))

        def tile_at(column: int, row: int) -> Rgb:
            return self._cache.get((self, level.index, column, row), lambda: decode(column, row))

        return assemble(box, self._tile_size_px(level), tile_at)

    def _tile_size_px(self, level: Level) -> tuple[int, int]:
        width, height = (self._arrays[level.index].chunks[self._kinds.index(kind)] for kind in "xy")
        return width * -(-_LEAST_TILE_PX // width), height * -(-_LEAST_TILE_PX // height)

    def _samples(self, level: Level, column: int, row: int) -> NDArray:
        width, height = self._tile_size_px(level)
        rows, columns = PixelBox(column * width, row * height, width, height).slices
        wanted = {"c": slice(None), "y": rows, "x": columns, **self._place}
        try:
            samples = self._arrays[level.index][tuple(wanted[kind] for kind in self._kinds)]
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise DamagedTile(error) from error
        kept = [kind for kind in self._kinds if kind in "cyx"]
        return np.atleast_3d(samples.transpose([kept.index(kind) for kind in "yxc" if kind in kept]))

    @cached_property
    def _white(self) -> float:
        level = self.levels[-1]
        width, height = self._tile_size_px(level)
        places = list(np.ndindex(-(-level.width_px // width), -(-level.height_px // height)))
        return color.white_of_tiles(places, lambda column, row: self._samples(level, column, row))
