"""The runner `alexnet`: a classifier judges a patch around each blue-ratio candidate."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import expit

from mitostroma.errors import ModelError
from mitostroma.models.cascade import judge
from mitostroma.models.dense import mirrored
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import CANDIDATE_FLOOR, Detections, Detector, SlideState, Window
from mitostroma.papers.jimenez.candidates import OPENING_RADIUS_PX, THRESHOLD, find_candidates
from mitostroma.papers.jimenez.color import ColorStatistics, Normalizing
from mitostroma.strict import Strict

PATCH_PX = 71


class AlexNetParameters(Strict):
    color_target: ColorStatistics
    blue_ratio_threshold: Annotated[float, Field(gt=0)] = THRESHOLD
    opening_radius_px: Annotated[int, Field(ge=0, le=16)] = OPENING_RADIUS_PX


class AlexNetDetector(Normalizing, Detector):
    def __init__(self, model: Model, device: Device) -> None:
        self._parameters = model.parameters(AlexNetParameters)
        super().__init__(self._parameters.color_target)
        self._graph = model.graph("model", device)

    def detect(self, window: Window, state: SlideState) -> Detections:
        rgb = self.normalized(window.rgb, state)
        points_px, _ = find_candidates(
            rgb, threshold=self._parameters.blue_ratio_threshold, radius_px=self._parameters.opening_radius_px
        )
        points_px = points_px[window.core.contains(points_px)]
        padded = mirrored(rgb, before_px=PATCH_PX // 2, after_px=PATCH_PX // 2)
        patches = [padded[y : y + PATCH_PX, x : x + PATCH_PX] for x, y in points_px.astype(int)]
        scores = expit(judge(self._graph, np.array(patches, np.uint8).reshape(-1, PATCH_PX, PATCH_PX, 3)))
        if len(scores) != len(patches):
            raise ModelError(
                f"{self._graph.name} does not return one logit per patch, as the runner alexnet needs. "
                "Correct the card or the graph."
            )
        kept = scores >= CANDIDATE_FLOOR
        return Detections(points_px[kept], scores[kept])
