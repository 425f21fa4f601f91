"""A model that is ready to run, as one named layer of a slide's findings."""

from typing import cast

from mitostroma.models.card import Task
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detector, Segmenter
from mitostroma.models.runners import build_detector, build_segmenter

# The tasks that may serve each layer.
LAYERS: dict[str, tuple[Task, ...]] = {
    "tissue": ("tissue", "patch"),
    "lesion": ("lesion",),
    "mitosis": ("mitosis",),
}


class LoadedModel:
    """A model with its graphs open. One serves any number of slides and threads."""

    def __init__(self, model: Model, layer: str, device: Device = "cpu") -> None:
        model.require(LAYERS[layer])
        self.model = model
        self.card = model.card
        self.layer = layer
        self.device = device
        self.is_detector = model.card.task == "mitosis"
        self.method = build_detector(model, device) if self.is_detector else build_segmenter(model, device)

    @property
    def segmenter(self) -> Segmenter:
        return cast(Segmenter, self.method)

    @property
    def detector(self) -> Detector:
        return cast(Detector, self.method)
