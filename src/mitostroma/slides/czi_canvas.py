"""Zeiss files that OpenSlide refuses, such as those in JPEG XR or with a z axis, through Zeiss's library."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from mitostroma.geometry import PixelBox, Rgb
from mitostroma.slides import limits
from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.pyramid import GLASS
from mitostroma.slides.tiles import DamagedTile

_CACHE_BYTES = 256 << 20  # a scanner's blocks are some 2,000 px a side, and each serves many tiles


def open_planes(path: Path, resources: ExitStack) -> list["CziCanvas"]:
    try:
        from pylibCZIrw import czi
    except ImportError as error:
        raise Unsuitable(
            'this kind of CZI file needs the extra mitostroma[czi]. In a clone, run: pip install ".[czi]"'
        ) from error
    cache = czi.CacheOptions(max_memory_usage=_CACHE_BYTES)
    reader = resources.enter_context(czi.open_czi(str(path), cache_options=cache))
    if list(reader.pixel_types.values()) != ["Bgr24"]:
        raise Unsuitable("its pixels are not 8-bit RGB. Export a brightfield scan from ZEN as OME-TIFF.")
    downsamples = {1}

    def note_level(_: int, block: Any) -> bool:
        downsamples.add(max(round(1 / block.get_zoom()), 1))
        return True

    reader.enumerate_subblocks(note_level)
    # Small blocks at a scene's edge round their scale, which is no level of its own.
    step = min(downsamples - {1}, default=2)
    stored = [step**power for power in range(16) if step**power in downsamples]
    planes = range(*reader.total_bounding_box["Z"])
    limits.check_planes(len(planes))
    return [CziCanvas(reader, plane, stored) for plane in planes]


class CziCanvas:
    """One focal plane of all scenes, described as OpenSlide describes the CZI files that it reads."""

    def __init__(self, reader: Any, plane: int, downsamples: list[int]) -> None:
        self._reader, self._plane = reader, plane
        self._box = box = PixelBox(*reader.total_bounding_rectangle_no_pyramid)
        self.levels = [(float(by), (max(box.width // by, 1), max(box.height // by, 1))) for by in downsamples]
        self.properties = {"openslide.vendor": "zeiss"}
        for at, (_, scene) in enumerate(sorted(reader.scenes_bounding_rectangle_no_pyramid.items())):
            region = asdict(PixelBox(*scene).relative_to(box))
            self.properties |= {f"openslide.region[{at}].{edge}": str(px) for edge, px in region.items()}
        described = ElementTree.fromstring(reader.raw_metadata)
        for axis in "XY":
            if metres := described.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value"):
                self.properties[f"openslide.mpp-{axis.lower()}"] = f"{float(metres) * 1e6:.9g}"

    def read(self, corner_px: tuple[int, int], index: int, size_px: tuple[int, int]) -> Rgb:
        by, (width, height) = round(self.levels[index][0]), size_px
        wanted = self._box.x + corner_px[0], self._box.y + corner_px[1], width * by, height * by
        try:
            bgr = self._reader.read(wanted, {"Z": self._plane}, zoom=1 / by, background_pixel=(1, 1, 1))
        except RuntimeError as error:
            raise DamagedTile from error
        rgb = np.full((height, width, 3), GLASS, np.uint8)  # the library may round the size otherwise
        rgb[: bgr.shape[0], : bgr.shape[1]] = bgr[:height, :width, ::-1]
        return rgb
