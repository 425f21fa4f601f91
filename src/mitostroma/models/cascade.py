"""The runner `cascade`: a screener sees every pixel, a verifier its peaks, and a referee the close calls."""

from collections.abc import Callable
from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.special import expit, logit

from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.models.dense import channels_first, find_peaks, mirrored
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import CANDIDATE_FLOOR, Detections, Detector, SlideState, Window
from mitostroma.strict import Strict

SCREEN_FIELD_PX = 48  # what one cell of the screener sees; it pads nothing itself
SCREEN_STRIDE_PX = 8
VERIFY_BATCH = 32
EDGE_PX = 4  # a nucleus cut by the image's edge looks, with its mirror image, like an anaphase
CENTRING_SIDE_PX, CENTRING_LEVELS = 32, 40  # a pixel that is so much darker in red weighs e times as much

Logits = Callable[[NDArray[np.float32]], NDArray[np.float32]]
Probability = Annotated[float, Field(gt=0, lt=1)]


class CascadeParameters(Strict):
    crop_px: Annotated[int, Field(ge=16, le=128, multiple_of=2)]
    screen_floor: Probability  # weaker peaks of the screener are not judged
    centring_px: Annotated[float, Field(ge=0, le=8)] = 0  # see `on_chromatin`
    second_look: Probability  # from this score on, the referee judges a candidate too
    sure: Annotated[float, Field(gt=0, le=1)] = 1  # above this score, it takes no further view
    views: Annotated[int, Field(ge=1, le=8)]  # the referee's: see `judge`
    verifier_views: Annotated[int, Field(ge=1, le=8)] = 1  # they come first, and cost far less
    # Each view in turn cuts so much off every side and enlarges the rest, which suits small figures.
    trims_px: Annotated[tuple[Annotated[int, Field(ge=0, le=7)], ...], Field(min_length=1)] = (0, 3, 6)
    calibration: tuple[PositiveFloat, float] = (1, 0)  # slope and intercept, from mean logit to log odds
    color_blur_px: Annotated[float, Field(ge=0, le=8)] = 0  # see `with_soft_colors`
    least_stains: tuple[float, float] | None = None  # ignored: the survey deepens a faded stain
    keep_from: Probability = CANDIDATE_FLOOR  # weaker candidates are not stored, so no review sees them


def screen(screener: Logits, rgb: Rgb, *, floor: float, centring_px: float = 0) -> Detections:
    rim_px = (SCREEN_FIELD_PX - SCREEN_STRIDE_PX) // 2
    padded = mirrored(rgb, before_px=rim_px, after_px=rim_px, multiple_px=SCREEN_STRIDE_PX)
    heat = expit(screener(channels_first(padded[None]))[0, 0])
    peaks = find_peaks(heat, stride_px=SCREEN_STRIDE_PX, floor=floor)
    return Detections(on_chromatin(rgb, peaks.points_px, centring_px), peaks.scores)


def cut_crops(rgb: Rgb, points_px: Points, crop_px: int) -> NDArray[np.uint8]:
    """The image may also be a single channel."""
    padded = mirrored(rgb, before_px=crop_px // 2, after_px=crop_px // 2 + SCREEN_STRIDE_PX * 2)
    corners = np.rint(points_px).astype(int).clip(0)
    crops = [padded[y : y + crop_px, x : x + crop_px] for x, y in corners]
    return np.array(crops, np.uint8).reshape(-1, crop_px, crop_px, *rgb.shape[2:])


def on_chromatin(rgb: Rgb, points_px: Points, sigma_px: float) -> Points:
    """Move points to the dark mass near them, so that no verdict depends on the screener's coarse grid."""
    offsets_px = np.arange(CENTRING_SIDE_PX) - (CENTRING_SIDE_PX - 1) / 2
    all_red = np.asarray(cv2.extractChannel(rgb, 0), np.uint8)
    for _ in range(2 if sigma_px else 0):
        red = cut_crops(all_red, points_px, CENTRING_SIDE_PX)
        weights = np.exp(red / -CENTRING_LEVELS - np.add.outer(*[(offsets_px / sigma_px) ** 2 / 2] * 2))
        moments = np.stack([weights.sum(axis=1), weights.sum(axis=2)], axis=1) @ offsets_px
        steps_px = moments / weights.sum(axis=(1, 2))[:, None]
        points_px = (np.rint(points_px) + steps_px).clip(0, rgb.shape[1::-1])
    return points_px


def with_soft_colors(crops: NDArray[np.uint8], sigma_px: float) -> NDArray[np.uint8]:
    """Blur the colors and keep the brightness sharp, as JPEG does, so that a verdict hardly depends on it."""
    soft = crops.copy()
    for crop in soft if sigma_px else ():
        planes = cv2.cvtColor(crop, cv2.COLOR_RGB2YCrCb)
        planes[..., 1:] = cv2.GaussianBlur(planes[..., 1:], (0, 0), sigma_px)
        cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB, dst=crop)
    return soft


def judge(
    verifier: Logits, crops: NDArray[np.uint8], *, view: int = 0, trim_px: int = 0
) -> NDArray[np.float32]:
    """Return a logit per crop. Each view is another of the square's symmetries."""
    if trim_px:
        trimmed, size = crops[:, trim_px:-trim_px, trim_px:-trim_px], crops.shape[1:3]
        enlarged = [cv2.resize(crop, size, interpolation=cv2.INTER_CUBIC) for crop in trimmed]
        crops = np.array(enlarged, np.uint8).reshape(crops.shape)
    turned = np.rot90(crops[:, ::-1] if (view + view // 4) % 2 else crops, (0, 1, 2, 3)[view % 4], (1, 2))
    starts = range(0, len(crops), VERIFY_BATCH)
    logits = [verifier(channels_first(turned[start : start + VERIFY_BATCH])).ravel() for start in starts]
    return np.concatenate([np.zeros(0, np.float32), *logits])


class CascadeDetector(Detector):
    def __init__(self, model: Model, device: Device) -> None:
        self._parameters = model.parameters(CascadeParameters)
        self._screener = model.graph("screener", device)
        self._verifier = model.graph("verifier", device)
        self._referee = model.graph("referee", device)

    def detect(self, window: Window, state: SlideState) -> Detections:
        parameters, rgb = self._parameters, window.rgb
        found = screen(self._screener, rgb, floor=parameters.screen_floor, centring_px=parameters.centring_px)
        whole = PixelBox(0, 0, *rgb.shape[1::-1]).grown(-EDGE_PX)
        points_px = found.points_px[window.core.contains(found.points_px) & whole.contains(found.points_px)]
        scores = self.score(
            with_soft_colors(cut_crops(rgb, points_px, parameters.crop_px), parameters.color_blur_px)
        )
        kept = scores >= parameters.keep_from
        return Detections(points_px[kept], scores[kept])

    def score(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        """While a call stays close, average the verifier's views, and then that mean with the referee's."""
        parameters, logits = self._parameters, judge(self._verifier, crops)
        # One poor view must not lose a mitosis, so the verifier's cheap ones go on to half that score.
        for network, views, least in (
            (self._verifier, range(1, parameters.verifier_views), parameters.second_look / 2),
            (self._referee, range(parameters.views), parameters.second_look),
        ):
            for count, view in enumerate(views, 2):
                close = (logits >= logit(least)) & (logits <= logit(parameters.sure))
                trim_px = parameters.trims_px[view % len(parameters.trims_px)]
                seen = judge(network, crops[close], view=view, trim_px=trim_px)
                logits[close] += (seen - logits[close]) / count
        slope, intercept = parameters.calibration
        return np.asarray(expit(slope * logits + intercept), np.float32)
