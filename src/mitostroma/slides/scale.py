"""Deciding a slide's scale from what its file and its user say. None is ever assumed."""

import math
from dataclasses import dataclass

from mitostroma.slides.limits import Unsuitable

UM_PER_UNIT = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00B5m", "micron", "microns", "micrometer"), 1.0),
    **{"Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25400.0},
    **{"angstrom": 1e-4, "nanometer": 1e-3, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6},
}
FINEST_MPP = 0.05  # a quarter of what light can resolve
COARSEST_MPP = 64.0
_COARSEST_TAG_MPP = 16.0  # a TIFF resolution under about 1,600 dpi is meant for a screen or a printer
_PRINTER_DPI = (400, 450, 500, 600, 720, 800, 1000, 1200, 1440, 1600, 1800, 2000, 2400, 2880, 3000, 3200)
_FILM_SCANNER_DPI = (3600, 4000, 4800, 5760, 6400, 7200, 9600)
_DISAGREEMENT = 0.1
_CONTRADICTION = 1.22  # a factor: scans at one magnification differ by less


@dataclass(frozen=True)
class StatedScale:
    """What a file says about its scale, true or not. 0 means missing."""

    mpp_x: float
    mpp_y: float
    from_resolution_tag: bool = False  # which most programs fill with a size for printing
    is_generic: bool = False  # written by any program, not by the scanner

    @property
    def mpp(self) -> float | None:
        """The scale, if it can be true. Pixels that are not quite square keep their area."""
        if self.fault:
            return None
        return self.mpp_x if self.mpp_x == self.mpp_y else math.sqrt(self.mpp_x * self.mpp_y)

    @property
    def fault(self) -> str | None:
        """Why it cannot be used, if it cannot."""
        if self.mpp_x == 0:
            return "the file gives no scale"
        mpp, dpi = self.mpp_x, UM_PER_UNIT["in"] / self.mpp_x
        coarsest = _COARSEST_TAG_MPP if self.from_resolution_tag else COARSEST_MPP
        is_usual_dpi = any(math.isclose(dpi, each, rel_tol=5e-4) for each in _PRINTER_DPI + _FILM_SCANNER_DPI)
        if is_usual_dpi or mpp > coarsest:
            return f"the file's scale of {mpp:.5g} µm/px ({dpi:.0f} dpi) is a size for printing"
        if not mpp >= FINEST_MPP:
            return f"the file's scale of {mpp:.5g} µm/px is finer than any microscope's"
        if not math.isclose(mpp, self.mpp_y, rel_tol=_DISAGREEMENT):
            return f"the file's scale of {mpp:.5g} by {self.mpp_y:.5g} µm/px is not that of square pixels"
        return None


NO_SCALE = StatedScale(0, 0)
DecidedScale = tuple[float, str, tuple[str, ...]]  # µm/px, its source ("file", "--mpp" or "list"), and notes


def decide_scale(stated: StatedScale, mpp: float | None, override_mpp: float | None) -> DecidedScale:
    """`override_mpp` goes before the file's scale, and `mpp` after it. 0 means missing.

    A scanner's scale is trusted whatever `mpp` says, so that one `mpp` serves a mixed folder.
    """
    from_file = stated.mpp
    if override_mpp:
        differs = from_file is not None and abs(override_mpp / from_file - 1) > _DISAGREEMENT
        note = f"the list's scale of {override_mpp:.5g} µm/px overrides the file's {from_file or 0:.5g}"
        return _checked(override_mpp, "the list's mpp"), "list", (note,) if differs else ()
    if from_file:
        if stated.is_generic and mpp and not 1 / _CONTRADICTION < from_file / mpp < _CONTRADICTION:
            raise Unsuitable(
                f"the file says {from_file:.5g} µm/px and --mpp says {mpp:.5g}. A TIFF or OME scale "
                "can be false, so neither is taken. Give the true one in a list's mpp column."
            )
        is_doubtful = stated.is_generic and from_file == 1 and not mpp
        note = "the file's scale of exactly 1 µm/px may be a placeholder: check it"
        return from_file, "file", (note,) if is_doubtful else ()
    if mpp:
        notes = (f"{stated.fault}, so --mpp was used",) if stated.mpp_x else ()
        return _checked(mpp, "--mpp"), "--mpp", notes
    raise Unsuitable(
        f"{stated.fault}. Give the true one in µm per pixel with --mpp, or in a list's mpp "
        "column (usually about 0.25 at 40x and 0.5 at 20x)."
    )


def _checked(mpp: float, given_as: str) -> float:
    if not FINEST_MPP <= mpp <= COARSEST_MPP:
        raise Unsuitable(
            f"{given_as} of {mpp:g} cannot be a microscope's scale. --mpp and a list's mpp are in µm "
            f"per pixel, from {FINEST_MPP:g} to {COARSEST_MPP:g}."
        )
    return float(mpp)
