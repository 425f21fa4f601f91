"""Images that have the hues of H&E, but in the wrong places: swapped channels and red immunostains."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb
from mitostroma.slides import GLASS
from mitostroma.survey.light import USUAL_WHITE

ABSORBANCE = -np.log(np.arange(256, dtype=np.float32).clip(1) / USUAL_WHITE)

_LEAST_PX = 2 * 256**2  # at 0.5 µm/px; less tissue than this may be all blood
_SWAPPED = -0.15  # real fields from nine labs lie between about 0 and 2.5
_FADED = 0.35
_PINK_THROUGHOUT = 1.3  # the palest tissue of a red immunostain has about 1.1
_BLUEST_SWAPPED = 0.4  # nuclei bluer than this were never the red ones of a real slide


def why_only_like_he(close_ups: Sequence[Rgb], hematoxylin: float) -> str | None:
    """Judge squares of tissue at 0.5 µm/px."""
    if sum(patch[..., 0].size for patch in close_ups) < _LEAST_PX:
        return None
    pixels = np.concatenate([_shrunk(patch, 4).reshape(-1, 3) for patch in close_ups])
    stained = _stained(ABSORBANCE[pixels[pixels.min(axis=1) < GLASS]])
    if len(stained) < 1000:
        return None
    darkest = stained[stained[:, 1] >= np.percentile(stained[:, 1], 97)]
    if _has_red_chromogen(stained, darkest):
        return "it is red in places and has no eosin between them, like an immunostain with a red chromogen"
    spread, spots = np.transpose([_signs_of_order(patch) for patch in close_ups[:12]])
    if hematoxylin < _FADED or np.median(spots) > -_SWAPPED:
        return None  # with hardly any hematoxylin, red spreads little in the right order too
    if _blueness(darkest) < _BLUEST_SWAPPED and np.median(spread + spots) < _SWAPPED:
        return "its nuclei are redder than what surrounds them, as if its red and blue channels were swapped"
    return None


def _has_red_chromogen(stained: NDArray, darkest: NDArray) -> bool:
    """Eosin tints even the palest tissue. A chromogen leaves that blue, and makes the darkest parts red."""
    red, green, blue = stained.T
    pinkness = green / red.clip(0.01)  # 1.1 or less for hematoxylin alone
    is_pale, is_red = green < 0.35, (pinkness > 1.4) & (green > 0.45)
    bluer, usual = np.percentile(pinkness[is_pale] if is_pale.any() else pinkness, [15, 50])
    if bluer > _PINK_THROUGHOUT:  # eosin, however warm this lab's is
        return False
    is_brick = (blue > 0.75 * green) & (pinkness > 1.5) & (green > 0.2)  # AEC; blood has eosin beside it
    if is_brick.mean() > 0.1 and is_brick.mean() > 3 * ((blue < 0.7 * green) & (pinkness > 1.3)).mean():
        return True
    if is_pale.mean() < 0.05 or is_red.mean() < 0.02:
        return False
    dark = darkest[:, 1].mean() / max(darkest[:, 0].mean(), 0.01)
    is_warm = (
        blue[is_red].mean() > 0.5 * green[is_red].mean()
    )  # a camera that blues the stroma blues eosin too
    return bool(bluer < 1.15 and usual < 1.7 and dark > (usual + 0.2 if is_warm else 3.2 * usual))


def _signs_of_order(rgb: Rgb) -> tuple[float, float]:
    """Return two measures that are positive in H&E, and as negative once red and blue are swapped.

    Hematoxylin and eosin differ more in red than in blue, and small dark spots are the bluer.
    """
    absorbance = ABSORBANCE[_shrunk(rgb, 2)]
    spots = (cv2.GaussianBlur(absorbance, (0, 0), 1.5) - cv2.GaussianBlur(absorbance, (0, 0), 5)).reshape(
        -1, 3
    )
    pixels = _stained(absorbance.reshape(-1, 3))
    if len(pixels) < 200 or pixels[:, 1].std() < 0.01:
        return 0, 0
    covariance = np.cov(pixels.T)
    red, _, blue = np.diag(covariance) - covariance[1] ** 2 / covariance[1, 1] + 1e-6  # apart from green
    nuclei = spots[spots[:, 1] >= np.percentile(spots[:, 1], 98)]
    around = pixels[pixels[:, 1] <= np.percentile(pixels[:, 1], 60)]
    return float(np.log(red / blue) / 2), 2 * (_blueness(nuclei) - _blueness(around))


def _stained(absorbances: NDArray) -> NDArray:
    """Return the pixels of tissue, measured from the palest there are."""
    if not len(absorbances):
        return absorbances
    own = absorbances - np.percentile(absorbances[::3], 0.5, axis=0).clip(None, 0.4)
    return own[np.maximum(own[:, 0], own[:, 1]) > 0.08]


def _blueness(absorbances: NDArray) -> float:
    red, green, blue = absorbances.mean(axis=0)
    return float((red - blue) / max(green, 0.01))


def _shrunk(rgb: Rgb, by: int) -> Rgb:
    return np.asarray(cv2.resize(rgb, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA), np.uint8)
