"""The measurements on the learning curves of the verifier and the referee."""

import numpy as np
from sklearn.metrics import average_precision_score

from mitostroma.datasets import read_image
from mitostroma.models.cascade import Logits, cut_crops, judge, screen, with_soft_colors
from mitostroma.training.mitosis.networks import CROP_PX
from mitostroma.training.mitosis.settings import MitosisSettings
from mitostroma.training.mitosis.sites import CLEAR_UM, FIELD_UM, MPP, distances_um, marks_um
from mitostroma.training.run import Run

MOST_CROPS = 1000
MISTAKES_PER_FIELD, FIELDS_PER_SLIDE = 15, 20


class ValCrops:
    """The mitoses of val's fields, and the screener's worst mistakes there."""

    def __init__(self, run: Run, screener: Logits, settings: MitosisSettings) -> None:
        self._crops = np.zeros((0, CROP_PX, CROP_PX, 3), np.uint8)
        self._is_mitosis: list[bool] = []
        marked = (item for item in run.split("val") if item.points)
        fields = [field for item in marked for field in run.fields(item, FIELD_UM, FIELDS_PER_SLIDE)]
        for sample in run.each("Reading val", fields, share=0.03):
            if len(self._crops) >= MOST_CROPS:
                continue
            rgb = read_image(sample, MPP)
            mitoses_um, _ = marks_um(sample, np.array(rgb.shape[1::-1]) * MPP)
            peaks = screen(screener, rgb, floor=0.05, centring_px=settings.centring_px)
            peaks_px = peaks.points_px[np.argsort(-peaks.scores)]
            mistakes_px = peaks_px[distances_um(peaks_px * MPP, mitoses_um) > CLEAR_UM][:MISTAKES_PER_FIELD]
            crops = cut_crops(rgb, np.concatenate([mitoses_um / MPP, mistakes_px]), CROP_PX)
            self._crops = np.concatenate([self._crops, with_soft_colors(crops, settings.color_blur_px)])
            self._is_mitosis += [True] * len(mitoses_um) + [False] * len(mistakes_px)

    def measure(self, **networks: Logits) -> dict[str, float]:
        return {
            f"{name}'s val average precision": average_precision_score(
                self._is_mitosis, judge(network, self._crops)
            )
            for name, network in networks.items()
            if any(self._is_mitosis)
        }
