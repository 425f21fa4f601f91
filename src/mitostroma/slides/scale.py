"""Deciding a slide's scale from what its file and its user say. None is ever assumed."""

import math
from dataclasses import dataclass

from mitostroma.slides.limits import Unsuitable
from mitostroma.slides.pyramid import StatedScale

FINEST_MPP = 0.05  # a quarter of what light can resolve
COARSEST_MPP = 64.0
_COARSEST_TAG_MPP = 16.0  # a TIFF resolution under about 1,600 dpi is meant for a screen or a printer
_UM_PER_INCH = 25400
_PRINTER_DPI = (400, 450, 500, 600, 720, 800, 1000, 1200, 1440, 1600, 1800, 2000, 2400, 2880, 3000, 3200)
_FILM_SCANNER_DPI = (3600, 4000, 4800, 5760, 6400, 7200, 9600)
_DISAGREEMENT = 0.1
_CONTRADICTION = 1.22  # a factor: scans at one magnification differ by less


@dataclass(frozen=True)
class DecidedScale:
    mpp: float
    source: str  # "file", "--mpp" or "list"
    notes: tuple[str, ...] = ()


def file_mpp(stated: StatedScale | None) -> float | None:
    """Return the file's scale if it can be true. Pixels that are not quite square keep their area."""
    if stated is None or scale_fault(stated):
        return None
    return stated.mpp_x if stated.mpp_x == stated.mpp_y else math.sqrt(stated.mpp_x * stated.mpp_y)


def scale_fault(stated: StatedScale | None) -> str | None:
    """Say why the file's scale cannot be used, if it cannot."""
    if stated is None or stated.mpp_x == 0:
        return "the file gives no scale"
    mpp, dpi = stated.mpp_x, _UM_PER_INCH / stated.mpp_x
    coarsest = _COARSEST_TAG_MPP if stated.from_resolution_tag else COARSEST_MPP
    is_printer_dpi = any(math.isclose(dpi, usual, rel_tol=5e-4) for usual in _PRINTER_DPI + _FILM_SCANNER_DPI)
    if is_printer_dpi or mpp > coarsest:
        return f"the file's scale of {mpp:.5g} µm/px ({dpi:.0f} dpi) is a size for printing"
    if not mpp >= FINEST_MPP:
        return f"the file's scale of {mpp:.5g} µm/px is finer than any microscope's"
    if not math.isclose(mpp, stated.mpp_y, rel_tol=_DISAGREEMENT):
        return f"the file's scale of {mpp:.5g} by {stated.mpp_y:.5g} µm/px is not that of square pixels"
    return None


def decide_scale(stated: StatedScale | None, mpp: float | None, override_mpp: float | None) -> DecidedScale:
    """`override_mpp` goes before the file's scale, and `mpp` after it. 0 means missing.

    A scanner's scale is trusted whatever `mpp` says, so that one `mpp` serves a mixed folder.
    """
    from_file = file_mpp(stated)
    if override_mpp:
        differs = from_file is not None and abs(override_mpp / from_file - 1) > _DISAGREEMENT
        note = f"the list's scale of {override_mpp:.5g} µm/px overrides the file's {from_file or 0:.5g}"
        return DecidedScale(_checked(override_mpp, "the list's mpp"), "list", (note,) if differs else ())
    if from_file and stated and stated.is_generic:
        if mpp and not 1 / _CONTRADICTION < from_file / mpp < _CONTRADICTION:
            raise Unsuitable(
                f"the file says {from_file:.5g} µm/px and --mpp says {mpp:.5g}. A TIFF or OME scale "
                "can be false, so neither is taken. Give the true one in a list's mpp column."
            )
        if from_file == 1 and not mpp:
            return DecidedScale(
                1.0, "file", ("the file's scale of exactly 1 µm/px may be a placeholder: check it",)
            )
    if from_file:
        return DecidedScale(from_file, "file")
    if mpp:
        is_false = stated is not None and stated.mpp_x != 0
        notes = (f"{scale_fault(stated)}, so --mpp was used",) if is_false else ()
        return DecidedScale(_checked(mpp, "--mpp"), "--mpp", notes)
    raise Unsuitable(
        f"{scale_fault(stated)}. Give the true one in µm per pixel with --mpp, or in a list's mpp "
        "column (usually about 0.25 at 40x and 0.5 at 20x)."
    )


def _checked(mpp: float, given_as: str) -> float:
    if not FINEST_MPP <= mpp <= COARSEST_MPP:
        raise Unsuitable(
            f"{given_as} of {mpp:g} cannot be a microscope's scale. --mpp and a list's mpp are in µm "
            f"per pixel, from {FINEST_MPP:g} to {COARSEST_MPP:g}."
        )
    return float(mpp)
