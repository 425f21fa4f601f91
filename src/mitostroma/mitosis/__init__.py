"""The detectors of mitotic figures."""

from mitostroma.mitosis.merge import merge_figures
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detector

__all__ = ["RUNNERS", "build_detector", "merge_figures"]

# Named, not imported, so that analysis loads only the code of the method that it runs.
RUNNERS = {
    "cascade": "mitostroma.mitosis.cascade:CascadeDetector",
    "heatmap": "mitostroma.mitosis.heatmap:HeatmapDetector",
    "alexnet": "mitostroma.mitosis.jimenez.alexnet:AlexNetDetector",
    "unet": "mitostroma.mitosis.jimenez.unet:UNetDetector",
}


def build_detector(model: Model, device: Device = "cpu") -> Detector:
    detector: Detector = model.runner(RUNNERS, tasks=("mitosis",))(model, device)
    return detector
