"""What only a close look tells: how strong the hematoxylin is, how sharp the scan, and whether it is H&E."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Rgb
from mitostroma.slides import GLASS
from mitostroma.survey.facts import Facts
from mitostroma.survey.filters import absorbance, shrunk
from mitostroma.survey.quality import SIGMAS_PX

CONDITION_MPP, CLOSE_UPS = 0.5, 24  # The slide is judged at the detector's scale, in this many squares.
RICH = 75  # This percentile of the squares stands for the slide, since some hold only stroma or fat.
_NUCLEI = 99.5  # This percentile of a square's absorbance of red is that of its darkest nuclei.
_LEAST_SIDE_PX = 32  # A narrower square may hold no nucleus, and is passed over.
_LEAST_CONTRAST = 0.1  # Coarse detail counts as at least this many levels, so that blank glass is not sharp.

# Amounts of color are absorbances, measured from the palest pixels that there are.
_PALEST, _DARKEST_WHITE = 0.5, 0.4  # The palest are at this percentile, and absorb no more than this.
_STAINED = 0.08  # A pixel is tissue if it absorbs this much red or green.
_LEAST_AREA_PX = 2 * 256**2  # Less than these 0.03 mm² may be all blood, and is not judged.
_LEAST_STAINED_PX, _LEAST_IN_SQUARE_PX = 1000, 200  # Nor is a slide or a square with fewer pixels of tissue.
_DARKEST = 97  # The pixels above this percentile of green are the nuclei, or the chromogen.
_TRACE = 0.01  # No amount counts as less than this, so that ratios stay finite.

# Eosin tints even the palest tissue. A red chromogen leaves that blue, and makes the darkest parts red.
# Pinkness is green over red, and is 1.1 or less for hematoxylin alone.
_PALE, _LEAST_PALE = 0.35, 0.05  # Pale tissue absorbs less green than this, and must have this share.
_RED, _RED_PINKNESS, _LEAST_RED = 0.45, 1.4, 0.02  # Red tissue exceeds the first two, and needs this share.
_NO_EOSIN = {15: 1.15, 50: 1.7}  # Without eosin, these percentiles of pale tissue are less pink than this.
_WARM = 0.5  # A red is warm if its blue is this share of its green. Eosin under a bluish camera is not.
_PINKER_BY, _PINKER_TIMES = 0.2, 3.2  # The darkest parts outdo the pale by so much if warm, or so many times.
# A brick-red chromogen such as AEC absorbs more than this share of its green in blue, and so does blood.
_BRICK, _BRICK_PINKNESS, _BRICK_GREEN = 0.75, 1.5, 0.2  # It also exceeds this pinkness and this green.
_LEAST_BRICK, _BRICK_OVER_EOSIN = 0.1, 3  # It needs this share, and so many times that of eosin.
_EOSIN_BLUE, _EOSIN_PINKNESS = 0.7, 1.3  # Eosin has less blue than this, and is pinker than this.

_SPOT_SIGMAS_PX = 1.5, 5  # At 1 µm/px, nuclei are the detail between these two blurs.
_SPOTS, _AROUND = 98, 60  # They lie above the first percentile, and what surrounds them below the second.
_SWAPPED = -0.15  # Both signs of order add up to less than this. Real fields of nine labs have 0 to 2.5.
_FADED = 0.35  # With less hematoxylin than this, the signs are weak in the right order too.
_BLUEST_SWAPPED = 0.4  # Nuclei bluer than this were never the red ones of a real slide.


def condition(close_ups: Sequence[Rgb]) -> Facts:
    """Judge squares of tissue at CONDITION_MPP. Those richest in nuclei count, since mitoses are there.

    `sharpness` is the contrast of detail at 0.4 to 0.8 µm over that at 0.8 to 1.6 µm.
    """
    patches = [patch for patch in close_ups if min(patch.shape[:2]) >= _LEAST_SIDE_PX]
    if not patches:
        return Facts()
    darkness = [
        np.percentile(absorbance(each[::2, ::2])[..., 0], _NUCLEI, method="higher") for each in patches
    ]
    richest = [patches[at] for at in np.argsort(darkness)[len(patches) // 2 :]]
    hematoxylin = round(float(np.percentile(darkness, RICH)), 3)
    return Facts(
        hematoxylin=hematoxylin,
        sharpness=round(float(np.median([_sharpness(patch) for patch in richest])), 3),
        not_he=_why_only_like_he(patches, hematoxylin),
    )


def _sharpness(rgb: Rgb) -> float:
    green = rgb[..., 1].astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), sigma) for sigma in SIGMAS_PX)
    return float((fine - middle).std() / max((middle - coarse).std(), _LEAST_CONTRAST))


def _why_only_like_he(close_ups: Sequence[Rgb], hematoxylin: float) -> str | None:
    """Swapped channels and red immunostains have the hues of H&E, but in the wrong places."""
    if sum(patch[..., 0].size for patch in close_ups) < _LEAST_AREA_PX:
        return None
    pixels = np.concatenate([shrunk(patch, 4).reshape(-1, 1, 3) for patch in close_ups])  # at 2 µm/px
    stained = _stained(absorbance(pixels)[pixels.min(axis=2) < GLASS])
    if len(stained) < _LEAST_STAINED_PX:
        return None
    darkest = stained[stained[:, 1] >= np.percentile(stained[:, 1], _DARKEST)]
    if _has_red_chromogen(stained, darkest):
        return "it is red in places and has no eosin between them, like an immunostain with a red chromogen"
    if hematoxylin < _FADED or _blueness(darkest) >= _BLUEST_SWAPPED:
        return None
    spread, spots = np.transpose([_signs_of_order(patch) for patch in close_ups])
    if np.median(spread + spots) < _SWAPPED and np.median(spots) <= -_SWAPPED:
        return "its nuclei are redder than what surrounds them, as if its red and blue channels were swapped"
    return None


def _has_red_chromogen(stained: NDArray, darkest: NDArray) -> bool:
    red, green, blue = stained.T
    pinkness = green / red.clip(_TRACE)
    is_pale, is_red = green < _PALE, (pinkness > _RED_PINKNESS) & (green > _RED)
    if np.percentile(pinkness[is_pale] if is_pale.any() else pinkness, min(_NO_EOSIN)) > _EOSIN_PINKNESS:
        return False  # eosin throughout, however warm this lab's is
    is_brick = (blue > _BRICK * green) & (pinkness > _BRICK_PINKNESS) & (green > _BRICK_GREEN)
    is_eosin = (blue < _EOSIN_BLUE * green) & (pinkness > _EOSIN_PINKNESS)
    if is_brick.mean() > max(_LEAST_BRICK, _BRICK_OVER_EOSIN * is_eosin.mean()):
        return True
    if is_pale.mean() < _LEAST_PALE or is_red.mean() < _LEAST_RED:
        return False
    if any(np.percentile(pinkness[is_pale], at) >= most for at, most in _NO_EOSIN.items()):
        return False
    usual, dark = np.median(pinkness[is_pale]), darkest[:, 1].mean() / max(darkest[:, 0].mean(), _TRACE)
    is_warm = blue[is_red].mean() > _WARM * green[is_red].mean()
    return bool(dark > (usual + _PINKER_BY if is_warm else usual * _PINKER_TIMES))


def _signs_of_order(rgb: Rgb) -> tuple[float, float]:
    """Return two measures that are positive in H&E, and as negative once red and blue are swapped.

    Hematoxylin and eosin differ more in red than in blue, and small dark spots are the bluer.
    """
    amounts = absorbance(shrunk(rgb, 2))
    spots = np.subtract(*(cv2.GaussianBlur(amounts, (0, 0), px) for px in _SPOT_SIGMAS_PX)).reshape(-1, 3)
    pixels = _stained(amounts.reshape(-1, 3))
    if len(pixels) < _LEAST_IN_SQUARE_PX or pixels[:, 1].std() < _TRACE:
        return 0, 0
    covariance = np.cov(pixels.T)
    red, _, blue = np.diag(covariance) - covariance[1] ** 2 / covariance[1, 1] + 1e-6  # apart from green
    nuclei = spots[spots[:, 1] >= np.percentile(spots[:, 1], _SPOTS)]
    around = pixels[pixels[:, 1] <= np.percentile(pixels[:, 1], _AROUND)]
    return float(np.log(red / blue) / 2), 2 * (_blueness(nuclei) - _blueness(around))


def _stained(amounts: NDArray) -> NDArray:
    if not len(amounts):
        return amounts
    own = amounts - np.percentile(amounts[::3], _PALEST, axis=0).clip(None, _DARKEST_WHITE)
    return own[np.maximum(own[:, 0], own[:, 1]) > _STAINED]


def _blueness(amounts: NDArray) -> float:
    red, green, blue = amounts.mean(axis=0)
    return float((red - blue) / max(green, _TRACE))
