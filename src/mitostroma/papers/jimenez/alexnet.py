"""The runner `alexnet`: a classifier judges a patch around each blue-ratio candidate."""

import numpy as np
from scipy.special import expit

from mitostroma.errors import ModelError
from mitostroma.models.cascade import cut_crops, judge
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import CANDIDATE_FLOOR, Detections, Detector, SlideState, Window
from mitostroma.papers.jimenez.candidates import PAPER_MPP, CandidateRule
from mitostroma.papers.jimenez.color import ColorStatistics, Normalizing

PATCH_PX = 71


class AlexNetParameters(CandidateRule):
    color_target: ColorStatistics


class AlexNetDetector(Normalizing, Detector):
    def __init__(self, model: Model, device: Device) -> None:
        self._parameters = model.parameters(AlexNetParameters)
        super().__init__(self._parameters.color_target)
        self._graph = model.graph("model", device)

    def detect(self, window: Window, state: SlideState) -> Detections:
        rgb = self.normalized(window.rgb, state)
        points_px, _ = self._parameters.candidates(rgb, PAPER_MPP)
        points_px = points_px[window.core.contains(points_px)]
        scores = expit(judge(self._graph, cut_crops(rgb, np.floor(points_px), PATCH_PX)))
        if len(scores) != len(points_px):
            raise ModelError(
                f"{self._graph.name} does not return one logit per patch, as the runner alexnet needs. "
                "Correct the card or the graph."
            )
        kept = scores >= CANDIDATE_FLOOR
        return Detections(points_px[kept], scores[kept])
