"""The code that runs a model's graphs, by the `runner` on its card."""

from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detector, Segmenter

# Named, not imported, so that analysis loads only the code of the method that it runs.
SEGMENTERS = {
    "network": "mitostroma.models.network:NetworkSegmenter",
    "xu2016": "mitostroma.papers.xu.segmenter:RegionSegmenter",
}
DETECTORS = {
    "cascade": "mitostroma.models.cascade:CascadeDetector",
    "heatmap": "mitostroma.models.heatmap:HeatmapDetector",
    "alexnet": "mitostroma.papers.jimenez.alexnet:AlexNetDetector",
    "unet": "mitostroma.papers.jimenez.unet:UNetDetector",
}


def build_segmenter(model: Model, device: Device = "cpu") -> Segmenter:
    segmenter: Segmenter = model.runner(SEGMENTERS, tasks=("tissue", "patch", "lesion"))(model, device)
    return segmenter


def build_detector(model: Model, device: Device = "cpu") -> Detector:
    detector: Detector = model.runner(DETECTORS, tasks=("mitosis",))(model, device)
    return detector
