"""Where the kinds of TIFF keep their scale."""

import re
from xml.etree.ElementTree import Element

import tifffile

from mitostroma.slides.pyramid import StatedScale

UM_PER_UNIT = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00B5m", "micron", "microns", "micrometer"), 1.0),
    **{"Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25400.0},
    **{"angstrom": 1e-4, "nanometer": 1e-3, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6},
}
_UM_PER_RESOLUTION_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}  # inch, cm, and tifffile's mm and µm
_APERIO_MPP = re.compile(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+(?:[eE]-?\d+)?)")


def stated_scale(page: tifffile.TiffPage, ome_pixels: Element | None) -> StatedScale | None:
    tiff = page.parent
    if ome_pixels is not None and (mpp := _physical_size_um(ome_pixels, "X")):
        return StatedScale(mpp, _physical_size_um(ome_pixels, "Y") or mpp, is_generic=True)
    if match := _APERIO_MPP.search(page.description):
        mpp = float(match[1].replace(",", "."))
        return StatedScale(mpp, mpp)
    if tiff.is_imagej and (unit_um := UM_PER_UNIT.get(str((tiff.imagej_metadata or {}).get("unit")))):
        return _resolution(page, unit_um)
    return _resolution(page, _UM_PER_RESOLUTION_UNIT.get(page.resolutionunit))


def _physical_size_um(pixels: Element, axis: str) -> float:
    """Return 0 if it is missing, is not a number or is not a length."""
    try:
        size = float(pixels.get(f"PhysicalSize{axis}", "0").replace(",", "."))
    except ValueError:
        return 0
    return size * UM_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)


def _resolution(page: tifffile.TiffPage, unit_um: float | None) -> StatedScale | None:
    per_unit_x, per_unit_y = page.resolution
    if not (unit_um and per_unit_x and "XResolution" in page.tags):
        return None
    if "YResolution" not in page.tags or not per_unit_y:
        per_unit_y = per_unit_x
    mpp_x, mpp_y = unit_um / per_unit_x, unit_um / per_unit_y
    return StatedScale(mpp_x, mpp_y, from_resolution_tag=True, is_generic=not page.parent.is_qpi)
