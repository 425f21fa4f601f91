"""Hard negatives: the false mitoses that a half-trained U-Net finds in its own training fields."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mitostroma.geometry import Points, Rgb
from mitostroma.papers.jimenez.training.fields import Field
from mitostroma.papers.jimenez.training.patches import Patches, clear_of_mitoses
from mitostroma.papers.jimenez.unet import find_mitoses
from mitostroma.training.run import Arrays, Run

BAND_PX = 768  # rows mapped at once, so that memory does not grow with a field's height
SHARPENING = 3  # a power of the map, or the many faint candidates outweigh the few that would be counted

MitosisMap = Callable[[Rgb], NDArray[np.float32]]


def false_mitoses(
    run: Run, title: str, fields: Sequence[Field], searched: Sequence[int], mitosis_map: MitosisMap
) -> Patches:
    """Search the fields of these indices, as time allows. Each candidate weighs as much as it scores."""

    def search() -> Arrays:
        points_px, scores = [np.zeros((0, 2))] * len(fields), [np.zeros(0, np.float32)] * len(fields)
        for index in run.each(title, searched, share=0.15):
            points_px[index], scores[index] = _search(fields[index], mitosis_map)
        found = Patches.at(fields, points_px, is_mitosis=False)
        return {"rows": found.weighing(1, np.concatenate(scores, dtype=float)).rows}

    # A resumed run may have had time to read fewer fields, or more.
    return Patches(fields, run.remember(f"{title} in {len(fields)} fields", search)["rows"])


def _search(field: Field, mitosis_map: MitosisMap) -> tuple[Points, NDArray[np.float32]]:
    edges_px = [*range(0, field.image.height_px, BAND_PX), field.image.height_px]
    bands = (field.store.read(field.image, *rows) for rows in pairwise(edges_px))
    probability = np.concatenate([mitosis_map(band[..., :3]) for band in bands])
    found = find_mitoses(probability**SHARPENING, mpp=field.mpp)
    is_false = clear_of_mitoses(field, found.points_px)
    return found.points_px[is_false], found.scores[is_false]
