"""Making an image look as if another lab had stained and scanned it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mitostroma.datasets.sample import Sample
from mitostroma.geometry import Rgb
from mitostroma.survey.fading import STAINS, UNMIX

LOG_DENSITY = np.log(-np.log((np.arange(256) + 0.5) / 256))
GREY = np.full((3, 3), 1 / 3)
AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)
GLASS_ABOVE = 215  # in the green channel, which both stains absorb

Tone = NDArray[np.float64]  # (2, 3): log density per channel of the median and of the darkest tissue


class Tones:
    """How each case is stained.

    Classes and labs go together in real training sets (one lab gives the fat, another the mitoses), so
    images trade tones at random, or a network learns the lab's color instead of the class.
    """

    def __init__(self) -> None:
        self._sums: dict[str, dict[str, tuple[Tone, int]]] = {}  # by cohort and case, with their pixel counts

    def learn(self, sample: Sample, rgb: Rgb) -> None:
        step = max(min(rgb.shape[:2]) // 48, 1)
        pixels = rgb[::step, ::step].reshape(-1, 3)
        tissue = pixels[(pixels[:, 1] < GLASS_ABOVE) & pixels.any(axis=1)]
        if len(tissue) < len(pixels) / 4:
            return
        tone = LOG_DENSITY[np.percentile(tissue, (50, 3), axis=0).astype(int)]
        cases = self._sums.setdefault(sample.cohort, {})
        total, count = cases.get(sample.case, (0, 0))
        cases[sample.case] = total + len(tissue) * tone, count + len(tissue)

    def densities(self, sample: Sample, random: np.random.Generator) -> NDArray[np.float32]:
        """Return a (256, 3) table from the sample's bytes to densities, part of the way to another case's."""
        table = np.repeat(LOG_DENSITY[:, None], 3, axis=1)
        if (own_sum := self._sums.get(sample.cohort, {}).get(sample.case)) and random.random() < 0.6:
            cohort = list(self._sums.values())[random.integers(len(self._sums))]
            other_sum = list(cohort.values())[random.integers(len(cohort))]
            own, other = (total / count for total, count in (own_sum, other_sum))
            other = own + min(random.uniform(0.3, 1.3), 1) * (other - own)
            contrast = ((other[1] - other[0]) / (own[1] - own[0] + 1e-3)).clip(0.6, 1.6)
            table = other[0] + contrast * (table - own[0])
        return np.exp(table).astype(np.float32)


def restain(
    rgb: Rgb,
    densities: NDArray[np.float32],
    random: np.random.Generator,
    strength: float,
    *,
    hematoxylin: float = 1,
) -> Rgb:
    """Vary the amount and color of each stain, the white point, the hue and the saturation."""
    strength *= random.uniform(0.2, 1.1)
    noise = strength * random.standard_normal(21)
    amounts = np.exp(0.17 * noise[:3] + 0.15 * noise[3]) * (hematoxylin, 1, 1)
    mixing = ((STAINS + 0.04 * noise[4:13].reshape(3, 3)) * amounts) @ UNMIX
    white = 0.012 * noise[13:16] + 0.025 * noise[16]
    density = cv2.LUT(rgb, densities[None] ** np.float32(np.exp(0.1 * noise[17])))
    light = cv2.exp(cv2.transform(density, -np.column_stack([mixing, white])))
    turn, saturation = 0.16 * noise[18], np.exp(0.2 * noise[19] - 0.05 * strength)
    tint = GREY + saturation * (np.cos(turn) * (np.eye(3) - GREY) + np.sin(turn) * AROUND_GREY)
    return np.asarray(cv2.transform(light, 256 * tint).clip(0, 255), np.uint8)


def rescan(rgb: Rgb, random: np.random.Generator, *, max_blur_px: float) -> Rgb:
    """Vary focus, sharpening, sensor noise and compression."""
    focus, amount, grain, compression, quality = random.random(5)
    image: cv2.typing.MatLike = rgb
    if focus < 0.35:
        image = cv2.GaussianBlur(image, (0, 0), 0.3 + amount * (max_blur_px - 0.3))
    elif focus < 0.55:
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1), -amount, 0)
    if grain < 0.15:
        speckle = random.standard_normal(rgb.shape, np.float32) * np.float32(40 * grain)
        image = (image + speckle).clip(0, 255).astype(np.uint8)
    if compression < 0.3:
        coded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(28 + 65 * quality)])[1]
        return np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR_RGB), np.uint8)
    return np.asarray(image, np.uint8)
