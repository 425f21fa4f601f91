"""Searching for mitoses where a reader's bed reaches beyond the automatic one."""

from dataclasses import replace

import numpy as np
import shapely
from scipy.spatial import KDTree

from mitostroma.engine.finder import AROUND_BED_UM, Finder
from mitostroma.engine.workers import available_cores, local_workers
from mitostroma.errors import InputError, ModelError
from mitostroma.measure.findings import Findings
from mitostroma.models.folder import load_model
from mitostroma.models.runners import LoadedModel
from mitostroma.results.folder import ResultFolder, add_further, load_findings, open_slide_of
from mitostroma.results.identities import state_of
from mitostroma.results.result import Result
from mitostroma.survey.mask import Survey


def search_further(result: Result, unsearched_um: shapely.Geometry) -> None:
    """Store the candidates there beside the analysis. All count, since the reader says that it is tumor."""
    model = load_model(result.detector_folder or "mitosis")
    if all(record.sha256 != model.sha256 for record in result.run.models):
        raise ModelError(
            f"The mitosis model has changed. Analyze {result.slide} again, and open that analysis."
        )
    folder, state = ResultFolder(result.folder), state_of(result.path)
    with folder.lock(), open_slide_of(result) as slide, local_workers(available_cores()) as workers:
        known = load_findings(result)  # another reader may just have searched there
        assert known.candidates is not None
        place_um = unsearched_um.buffer(AROUND_BED_UM, quad_segs=2) - known.searched_um
        if not unsearched_um.intersection(place_um).area:
            return
        finder = Finder(slide, [LoadedModel(model, "mitosis")])
        finder.survey = Survey.of_map(known.labels)
        finder.search([place_um], workers)
        found = finder.findings(place_um)
        if state_of(result.path) != state or found.excluded_mm2.get("unreadable"):
            raise InputError(
                f"{result.path}: it changed or could not be read there. Check it, or exclude that part."
            )
        assert found.candidates is not None
        distances_um = KDTree(known.candidates.points_um).query(found.candidates.points_um)[0]
        new = found.candidates.take(np.flatnonzero(distances_um > model.card.merge_um))
        no_map = replace(known.labels, chunks={})
        add_further(result, Findings(no_map, new, searched_um=place_um, too_soft=found.too_soft))
