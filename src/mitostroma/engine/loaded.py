"""A model that is ready to run."""

from typing import cast

from mitostroma.engine.plan import Role
from mitostroma.mitosis import build_detector
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Detector, Segmenter
from mitostroma.tissue import build_segmenter


class LoadedModel:
    """A model with its graphs open. One serves any number of slides and threads."""

    def __init__(self, model: Model, role: Role, device: Device = "cpu") -> None:
        self.model = model
        self.card = model.card
        self.device = device
        self.method = build_segmenter(model, device) if role == "tissue" else build_detector(model, device)

    @property
    def segmenter(self) -> Segmenter:
        return cast(Segmenter, self.method)

    @property
    def detector(self) -> Detector:
        return cast(Detector, self.method)
