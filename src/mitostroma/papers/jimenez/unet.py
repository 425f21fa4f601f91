"""The runner `unet`: the peaks of a mitosis map are the figures, each outlined at half its height."""

from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit

from mitostroma.engine.merge import merge_figures
from mitostroma.errors import ModelError
from mitostroma.geometry import PixelBox, Points
from mitostroma.models.dense import channels_first, find_peaks, mirrored
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import CANDIDATE_FLOOR, Detections, Detector, SlideState, Window
from mitostroma.papers.jimenez.candidates import blue_ratio
from mitostroma.papers.jimenez.color import ColorStatistics, Normalizing
from mitostroma.strict import Strict

SIZE_MULTIPLE_PX = 16  # four poolings
SCORE_BLUR_UM = 1.0  # a score is a mean over about this radius, so that a speck cannot outscore a figure
FIGURE_RADIUS_UM = 9.0  # half the paper's largest mitosis


class UNetParameters(Strict):
    color_target: ColorStatistics
    blue_ratio: bool  # whether the graph takes it as a fourth channel
    score_blur_um: Annotated[float, Field(gt=0, le=FIGURE_RADIUS_UM)] = SCORE_BLUR_UM
    edge_um: Annotated[float, Field(ge=0, le=FIGURE_RADIUS_UM)] = 0  # no figure is this near the image's edge


def unet_input(images: NDArray[np.uint8], *, with_blue_ratio: bool) -> NDArray[np.float32]:
    """Turn (count, rows, columns, 3) into the graph's input, with every channel in 0–255."""
    batch = channels_first(images)
    if not with_blue_ratio:
        return batch
    return np.concatenate([batch, blue_ratio(images).clip(max=255)[:, None]], axis=1)


def find_figures(
    mitosis_map: NDArray[np.float32], *, mpp: float, blur_um: float = SCORE_BLUR_UM
) -> Detections:
    """Return each figure in a map of probabilities, at the centre of its outline."""
    smooth = np.asarray(cv2.GaussianBlur(mitosis_map, (0, 0), blur_um / mpp), np.float32)
    peaks = find_peaks(smooth, stride_px=1, floor=CANDIDATE_FLOOR)
    # The outline of a lesser peak of the same figure would take in the greater one.
    kept = merge_figures(peaks.points_px * mpp, peaks.scores, FIGURE_RADIUS_UM * 2 / 3)
    outlines_px = [
        _outline(mitosis_map, peak_px, FIGURE_RADIUS_UM / mpp) for peak_px in peaks.points_px[kept]
    ]
    moments = [cv2.moments(outline.astype(np.float32)) for outline in outlines_px]
    centres_px = np.reshape([(m["m10"] / m["m00"], m["m01"] / m["m00"]) for m in moments], (-1, 2))
    return Detections(centres_px, peaks.scores[kept], outlines_px)


def _outline(mitosis_map: NDArray[np.float32], peak_px: Points, radius_px: float) -> Points:
    """Trace the region around a peak where the map is at least half as high."""
    image = PixelBox(0, 0, *mitosis_map.shape[::-1])
    box = PixelBox(int(peak_px[0]), int(peak_px[1]), 1, 1).grown(round(radius_px)).intersection(image)
    values = mitosis_map[box.slices]
    y, x = np.ogrid[box.slices]
    distance_px = np.hypot(x + 0.5 - peak_px[0], y + 0.5 - peak_px[1])
    top = np.where(distance_px <= radius_px / 4, values, -1).argmax()
    regions = cv2.connectedComponents(
        ((values >= values.flat[top] / 2) & (distance_px <= radius_px)).astype(np.uint8), connectivity=4
    )[1]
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
        rows, columns = window.rgb.shape[:2]
        padded = mirrored(self.normalized(window.rgb, state), multiple_px=SIZE_MULTIPLE_PX)
        logits = self._graph(unet_input(padded[None], with_blue_ratio=self._parameters.blue_ratio))
        if logits.shape != (1, 2, *padded.shape[:2]):
            raise ModelError(
                f"{self._graph.name} returned shape {logits.shape}, but the runner unet needs two maps of "
                "the image's size. Correct the card or the graph."
            )
        mitosis_map = expit(logits[0, 0, :rows, :columns])
        found = find_figures(mitosis_map, mpp=self._mpp, blur_um=self._parameters.score_blur_um)
        whole = PixelBox(0, 0, columns, rows).grown(-round(self._parameters.edge_um / self._mpp))
        inside = np.flatnonzero(window.core.contains(found.points_px) & whole.contains(found.points_px))
        outlines_px = found.outlines_px or []
        return Detections(found.points_px[inside], found.scores[inside], [outlines_px[i] for i in inside])
