"""A model that is ready to run, by the code that the `runner` on its card picks."""

import pkgutil

from mitostroma.errors import ModelError
from mitostroma.models.folder import CARD_NAME, Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detector, Segmenter

# The tasks that may serve each layer of a slide's findings.
LAYERS = {"tissue": ("tissue", "patch"), "lesion": ("lesion",), "mitosis": ("mitosis",)}
# A card only picks among these, so it cannot name code. Analysis imports only the one that it runs.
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


class LoadedModel:
    """A model with its graphs open. One serves any number of slides and threads."""

    def __init__(self, model: Model, layer: str, device: Device = "cpu") -> None:
        self.model, self.card, self.layer, self.device = model, model.card, layer, device
        task, runner, self.is_detector = model.card.task, model.card.runner, layer == "mitosis"
        if task not in LAYERS[layer]:
            needed = " or ".join(LAYERS[layer])
            raise ModelError(f"{model.folder} is a {task} model, but a {needed} model is needed here.")
        if runner not in (runners := DETECTORS if self.is_detector else SEGMENTERS):
            raise ModelError(
                f"{model.folder / CARD_NAME} names the runner {runner!r}. "
                f"Use one of {', '.join(runners)}, or upgrade mitostroma."
            )
        self.method: Segmenter | Detector = pkgutil.resolve_name(runners[runner])(model, device)
