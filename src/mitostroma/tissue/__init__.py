"""The segmenters that say what the tissue is."""

from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.interfaces import Segmenter

# Named, not imported, so that analysis loads only the code of the method that it runs.
RUNNERS = {
    "network": "mitostroma.tissue.network:NetworkSegmenter",
    "xu2016": "mitostroma.tissue.xu.segmenter:RegionSegmenter",
}


def build_segmenter(model: Model, device: Device = "cpu") -> Segmenter:
    segmenter: Segmenter = model.runner(RUNNERS, tasks=("tissue", "patch", "lesion"))(model, device)
    return segmenter
