"""The runner `unet`: the peaks of a mitosis map are the candidates, each outlined at half its height."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit

from mitostroma.engine.merge import merge_figures
from mitostroma.errors import ModelError
from mitostroma.geometry import PixelBox, Points, Rgb
from mitostroma.models.cascade import Logits
from mitostroma.models.dense import channels_first, find_peaks, mirrored
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import CANDIDATE_FLOOR, Detections, Detector, SlideState, Window
from mitostroma.papers.jimenez.candidates import blue_ratio
from mitostroma.papers.jimenez.color import ColorStatistics, Normalizing
from mitostroma.strict import Strict

SIZE_MULTIPLE_PX = 16  # four poolings
SCORE_BLUR_UM = 1.0  # a score is a mean over about this radius, so that a speck cannot outscore a mitosis
MITOSIS_RADIUS_UM = 9.0  # half the paper's largest mitosis


class UNetParameters(Strict):
    color_target: ColorStatistics
    blue_ratio: bool  # whether the graph takes it as a fourth channel
    score_blur_um: float = Field(SCORE_BLUR_UM, gt=0, le=MITOSIS_RADIUS_UM)
    edge_um: float = Field(0, ge=0, le=MITOSIS_RADIUS_UM)  # no candidate is this near the image's edge


def unet_input(images: NDArray[np.uint8], *, with_blue_ratio: bool) -> NDArray[np.float32]:
    """Turn (count, rows, columns, 3) into the graph's input, with every channel in 0–255."""
    batch = channels_first(images)
    if not with_blue_ratio:
        return batch
    return np.concatenate([batch, blue_ratio(images).clip(max=255)[:, None]], axis=1)


def mitosis_map(logits: Logits, rgb: Rgb, *, with_blue_ratio: bool) -> NDArray[np.float32]:
    padded = mirrored(rgb, multiple_px=SIZE_MULTIPLE_PX)
    maps = logits(unet_input(padded[None], with_blue_ratio=with_blue_ratio))
    return np.asarray(expit(maps[0, 0, : rgb.shape[0], : rgb.shape[1]]))


def find_mitoses(heat: NDArray[np.float32], *, mpp: float, blur_um: float = SCORE_BLUR_UM) -> Detections:
    """Return each candidate in a map of probabilities, at the centre of its outline."""
    smooth = np.asarray(cv2.GaussianBlur(heat, (0, 0), blur_um / mpp), np.float32)
    peaks = find_peaks(smooth, stride_px=1, floor=CANDIDATE_FLOOR)
    # The outline of a lesser peak of the same mitosis would take in the greater one.
    kept = merge_figures(peaks.points_px * mpp, peaks.scores, MITOSIS_RADIUS_UM * 2 / 3)
    outlines_px = [_outline(heat, peak_px, MITOSIS_RADIUS_UM / mpp) for peak_px in peaks.points_px[kept]]
    moments = [cv2.moments(outline.astype(np.float32)) for outline in outlines_px]
    centres_px = np.reshape([(m["m10"] / m["m00"], m["m01"] / m["m00"]) for m in moments], (-1, 2))
    return Detections(centres_px, peaks.scores[kept], outlines_px)


def around(point_px: Points, radius_px: float, image: NDArray[Any]) -> tuple[PixelBox, NDArray[np.float64]]:
    """Return the part of an image around a point, and how many pixels from the point each of its own lies."""
    box = PixelBox(int(point_px[0]), int(point_px[1]), 1, 1).grown(round(radius_px))
    box = box.intersection(PixelBox(0, 0, *image.shape[1::-1]))
    y, x = np.ogrid[box.slices]
    return box, np.hypot(x + 0.5 - point_px[0], y + 0.5 - point_px[1])


def _outline(heat: NDArray[np.float32], peak_px: Points, radius_px: float) -> Points:
    """Trace the region around a peak where the map is at least half as high."""
    box, distance_px = around(peak_px, radius_px, heat)
    values = heat[box.slices]
    top = np.where(distance_px <= radius_px / 4, values, -1).argmax()
    is_high = (values >= values.flat[top] / 2) & (distance_px <= radius_px)
    regions = cv2.connectedComponents(is_high.astype(np.uint8), connectivity=4)[1]
    # At twice the size even a single pixel has an outline with an area, and no outline touches itself.
    doubled = (regions == regions.flat[top]).astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    (contour,), _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray((contour[:, 0] + 0.5) / 2 + (box.x, box.y))


class UNetDetector(Normalizing, Detector):
    def __init__(self, model: Model, device: Device) -> None:
        self._parameters = model.parameters(UNetParameters)
        super().__init__(self._parameters.color_target)
        self._graph = model.graph("model", device)
        self._mpp = model.card.mpp

    def detect(self, window: Window, state: SlideState) -> Detections:
        card, rgb = self._parameters, self.normalized(window.rgb, state)
        probabilities = mitosis_map(self._logits, rgb, with_blue_ratio=card.blue_ratio)
        found = find_mitoses(probabilities, mpp=self._mpp, blur_um=card.score_blur_um)
        whole = PixelBox(0, 0, *rgb.shape[1::-1]).grown(-round(card.edge_um / self._mpp))
        inside = np.flatnonzero(window.core.contains(found.points_px) & whole.contains(found.points_px))
        outlines_px = found.outlines_px or []
        return Detections(found.points_px[inside], found.scores[inside], [outlines_px[i] for i in inside])

    def _logits(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        if (logits := self._graph(batch)).shape != (1, 2, *batch.shape[2:]):
            raise ModelError(
                f"{self._graph.name} returned shape {logits.shape}, but the runner unet needs two maps of "
                "the image's size. Correct the card or the graph."
            )
        return logits
