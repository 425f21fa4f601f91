"""The runner `xu2016`: regions, then their features, then a classifier."""

import numpy as np
from numpy.typing import NDArray

from mitostroma.errors import ModelError
from mitostroma.models.folder import CARD_NAME, Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Segmenter, SlideState, Window
from mitostroma.papers.xu.design import LBP_RINGS, Design
from mitostroma.papers.xu.features import Images, describe
from mitostroma.papers.xu.regions import find_regions, sub_images

CLASSES = ["epithelium", "stroma"]
REGIONS_IN_HAND = 1500  # bounds memory: an SVM holds a kernel value per region and support vector


class RegionSegmenter(Segmenter):
    """`features.onnx` (networks only) and `classifier.onnx` give each region's two probabilities."""

    def __init__(self, model: Model, device: Device) -> None:
        self.design = model.parameters(Design)
        lacks_edges = self.design.features == "lbp" and len(self.design.variance_edges) != len(LBP_RINGS)
        if model.card.classes != CLASSES or lacks_edges:
            raise ModelError(
                f"{model.folder / CARD_NAME} has other classes or variance_edges than training wrote. "
                "Restore it from a copy."
            )
        self._network = model.graph("features", device) if self.design.features == "dcnn" else None
        self._classifier = model.graph("classifier", device)

    def segment(self, window: Window, state: SlideState) -> tuple[NDArray[np.float32], None]:
        regions = find_regions(window.rgb, self.design)
        batches = np.array_split(regions.boxes_px, len(regions.boxes_px) // REGIONS_IN_HAND + 1)
        images = (sub_images(window.rgb, boxes, self.design.sub_image_px) for boxes in batches)
        epithelium = regions.paint(np.concatenate([*map(self.classify, images)]), self.design.overlap)
        return np.dstack([epithelium, 1 - epithelium]), None

    def classify(self, images: Images) -> NDArray[np.float32]:
        """Return each sub-image's probability of epithelium."""
        return self._classifier(describe(images, self.design, self._network))[:, 0]
