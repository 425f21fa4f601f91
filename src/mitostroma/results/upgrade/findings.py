"""`findings.npz` of formats 1 and 2. A sign-off names that file by its hash, so it is never rewritten."""

import json

import numpy as np
import shapely

from mitostroma.classes import Lesion
from mitostroma.measure.bed import area_mm2
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.tumor_cells import LesionRegion, Lesions
from mitostroma.results.arrays import unpack, unpack_map
from mitostroma.results.result import Result
from mitostroma.results.upgrade.bed import ClosedBed


def settled_findings(packed: bytes, result: Result, *, gap_um: float) -> Findings:
    arrays = unpack(packed)
    header, labels = json.loads(str(arrays["header"])), unpack_map("labels", arrays)
    bed = ClosedBed(
        source="whole image" if area_mm2(labels) < result.run.settings.hotspot_area_mm2 else "automatic",
        labels=labels,
        invasive=unpack_map("invasive", arrays) if "lesions" in header else labels,
        holds_invasive=header.get("holds_invasive", True),
        gap_um=gap_um,
    )
    candidates = lesions = outlines_um = None
    if "outlines_um" in arrays:
        outlines_um = np.split(arrays["outlines_um"], arrays["outline_ends"][:-1])
    if "scores" in arrays:
        found = arrays["points_um"], arrays["scores"], outlines_um
        candidates = Candidates(*found, header["threshold"], result.run.detector_errors)
    if "lesions" in header:
        regions = tuple(LesionRegion(Lesion(kind), shapely.from_wkb(wkb)) for kind, wkb in header["lesions"])
        lesions = Lesions(regions, bed.invasive)
    return Findings(
        labels=labels,
        candidates=candidates,
        lesions=lesions,
        region_um=shapely.from_wkb(header["region_um"]),
        exclusions_um=shapely.from_wkb(header["exclusions_um"]),
        excluded_mm2=header["excluded_mm2"],
        why_no_candidates=header.get("why_no_candidates", "not_searched"),
        notes=tuple(header["notes"]),
        epithelium_probability=unpack_map("probability", arrays) if "probability_mpp" in arrays else None,
        settled_bed=bed,
    )
